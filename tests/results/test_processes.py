"""Real processes, on Azurite and in local mode."""

import os
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

import pytest

from drumbeat import App, ConfigurationError
from drumbeat.bridge import block, on_engine
from drumbeat.cached import read_counts
from tests.proxy import Proxy


@dataclass
class Count:
    n: int


def start(code, folder, **settings):
    head = "from drumbeat import *\nfrom dataclasses import dataclass\njobs = App('test')\n"
    return subprocess.Popen(
        [sys.executable, "-c", head + textwrap.dedent(code)],
        cwd=folder,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=100)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out.strip(), err


def test_four_processes_that_each_add_500_end_at_2000(jobs, azure_env, tmp_path):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        @dataclass
        class Count:
            n: int
        counts = jobs.results("Counts", Count)
        with ThreadPoolExecutor(25) as pool:
            list(pool.map(lambda _: counts.update("k", lambda old: Count(old.n + 1 if old else 1)), range(500)))
    """
    for process in [start(code, tmp_path) for _ in range(4)]:
        finish(process)
    assert jobs.results("Counts", Count).get("k").value.n == 2000


def test_each_kind_of_write_survives_a_dropped_reply(jobs, azure_env, azurite, monkeypatch):
    def dropped(write, *args, **options):
        sent = []
        proxy.drop_replies(1, when=lambda request: "$batch" in request.target and not sent.append(request))
        answer = write(*args, **options)
        assert sent
        return answer

    with Proxy(azurite.connection_string) as proxy:
        monkeypatch.setenv("AzureWebJobsStorage", proxy.connection_string)
        counts = jobs.results("Counts", Count)
        counts.put("first", Count(0))
        row = dropped(counts.put, "k", Count(1))
        dropped(counts.put, "k", Count(2), etag=row.etag)
        row = dropped(counts.update, "k", lambda old: Count(old.n + 1))
        assert counts.get("k").value == row.value == Count(3)
        assert dropped(counts.delete, "k", etag=row.etag)


def test_short_lived_readers_leave_one_refresh_and_their_counts(jobs, azure_env, tmp_path):
    code = """
        @jobs.cached(ttl=60, fallback=0, deadline=30)
        def square(n: int) -> int: ...
        print(square.get(3).status)
    """
    readers = [start(code, tmp_path) for _ in range(2)]
    assert [finish(reader) for reader in readers] == [("miss", "")] * 2
    assert jobs.find(job="square").count() == 1
    assert block(on_engine(read_counts(jobs.engine))) == {"square": {"fresh": 0, "stale": 0, "miss": 2}}


def test_a_read_answers_while_storage_stays_silent(tmp_path):
    code = """
        import asyncio, os, time
        @jobs.cached(ttl=60, fallback=0, deadline=0.1)
        def square(n: int) -> int: ...
        began = time.monotonic()
        reads = square.get(3), asyncio.run(square.get.aio(3))
        from drumbeat.storage.azure.link import REQUEST_TIMEOUT
        print(reads[0], reads[1].status, time.monotonic() - began < 2 * REQUEST_TIMEOUT, flush=True)
        os._exit(0)
    """
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/a"
        account = f"AccountName=a;AccountKey=a2V5;TableEndpoint={address};QueueEndpoint={address}"
        out, _ = finish(start(code, tmp_path, AzureWebJobsStorage=account, DRUMBEAT_MODE=""))
    assert out == "Read(value=0, age=None, status='miss') miss True"


def test_local_mode_runs_jobs_refreshes_and_schedules(tmp_path):
    code = """
        import sys, threading, time
        from concurrent.futures import ThreadPoolExecutor
        fired, together = threading.Event(), threading.Barrier(3)

        @jobs.job(cron=f"{int(time.time() + 3) % 60} * * * * *")
        def recurring() -> None:
            fired.set()

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda _: jobs.paused(), range(4))) == [[]] * 4

        @dataclass
        class Count:
            n: int
        counts = jobs.results("Counts", Count)

        @jobs.job(queue="declared-late", retry=Retry(backoff=0.1))
        def add(n: int) -> None:
            counts.update("k", lambda old: Count(n + (old.n if old else 0)))
            if n == 7 and current_job().attempt == 1:
                raise OSError("once")

        @jobs.job
        def meet() -> None:
            together.wait(30)

        @jobs.cached(ttl=60, deadline=30)
        async def square(n: int) -> int:
            return n * n

        batch, meetings = add.enqueue_many({"n": n} for n in range(100)), [meet.enqueue() for _ in range(3)]
        assert square.get(3).status == "miss"
        while square.get(3).status == "miss":
            time.sleep(0.01)
        batch.wait(60)
        [meeting.result(60) for meeting in meetings]
        print(counts.get("k").value.n, square.get(3).value, fired.wait(70), "azure.data.tables" in sys.modules)
    """
    out, err = finish(start(code, tmp_path, DRUMBEAT_MODE="local", AzureWebJobsStorage=""))
    assert out == "4950 9 True False"
    assert err.count("nothing is durable") == 1


def test_idle_local_mode_does_not_poll(monkeypatch):
    monkeypatch.setenv("DRUMBEAT_MODE", "LOCAL")
    jobs = App("test")
    assert jobs.job(lambda: 1, name="one").enqueue().result(30) == 1
    jobs.job(lambda: 2, name="two").using(delay=50).enqueue()
    time.sleep(0.2)
    assert jobs.engine.storage.requests["queue.receive"] <= 7  # The job, and the poison queues of up to two ticks.
    jobs.host.stop()


def test_an_unknown_mode_is_refused(jobs, monkeypatch):
    monkeypatch.setenv("DRUMBEAT_MODE", "locale")
    with pytest.raises(ConfigurationError, match="'locale' is not a mode"):
        jobs.paused()


def test_a_function_app_on_azure_refuses_local_mode(jobs, monkeypatch):
    monkeypatch.setenv("DRUMBEAT_MODE", "local")
    monkeypatch.setenv("WEBSITE_SITE_NAME", "hotel")
    jobs.host.triggers_made = True
    with pytest.raises(ConfigurationError, match="Function App's settings"):
        jobs.paused()
