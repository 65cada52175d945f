"""The engine on Azurite: lost replies, no replies, forks and a killed process."""

import base64
import math
import multiprocessing
import os
import signal
import time
from random import Random

import pytest

from drumbeat import App, Counts, Permanent, Unavailable, Window, current_job
from drumbeat.engine import lone
from drumbeat.engine.core import Engine
from tests.engine.support import PATIENCE, Skewed, deliver, eventually, run, take_messages, tick, work
from tests.proxy import Proxy

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def proxy(azurite, azure_env, monkeypatch):
    with Proxy(azurite.connection_string) as running:
        monkeypatch.setenv("AzureWebJobsStorage", running.connection_string)
        yield running


def later(jobs, seconds):
    """Azurite's clock cannot be moved, so the engine's view of it is."""
    jobs.stand_in = Engine(Skewed(jobs.engine.storage, seconds), jobs.names, jobs.catalog)


def is_table_write(request):
    return request.service == "table" and request.method != "GET"


def test_declaring_an_app_makes_no_request(proxy):
    jobs = App("test", windows={"w": Window(1)})
    job = jobs.job(name="job", cron="* * * * *", window="w")(lambda: None)
    job.using(delay=1).call(), jobs.find(job=job)
    assert not proxy.requests


@pytest.mark.parametrize("kind", ["plain", "unique", "key", "batch"])
@pytest.mark.parametrize("step", ["enqueue", "claim", "finish"])
def test_case_lost_reply(jobs, proxy, kind, step):
    runs = []

    def lose_a_reply_at(now):
        if now == step:
            proxy.drop_replies(1, when=is_table_write)

    @jobs.job(unique=kind == "unique")
    def count() -> int:
        runs.append(1)
        lose_a_reply_at("finish")
        return len(runs)

    jobs.pause(tenant="nobody")  # Makes the table, so that the reply to be lost is the job's own.
    lose_a_reply_at("enqueue")
    if kind == "batch":
        batch = count.enqueue_many([{}])
    else:
        assert count.using(key="k" if kind == "key" else None).enqueue().created
    lose_a_reply_at("claim")
    work(jobs)
    (handle,) = jobs.find()
    assert (runs, handle.result(0), handle.info().attempts) == ([1], 1, 1)
    assert kind != "batch" or batch.wait(0) == Counts(succeeded=1, total=1)
    assert not any(fault.times for fault in proxy._faults)


def test_a_lone_job_costs_five_requests_on_the_wire(jobs, double, proxy):
    double.using(expires=3600).enqueue(0)
    work(jobs)
    jobs.engine.monotonic = lambda: 0.0  # Or a slow machine would read the pauses again.
    lane = next(lane for lane in jobs.host.lanes if lane.priority == "normal")
    queue = jobs.engine.queue(lane.queue, lane.priority)
    proxy.requests.clear()
    double.enqueue(1)
    (message,) = run(queue.receive(1, 60))
    deliver(jobs, (lane, message.text.encode()))
    run(queue.delete(message))
    assert double.runs == [0, 1] and proxy.requests.total() == 5 + proxy.requests["queue.GET"] == 6


def test_a_job_is_accepted_though_its_message_cannot_be_sent(jobs, double, proxy):
    proxy.answer(403, "AuthorizationFailure", math.inf, when=lambda request: request.service == "queue")
    handle = double.enqueue(1)
    proxy.heal()
    later(jobs, 60)
    tick(jobs)
    work(jobs)
    assert handle.result(0) == 2


def test_storage_that_refuses_access_raises_unavailable(double, proxy):
    proxy.answer(403, "AuthorizationFailure", math.inf)
    with pytest.raises(Unavailable) as raised:
        double.enqueue(1)
    assert proxy.connection_string.split("AccountKey=")[1][:20] not in str(raised.value)


def test_storage_that_never_answers_raises_unavailable_at_the_deadline(double, proxy, monkeypatch):
    assert lone._DEADLINE < 10
    monkeypatch.setattr(lone, "_DEADLINE", 0.2)
    proxy.delay = 60
    with pytest.raises(Unavailable, match="may or may not"):
        double.enqueue(1)


def test_a_batch_of_large_unique_jobs_fits_the_services_limits(jobs, azure_env):
    texts = [base64.b85encode(Random(n).randbytes(48_000 if n < 40 else 9)).decode() for n in range(150)]
    closed = []

    @jobs.job(unique=True)
    def echo(text: str) -> str:
        if text == texts[7]:
            raise Permanent(text)
        return text

    close = jobs.job(name="close")(lambda batch_id: closed.append(batch_id))
    batch = echo.using(tenant="O'Brien/#1 🥁").enqueue_many(({"text": text} for text in texts), then=close)
    work(jobs)
    assert list(batch.results()) == texts[:7] + texts[8:] and closed == [batch.id]
    assert jobs.find(state="failed", tenant="O'Brien/#1 🥁").count() == 1
    later(jobs, 31 * 86_400)
    tick(jobs)
    later(jobs, 8 * 86_400)
    tick(jobs)
    assert jobs.find().count() == 0


@forks
def test_the_blocking_form_works_after_a_fork(jobs, double, azure_env):
    double.enqueue(1)
    work(jobs)
    child = multiprocessing.get_context("fork").Process(target=lambda: (double.enqueue(2), work(jobs)))
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0
    double.enqueue(3)
    work(jobs)
    assert sorted(handle.result(0) for handle in jobs.find()) == [2, 4, 6] and double.runs == [1, 3]


@forks
def test_case_killed_worker(jobs, azure_env):
    test_process = os.getpid()

    @jobs.job
    def export() -> str:
        if os.getpid() != test_process:
            current_job().progress(40)
            time.sleep(PATIENCE)
        return "done"

    handle = export.enqueue()
    worker = multiprocessing.get_context("fork").Process(target=deliver, args=(jobs, *take_messages(jobs)))
    worker.start()
    try:
        eventually(lambda: handle.info().progress == 40)
    finally:
        os.kill(worker.pid, signal.SIGKILL)
        worker.join()
    later(jobs, 62)
    tick(jobs)
    work(jobs)
    info = handle.info()
    assert (handle.result(0), info.attempts, [error.type for error in info.errors]) == ("done", 1, ["WorkerLost"])
