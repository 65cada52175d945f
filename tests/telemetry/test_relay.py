"""The Functions worker knows a record's invocation only on its own loop, and the host drops any other record."""

import asyncio
import logging
import threading
from contextvars import ContextVar
from datetime import timedelta

import pytest

from drumbeat import Permanent, Unavailable
from drumbeat.telemetry import JOB_FAILED, TICK_DONE

INVOCATION = ContextVar("invocation", default=None)


class AsyncLoggingHandler(logging.Handler):
    def __init__(self):
        super().__init__()
        self.thread = threading.current_thread()
        self.running = {}

    def emit(self, record):
        if threading.current_thread() is self.thread and INVOCATION.get() in self.running:
            self.running[INVOCATION.get()].append(self.format(record))

    async def invoke(self, work):
        INVOCATION.set(work)
        self.running[work] = []
        await work
        return self.running.pop(work)


@pytest.fixture
def worker(caplog):
    caplog.set_level(logging.INFO)
    handler = AsyncLoggingHandler()
    logging.root.addHandler(handler)
    yield handler
    logging.root.removeHandler(handler)


async def deliveries(jobs, h):
    lane = next(lane for lane in jobs.host.lanes if lane.priority == "normal")
    messages = await h.engine.queue(lane.queue, lane.priority).receive(32, 600)
    return [jobs.host.handle(lane, message.text.encode()) for message in messages]


async def test_each_record_reaches_its_own_invocation(jobs, h, worker):
    both_running = threading.Barrier(2, timeout=30)

    @jobs.job
    def blocking():
        both_running.wait()
        rooms = [1]
        logging.info("Rooms: %s", rooms)
        rooms.clear()
        raise Permanent("No.")

    @jobs.job
    async def awaiting():
        await asyncio.to_thread(both_running.wait)
        await asyncio.to_thread(logging.info, "From a thread.")

    first, second = await blocking.enqueue.aio(), await awaiting.enqueue.aio()
    logs = await asyncio.gather(*map(worker.invoke, await deliveries(jobs, h)))

    [threaded], [own, traceback, failure] = sorted(logs, key=len)
    assert 'raise Permanent("No.")' in traceback
    assert threaded == f'From a thread. job_id="{second.id}" attempt=1 job="awaiting"'
    assert own == f'Rooms: [1] job_id="{first.id}" attempt=1 job="blocking"'
    assert failure.startswith(f'{JOB_FAILED} count=1 job_id="{first.id}"')


async def test_a_record_is_sent_while_its_job_still_runs(jobs, h, worker):
    seen = threading.Event()

    @jobs.job
    def slow() -> bool:
        logging.info("Begun.")
        return seen.wait(30)

    handle = await slow.enqueue.aio()
    invocation = asyncio.create_task(worker.invoke(*await deliveries(jobs, h)))
    while not (any(worker.running.values()) or invocation.done()):
        await asyncio.sleep(0.01)
    seen.set()
    await invocation
    assert await handle.result.aio(0)


async def test_a_tick_sends_its_line_and_the_failures_that_it_finds(jobs, h, worker):
    @jobs.job
    def late(): ...

    await late.using(delay=200, expires=h.now + timedelta(seconds=250)).enqueue.aio()
    h.outage(300)
    failure, tick = await worker.invoke(jobs.host.tick())
    assert failure.startswith(JOB_FAILED)
    assert tick.startswith(TICK_DONE)


async def test_an_invocation_still_fails(jobs, h, worker):
    with h.storage_down(), pytest.raises(Unavailable):
        await worker.invoke(jobs.host.tick())


async def test_a_wrong_log_format_does_not_fail_the_job(jobs, h, worker, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [worker])  # Those of pytest raise, by design.

    @jobs.job
    def careless():
        logging.info("Rooms: %d", "many")

    handle = await careless.enqueue.aio()
    await worker.invoke(*await deliveries(jobs, h))
    assert (await handle.info.aio()).state == "succeeded"
