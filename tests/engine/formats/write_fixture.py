"""Writes a fixture: an account caught mid-work, with every kind of row and message.

    python -m tests.engine.formats.write_fixture NAME

Run it when the format gains something. A fixture that has been released is never written again.
"""

import base64
import json
import sys
import threading
import traceback
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from random import Random
from unittest.mock import patch

from drumbeat import Retry, Unavailable
from drumbeat.cached.counts import tally_of
from drumbeat.engine import layout
from drumbeat.testing import harness
from tests.engine.formats.app import Site, make
from tests.engine.support import DAY, HOUR, MINUTE, START, eventually, run, take_messages, work

arrivals, dumped = threading.Semaphore(0), threading.Event()
stored = make(midway=lambda: (arrivals.release(), dumped.wait(60)))
jobs, echo = stored.app, stored.echo
outcomes, batches = {}, {}


def expect(handle, outcome):
    outcomes[handle.id] = outcome
    return handle


@contextmanager
def dying_before_it_stores(h, job):
    write = h.engine.table.write

    async def dying(partition, writes):
        if any(one.fields.get("name") == job for one in writes):
            raise Unavailable("Died.")
        return await write(partition, writes)

    h.engine.table.write = dying
    with suppress(Unavailable):
        yield
    h.engine.table.write = write


def ended(h):
    wide = base64.b85encode(Random(0).randbytes(56_000)).decode()  # Too large for one column.
    batches[echo.enqueue_many([{"text": wide}, {"text": "bad"}], then=stored.report).id] = [wide[:20]]
    expect(echo.using(key="order-42", user="zoë", correlation_id="c").enqueue("keyed"), "keyed")
    expect(echo.enqueue("unlisted"), "unlisted")
    expect(stored.single.enqueue("latest"), "latest")
    expect(echo.enqueue("bad"), "JobFailed")
    expect(echo.enqueue("unwanted"), "JobCancelled").cancel()
    stored.sites.put("a/b", Site(2**31, Decimal("0.10"), START, ["🥁"]))
    stored.sites.put("forced", Site(0, Decimal(1), START.replace(year=1500), []), force=True)
    run(h.engine.queue("default", "normal").send("not a job"))
    for model in ("kept", "invalidated"):
        stored.quote.get(model)
    h.advance(29 * MINUTE)
    stored.quote.invalidate("invalidated")
    run(tally_of(h.engine).save())


def waiting(h):
    jobs.pause(tenant="paused")
    expect(echo.using(tenant="paused").enqueue("paused"), "paused")
    far = expect(echo.using(delay=DAY, queue="mail", priority="low", retry=Retry(2)).enqueue("far"), "far")
    expect(echo.using(after=far).enqueue("after"), "after")
    expect(echo.using(after=far, expires=HOUR).enqueue("late"), "Expired")
    for text in "ab":
        expect(stored.limited.using(tenant="acme").enqueue(text), text)
    spaced = echo.using(spacing=HOUR).enqueue_many([{"text": text} for text in "xyz"], then=stored.report)
    batches[spaced.id] = list("xyz")
    h.advance(MINUTE - 1)
    expect(echo.enqueue("flaky"), "flaky")
    awaited = expect(echo.using(delay=DAY).enqueue("unwanted"), "JobCancelled")
    expect(echo.using(after=awaited).enqueue("never"), "JobCancelled")
    h.drain()
    awaited.cancel()
    h.outage(1)
    with dying_before_it_stores(h, "beat"):
        h.tick()
    batches[echo.enqueue_many([{"text": "owed"}], then=stored.report).id] = ["owed"]
    with dying_before_it_stores(h, "report"):
        work(jobs)


def running(h):
    expect(stored.single.enqueue("held"), "held")
    expect(stored.visit.enqueue(), None)
    producer = stored.produce.enqueue()
    batches[echo.enqueue_many([{"text": "checkpointed"}, {"text": "held"}]).id] = ["checkpointed", "held"]
    threading.Thread(target=work, args=(jobs,), daemon=True).start()
    for _ in range(4):
        assert arrivals.acquire(timeout=20)
    eventually(lambda: jobs.find(text="first").count())
    batches[next(jobs.find(text="first").infos()).batch] = ["first", "second"]
    expect(producer, list(batches)[-1])
    expect(stored.single.enqueue("held"), "held")
    expect(stored.single.enqueue("no slot"), "no slot")
    work(jobs)


def queued(h):
    expect(echo.enqueue("poisoned"), "poisoned")
    for lane, body in take_messages(jobs):
        run(h.engine.queue(lane.queue, lane.priority, "-poison").send(body.decode()))
    expect(echo.enqueue("young"), "young")
    expect(echo.using(delay=30).enqueue("soon"), "soon")
    batches[echo.enqueue_many({"text": str(n)} for n in range(150)).id] = [str(n) for n in range(150)]
    jobs.schedules.put("daily", echo.using(tenant="acme").call("scheduled"), cron="40 30 0 * * *")


def without_paths(kind, error, frames):
    return traceback.format_exception_only(error)


with harness(jobs, start=START) as h, patch("traceback.format_exception", without_paths):
    for stage in (ended, waiting, running, queued):
        stage(h)
    fixture = {"format": layout.FORMAT, "now": h.now.isoformat(), "outcomes": outcomes, "batches": batches}
    with Path(__file__).with_name(f"{sys.argv[1]}.json").open("x") as file:
        print(json.dumps(fixture | {"storage": h.storage.dump()}, indent=1), file=file)
