"""The code blocks of docs/how-to/web-apps.md, served by real servers on Azurite."""

import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from functions.prices import quote

ROOT = Path(__file__).parents[2]
PACKET = {"site": "lyon", "time": "2001-02-03T04:05:00Z", "watt_hours": 500}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The servers inherit a socket, and gunicorn forks.")


def blocks(heading):
    section = (ROOT / "docs/how-to/web-apps.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return "\n\n".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL))


@pytest.fixture(autouse=True)
def project(azure_env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    monkeypatch.setenv("HOME", str(tmp_path))  # Where gunicorn puts its control socket.
    monkeypatch.delenv("XDG_RUNTIME_DIR", raising=False)


def python(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True)


def work(then):
    """Run all that is queued in a worker process, and give the value of an expression there."""
    program = f"""
import json
from drumbeat.runner.worker import Worker
from functions import jobs, packets, reminders
for schedule in jobs.schedules.list():
    jobs.schedules.pause(schedule.id)
Worker(jobs, burst=True).start().result()
print(json.dumps({then}))
"""
    return json.loads(python(program))


@contextmanager
def serving(command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = [sys.executable, "-m", *command.format(fd=listener.fileno()).split()]
        server = subprocess.Popen(arguments, pass_fds=[listener.fileno()])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
            yield client
    finally:
        server.terminate()
        server.wait(40)


def test_fastapi():
    Path("shop.py").write_text(blocks("FastAPI"))
    with serving("uvicorn shop:api --fd {fd}") as client:

        def post(packet):
            return client.post("/packets", json=packet, headers={"Idempotency-Key": "meter-1"})

        first, again = post(PACKET), post(PACKET)
        assert (first.status_code, first.json()) == (202, again.json())
        assert post(PACKET | {"watt_hours": 1}).status_code == 409
        job = f"/jobs/{first.json()['job']}"
        assert client.get(job).json() == {"state": "queued"}
        assert client.get("/jobs/nonsense").status_code == client.get("/quotes/atlantis?nights=1").status_code == 404
        assert client.get("/quotes/lyon?nights=3&extra=spa&extra=parking").json() == {"cents": None, "status": "miss"}

        assert work("packets.usage.get('lyon/2001-02-03T04').value.watt_hours") == 500

        assert client.get(job).json() == {"state": "succeeded"}
        priced = client.get("/quotes/lyon?nights=3&extra=parking&extra=spa").json()
        assert priced == {"cents": quote("lyon", 3, ("parking", "spa")).cents, "status": "fresh"}


def test_django_in_processes_forked_after_drumbeat_was_used():
    Path("shop.py").write_text(blocks("Django"))
    Path("gunicorn.conf.py").write_text(blocks("Forking servers"))
    python("import shop; shop.create_tables()")
    with serving("gunicorn --preload --workers 2 --bind fd://{fd} shop:application") as client:

        def reserve(room_id):
            form = {"room_id": room_id, "nights": 2, "email": f"room{room_id}@example.com"}
            return client.post("/reservations", data=form).status_code

        with ThreadPoolExecutor(2) as visitors:
            assert list(visitors.map(reserve, range(6))) == [201] * 6
        assert (reserve(3), reserve("three")) == (409, 400)

        # As if a process had died between its commit and its enqueue.
        with closing(sqlite3.connect("shop.sqlite3")) as database, database:
            database.execute("INSERT INTO shop_reservation VALUES (99, 6, 2, 'room6@example.com', datetime('now'))")
        assert python("import shop; print(shop.remind_missed(), shop.remind_missed())").split() == ["1", "0"]

        letters = work("[row.value.to for _, row in reminders.outbox.items()]")
        assert sorted(letters) == [f"room{room_id}@example.com" for room_id in range(7)]
        # Only the parent has asked for this price.
        assert client.get("/weekend-price").json() == {"cents": quote("lyon", 2).cents, "status": "fresh"}
