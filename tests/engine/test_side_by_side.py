"""A span's jobs use the places in their process that have no message."""

import asyncio
import itertools
import threading
import time

import pytest

from drumbeat import Retry, current_job
from tests.engine.support import PATIENCE, deliver, eventually, meanwhile, messages, state, take_messages, work

PLACES = 4


class Gauge:
    def __init__(self):
        self.now = self.most = 0
        self._lock = threading.Lock()

    def __enter__(self):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)

    def __exit__(self, *error):
        with self._lock:
            self.now -= 1


def on_an_idle_processor(jobs, h):
    jobs.host.allow(PLACES)
    h.engine.tuning.processor_seconds = lambda: (0, 0)


@pytest.fixture
def waits(jobs):
    @jobs.job
    def waits(n: int) -> int:
        with waits.gauge:
            time.sleep(0.02)
        return n

    waits.gauge = Gauge()
    return waits


@pytest.fixture
def held(jobs, h, monkeypatch):
    """A span in which a quick job is followed by one that stays in each place. Yields those jobs' handles."""
    monkeypatch.setattr("drumbeat.engine.supervision._SLOW_JOB", PATIENCE)
    monkeypatch.setattr("drumbeat.engine.supervision.SECONDS_A_MESSAGE", PATIENCE)
    monkeypatch.setattr("drumbeat.engine.supervision.LONGEST_MESSAGE", PATIENCE)
    monkeypatch.setattr("drumbeat.engine.supervision._GRACE", 0.05)
    released, arrived = threading.Event(), threading.Semaphore(0)

    @jobs.job(retry=Retry(attempts=2))
    def stays(n: int) -> int:
        if n < 0:
            time.sleep(0.06)
            return n
        current_job().progress(n, f"job {n}")
        arrived.release()
        while not released.wait(0.01):
            if n == 0 and current_job().stop_requested:  # The others take no notice.
                break
        return n

    on_an_idle_processor(jobs, h)
    batch = stays.enqueue_many({"n": n} for n in range(-1, PLACES))
    with meanwhile(deliver, jobs, take_messages(jobs)[0]):
        try:
            assert all(arrived.acquire(timeout=PATIENCE) for _ in range(PLACES))
            yield list(jobs.find(batch=batch.id))[1:], released
        finally:
            released.set()


def test_jobs_that_wait_fill_the_places_and_no_more(jobs, waits, h):
    on_an_idle_processor(jobs, h)
    batch = waits.enqueue_many({"n": n} for n in range(30))
    deliver(jobs, take_messages(jobs)[0])
    assert waits.gauge.most == PLACES
    work(jobs)
    assert list(batch.results()) == list(range(30)) and waits.gauge.most == PLACES


def test_async_jobs_do_too(jobs, h):
    gauge = Gauge()

    @jobs.job
    async def waits(n: int) -> str:
        with gauge:
            await asyncio.sleep(0.02)
        return f"{n} {current_job().id.split('-')[1]}"

    on_an_idle_processor(jobs, h)
    batch = waits.enqueue_many({"n": n} for n in range(30))
    work(jobs)
    assert list(batch.results()) == [f"{n} {n}" for n in range(30)] and gauge.most == PLACES


def test_jobs_that_fill_the_processor_run_in_turn(jobs, waits, h):
    jobs.host.allow(PLACES)
    seconds = itertools.count()
    h.engine.tuning.processor_seconds = lambda: (0, next(seconds))
    waits.enqueue_many({"n": n} for n in range(10))
    deliver(jobs, take_messages(jobs)[0])
    assert waits.gauge.most == 1


def test_a_message_gets_its_place_back(jobs, waits, double, h):
    on_an_idle_processor(jobs, h)
    waits.enqueue_many({"n": n} for n in range(60))
    with meanwhile(deliver, jobs, take_messages(jobs)[0]):
        eventually(lambda: waits.gauge.most == PLACES)
        handle = waits.enqueue(-1)
        work(jobs)
        assert handle.result(0) == -1
    assert waits.gauge.most == PLACES


def test_each_reports_its_own_progress(held):
    handles, _ = held
    eventually(lambda: [handle.info().message for handle in handles] == [f"job {n}" for n in range(PLACES)])


def test_cancelling_one_leaves_the_others(held):
    handles, released = held
    handles[0].cancel()
    eventually(lambda: state(handles[0]) == "cancelled")
    released.set()
    eventually(lambda: [state(handle) for handle in handles[1:]] == ["succeeded"] * (PLACES - 1))


def test_a_message_that_finds_every_place_held_goes_back_to_the_queue(jobs, double, h, held, monkeypatch):
    monkeypatch.setattr("drumbeat.engine.capacity._PATIENCE", 0.05)
    handle = double.enqueue(1)
    deliver(jobs, take_messages(jobs)[0])
    assert (double.runs, len(messages(h))) == ([], 1)
    held[1].set()
    eventually(lambda: work(jobs) or state(handle) == "succeeded")


def test_one_that_outruns_its_timeout_is_left_behind_alone(jobs, h, monkeypatch):
    monkeypatch.setattr("drumbeat.engine.supervision._GRACE", 0.05)
    released = threading.Event()

    @jobs.job(timeout=2, retry=Retry(attempts=2))
    def sometimes_hangs(n: int) -> int:
        released.wait(PATIENCE if n == 8 else 0.02)
        return n

    on_an_idle_processor(jobs, h)
    batch = sometimes_hangs.enqueue_many({"n": n} for n in range(30))
    work(jobs)
    released.set()
    assert list(batch.results()) == [n for n in range(30) if n != 8]
    assert [error.type for info in jobs.find().infos() for error in info.errors] == ["TimeoutError"]
