"""drumbeat.testing.harness itself."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from drumbeat import App, ConfigurationError, Snooze, Unavailable, current_job
from drumbeat.testing import harness
from tests.engine.support import DAY, HOUR, START, join, state


def test_the_clock_moves_only_when_told_to(double, h):
    double.using(delay=1).enqueue(1)
    h.drain()
    assert h.now == START
    h.outage(timedelta(hours=5))
    assert (h.now, double.runs) == (START + timedelta(hours=5), [])
    h.advance(timedelta(days=8))
    assert (h.now, double.runs) == (START + timedelta(days=8, hours=5), [1])
    with pytest.raises(ConfigurationError):
        h.advance(-1)


def test_a_naive_start_is_refused(jobs):
    with pytest.raises(ConfigurationError, match="time zone"), harness(jobs, start=datetime(2027, 1, 1)):
        pass


def test_idle_stretches_are_skipped(double, h):
    double.using(delay=3650 * DAY).enqueue(1)
    h.advance(3651 * DAY)
    assert double.runs == [1] and h.requests.total() < 1000


def test_every_thread_and_loop_uses_it(double, h):
    with ThreadPoolExecutor(2) as pool:
        pool.submit(double.enqueue, 1).result()
        pool.submit(asyncio.run, double.enqueue.aio(2)).result()
    h.drain()
    assert double.runs == [1, 2] and h.requests["queue.send"] == 2


def test_each_harness_starts_empty_and_gives_the_app_back(jobs, double, h):
    double.enqueue(1)
    with harness(jobs):
        assert jobs.find().count() == 0
    assert jobs.find().count() == 1


def test_while_storage_is_down_every_request_fails_and_nothing_is_lost(jobs, double, h):
    handle = double.enqueue(1)
    with h.storage_down():
        for call in (double.call(2).enqueue, handle.info, jobs.find().count, lambda: double.enqueue_many([{"n": 3}])):
            with pytest.raises(Unavailable):
                call()
        h.drain()
        h.advance(HOUR)
        assert not double.runs
    h.drain()
    assert double.runs == [1]


def test_crash_runs_each_job_twice_even_those_enqueued_meanwhile(jobs, double, h):
    jobs.job(name="parent")(lambda: double.using(key="child").enqueue(9).id).enqueue()
    double.enqueue_many({"n": n} for n in range(3))
    h.drain(crash=True)
    assert sorted(double.runs) == [0, 0, 1, 1, 2, 2, 9, 9] and h.now == START


def test_a_job_may_wait_for_another(jobs, double, h):
    handle = jobs.job(name="outer")(lambda: double.enqueue(4).result(20)).enqueue()
    h.drain()
    assert handle.result(0) == 8


def test_time_in_the_harness_does_not_time_out_a_job_that_takes_none(jobs, h):
    handle = jobs.job(name="quick", timeout=5)(lambda: current_job().stop_requested).using(delay=HOUR).enqueue()
    h.advance(DAY)
    assert handle.result(0) is False


def test_raise_errors_raises_into_the_test_and_can_go_on(jobs, double):
    @jobs.job
    def broken():
        if h.now == START:
            raise Snooze(1)
        raise KeyError("mine")

    with harness(jobs, start=START, raise_errors=True) as h:
        handle = broken.enqueue()
        h.drain()
        double.using(delay=1).enqueue(1)
        with pytest.raises(KeyError, match="mine"):
            h.advance(HOUR)
        h.drain()
        assert (state(handle), double.runs) == ("scheduled", [1])


@pytest.mark.timeout(10)
def test_a_message_on_a_queue_that_the_app_does_not_serve_does_not_stop_the_clock(double, h):
    other = join(h, App("test"))
    handle = other.job(name="elsewhere", queue="elsewhere")(lambda: None).enqueue()
    double.using(delay=30).enqueue(1)
    h.advance(60)
    assert (double.runs, state(handle)) == ([1], "queued")
