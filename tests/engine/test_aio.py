"""Each call that does I/O has an .aio twin, and its blocking form works anywhere."""

import asyncio
import gc
import signal
import threading
import time

import pytest

from drumbeat import Counts, Permanent
from drumbeat.bridge import block, on_engine
from tests.engine.support import DAY, HOUR, PATIENCE, meanwhile


async def test_jobs_and_handles(jobs, h):
    @jobs.job(unique=True)
    async def room(n: int) -> int:
        return n

    handle = await room.using(delay=HOUR).enqueue.aio(1)
    assert await room.call(1).enqueue.aio() == handle
    assert await handle.cancel.aio() and await handle.retry.aio()
    await jobs.pause.aio(job=room)
    await h.advance.aio(HOUR)
    assert (await handle.info.aio()).state == "queued" and await jobs.paused.aio() == [("job", "room")]
    await jobs.resume.aio(job=room)
    await h.drain.aio()
    assert await handle.result.aio(timeout=0) == (await room.latest.aio(n=1)).value == 1


async def test_batches_and_find(jobs, h):
    @jobs.job
    def check(n: int) -> int:
        if n == 1:
            raise Permanent
        return n

    async def items():
        for n in range(3):
            await asyncio.sleep(0)
            yield {"n": n}

    batch = await check.enqueue_many.aio(items())
    await h.drain.aio()
    assert await batch.wait.aio(0) == await batch.counts.aio() == Counts(succeeded=2, failed=1, total=3)
    assert [value async for value in batch.results.aio()] == await batch.results.aio() == [0, 2]
    found = jobs.find(state="failed")
    assert [handle async for handle in found] == await batch.failures.aio()
    assert await found.count.aio() == await found.retry.aio() == await batch.cancel.aio() == 1
    assert await batch.retry_failed.aio() == await jobs.find(job=check).cancel.aio() == 0
    assert (await batch.info.aio()).error is None


async def test_schedules(jobs, double, h):
    schedules = jobs.schedules
    await schedules.put.aio("daily", double.call(1), cron="0 0 * * *")
    await schedules.pause.aio("daily")
    await schedules.edit.aio("daily", cron="0 1 * * *")
    assert [(one.paused, one.cron) for one in await schedules.list.aio()] == [(True, "0 1 * * *")]
    await schedules.resume.aio("daily")
    await schedules.trigger.aio("daily")
    await h.advance.aio(HOUR)
    await schedules.remove.aio("daily")
    await h.advance.aio(DAY)
    assert double.runs == [1, 1]


async def test_the_blocking_form_works_inside_a_running_loop_and_an_async_job(jobs, double, h):
    @jobs.job
    async def parent() -> int:
        double.enqueue(1)
        await double.enqueue.aio(2)
        return double.enqueue_many([{"n": 3}]).counts().total

    handle = parent.enqueue()
    h.drain()
    assert (handle.result(), sorted(double.runs)) == (1, [1, 2, 3])


async def test_waiting_leaves_the_loop_free_and_can_be_cancelled(double, h):
    handle = await double.enqueue.aio(1)
    abandoned, waiting = (asyncio.create_task(handle.result.aio()) for _ in range(2))
    await asyncio.sleep(0.02)
    abandoned.cancel()
    await h.drain.aio()
    assert await waiting == 2 and abandoned.cancelled()


class Endless:
    """Work for the engine loop that ends only by being cancelled."""

    def __init__(self):
        self.began, self.cancelled = threading.Event(), threading.Event()

    async def __call__(self):
        self.began.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


async def test_cancelling_a_call_stops_its_work_on_the_engine_loop():
    work = Endless()
    call = asyncio.create_task(on_engine(work()))
    await asyncio.to_thread(work.began.wait, PATIENCE)
    call.cancel()
    assert await asyncio.to_thread(work.cancelled.wait, PATIENCE) and call.cancelled()


def test_ctrl_c_ends_a_blocking_call_and_stops_its_work():
    def interrupt():
        work.began.wait(PATIENCE)
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    work, before = Endless(), signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with meanwhile(interrupt), pytest.raises(KeyboardInterrupt):
            block(on_engine(work()))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert work.cancelled.wait(PATIENCE)


async def test_a_cancelled_enqueue_spoils_none_that_shared_its_write(double, h):
    tasks = [asyncio.create_task(double.enqueue.aio(n)) for n in range(50)]
    await asyncio.sleep(0)
    for task in tasks[::2]:
        task.cancel()
    handles = await asyncio.gather(*tasks[1::2])
    await h.drain.aio()
    assert [handle.result(0) for handle in handles] == list(range(2, 100, 4))


def test_a_batchs_input_may_use_drumbeat_itself(jobs, double, h):
    first = double.enqueue_many({"n": n} for n in range(3))
    h.drain()
    second = double.enqueue_many({"n": n} for n in first.results())
    h.drain()
    assert list(second.results()) == [0, 4, 8]


@pytest.mark.filterwarnings("error")
def test_an_async_input_to_the_blocking_form_is_refused_or_works(jobs, double, h):
    async def items():
        yield {"n": 1}
        await asyncio.sleep(0)
        yield {"n": 2}

    try:
        stored = double.enqueue_many(items()).counts().total
    except TypeError as error:
        assert ".aio" in str(error)
        stored = 0
    gc.collect()
    h.drain()
    assert jobs.find().count() == stored
