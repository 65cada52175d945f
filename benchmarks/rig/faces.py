"""The same operations through each interface. Each returns what a user would read from the answer."""

import asyncio
import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import quote

from benchmarks.app import Reading, carry, carry_once, echo, jobs, readings
from benchmarks.rig.stage import Stage, free_port
from benchmarks.rig.tally import check

PAGE = 50


class Blocking:
    def call(self, method, *args, **kwargs):
        return method(*args, **kwargs)

    def collect(self, stream):
        return list(stream())

    def enqueue(self, row):
        return self.call(carry.enqueue, **row).id

    def enqueue_many(self, rows):
        return self.call(carry.enqueue_many, rows).id

    def state(self, job):
        return self.call(jobs.handle(job).info).state

    def total(self, batch):
        return self.call(jobs.batch(batch).counts).total

    def page(self, batch):
        return len(self.collect(jobs.find(batch=batch, limit=PAGE).infos))

    def retry(self, batch):
        return self.call(jobs.batch(batch).retry_failed)

    def cancel(self, batch):
        return self.call(jobs.batch(batch).cancel)

    def pause(self, tenant):
        self.call(jobs.pause, tenant=tenant)

    def schedules(self):
        return len(self.call(jobs.schedules.list))

    def reading(self, key):
        return self.call(readings.get, key).value.text

    def search(self, batch, text):
        return len(self.collect(jobs.find(batch=batch, text=text).infos))

    def readings(self):
        return len(self.collect(readings.items))

    # Only the library has the rest.

    def results(self, batch):
        return len(self.collect(jobs.batch(batch).results))

    def enqueue_unique(self, row):
        return self.call(carry_once.enqueue, **row).id

    def latest(self, row):
        return self.call(carry_once.latest, **row).value

    def cached_read(self, row):
        return self.call(echo.get, row["text"]).status

    def put_many(self, rows):
        self.call(readings.put_many, {f"row{row['n']}": Reading(row["n"], row["text"]) for row in rows}, force=True)

    def update(self, key):
        return self.call(readings.update, key, lambda old: Reading(old.count + 1, old.text)).value.count

    def put_schedule(self, row):
        self.call(jobs.schedules.put, "yearly", carry.call(**row), cron="0 0 29 2 *")


class Aio(Blocking):
    def __init__(self, stage: Stage) -> None:
        self._loop = stage.enter_context(asyncio.Runner()).get_loop()

    def call(self, method, *args, **kwargs):
        return self._loop.run_until_complete(method.aio(*args, **kwargs))

    def collect(self, stream):
        return self.call(stream)


class Cli:
    """Each figure includes starting the command."""

    def call(self, *words, stdin=""):
        command = [sys.executable, "-m", "drumbeat", *words, "--json"]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        check(f"The exit code of {words[0]}, which said {done.stderr[-500:]!r}", done.returncode, 0)
        return json.loads(done.stdout)

    def enqueue(self, row):
        return self.call("enqueue", "carry", *(f"{name}={value}" for name, value in row.items()))["job"]

    def enqueue_many(self, rows):
        return self.call("enqueue", "carry", "--from", "-", stdin="\n".join(map(json.dumps, rows)))["batch"]

    def state(self, job):
        return self.call("jobs", "show", job)["state"]

    def total(self, batch):
        return self.call("batches", "show", batch)["total"]

    def page(self, batch):
        return len(self.call("jobs", "list", "--batch", batch, "--limit", str(PAGE)))

    def retry(self, batch):
        return self.call("batches", "retry", batch)["count"]

    def cancel(self, batch):
        return self.call("batches", "cancel", batch)["count"]

    def pause(self, tenant):
        self.call("pause", "--tenant", tenant)

    def schedules(self):
        return len(self.call("schedules", "list"))

    def reading(self, key):
        return self.call("results", "show", "Readings", key)["value"]["text"]

    def search(self, batch, text):
        return len(self.call("jobs", "list", "--batch", batch, "--text", text))

    def readings(self):
        return len(self.call("results", "list", "Readings", "--all"))


class Http:
    def __init__(self, stage: Stage) -> None:
        self._port = free_port()
        stage.python("drumbeat", "dashboard", "--port", str(self._port), ready="The dashboard is at")
        self.call("status")

    def call(self, path, body=None):
        connection = HTTPConnection("127.0.0.1", self._port)
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, f"/api/{path}", sent, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        check(f"The status of {path}, which said {answer[:300]!r}", response.status, 200)
        return json.loads(answer)

    def enqueue(self, row):
        return self.call("enqueue", {"job": "carry", "rows": [row]})["job"]

    def enqueue_many(self, rows):
        return self.call("enqueue", {"job": "carry", "rows": rows})["batch"]

    def state(self, job):
        return self.call(f"jobs/{job}")["state"]

    def total(self, batch):
        return self.call(f"batches/{batch}")["total"]

    def page(self, batch):
        return len(self.call(f"jobs?batch={batch}&limit={PAGE}")["jobs"])

    def retry(self, batch):
        return self.call(f"batches/{batch}/retry", {})["count"]

    def cancel(self, batch):
        return self.call(f"batches/{batch}/cancel", {})["count"]

    def pause(self, tenant):
        self.call("pause", {"tenant": tenant})

    def schedules(self):
        return len(self.call("schedules"))

    def reading(self, key):
        return self.call(f"results/Readings/row?key={key}")["value"]["text"]

    def search(self, batch, text):
        return self._count(f"jobs?batch={batch}&text={quote(text)}", "jobs")

    def readings(self):
        return self._count("results/Readings?limit=200", "rows")

    def _count(self, path, field):
        page = self.call(path)
        count = len(page[field])
        while page["cursor"]:
            page = self.call(f"{path}&cursor={quote(page['cursor'])}")
            count += len(page[field])
        return count
