"""Jobs, and code around them, that do what they should not."""

import asyncio
import functools
import logging
import multiprocessing
import sys

import pytest

from drumbeat import Conflict, JobFailed, Permanent, Retry, current_job
from tests.engine.support import HOUR, MINUTE, Hold, eventually, meanwhile, state


def test_an_async_job_that_blocks_its_loop_does_not_strand_the_next(jobs, h, monkeypatch):
    monkeypatch.setattr("drumbeat.engine.supervision._SHUT_OUT", 0.1)
    monkeypatch.setattr("drumbeat.engine.threads._STUCK_SECONDS", 0.1)
    hold = Hold()

    @jobs.job
    async def blocks():
        hold()

    @jobs.job
    async def innocent():
        return current_job().attempt

    blocks.enqueue()
    handle = innocent.enqueue()
    with hold.during(h.drain):
        eventually(lambda: state(handle) == "succeeded")
    assert handle.result(0) == 1


def test_an_exit_in_a_child_task_fails_that_job_alone(jobs, h):
    @jobs.job(retry=Retry(attempts=1))
    async def leaves(really: bool):
        async def child():
            return sys.exit(3) if really else 1

        return await asyncio.create_task(child())

    first, second = leaves.enqueue(True), leaves.enqueue(False)
    h.drain()
    assert (first.info().errors[0].type, second.result(0)) == ("SystemExit", 1)


def test_permanent_inside_a_task_group_is_not_retried(jobs, h):
    @jobs.job
    async def grouped():
        async def child():
            raise Permanent("no such account")

        async with asyncio.TaskGroup() as group:
            group.create_task(child())

    handle = grouped.enqueue()
    h.drain()
    with pytest.raises(JobFailed, match="no such account"):
        handle.result(0)


@pytest.mark.parametrize("finish", [asyncio.run, lambda coroutine: coroutine])
def test_a_plain_wrapper_around_an_async_def_runs(jobs, h, finish):
    async def inner(n: int) -> int:
        return n + current_job().attempt

    handle = jobs.job(functools.wraps(inner)(lambda n: finish(inner(n)))).enqueue(1)
    h.drain()
    assert handle.result(0) == 2


def test_a_log_handler_that_enqueues_gets_an_error_and_not_a_deadlock(jobs, h):
    raised = []
    alert = jobs.job(name="alert")(lambda: None)

    class Enqueues(logging.Handler):
        def emit(self, record):
            try:
                alert.enqueue()
            except RuntimeError as error:
                raised.append(str(error))

    logging.getLogger("drumbeat").addHandler(handler := Enqueues(logging.ERROR))
    try:
        jobs.job(name="fails", retry=Retry(attempts=1))(lambda: 1 / 0).enqueue()
        h.drain()
    finally:
        logging.getLogger("drumbeat").removeHandler(handler)
    assert "QueueHandler" in raised[0]


def _tenant():
    return current_job().tenant


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_no_part_of_the_job(jobs, h):
    @jobs.job
    def forks():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return [_tenant(), pool.apply(_tenant)]

    handle = forks.using(tenant="acme").enqueue()
    h.drain()
    assert handle.result(0) == ["acme", None]


def test_a_job_that_ends_after_a_lapse_that_nobody_acted_on_counts(jobs, h):
    hold = Hold()
    handle = jobs.job(name="once", retry=Retry(attempts=1))(lambda: hold() or 7).enqueue()
    with hold.during(h.drain):
        h.outage(2 * MINUTE)
    assert handle.result(0) == 7


def test_a_wait_rides_out_an_outage(jobs, h):
    handle, results = jobs.job(name="one")(lambda: 1).enqueue(), []
    h.requests.clear()
    with meanwhile(lambda: results.append(handle.result(10))):
        eventually(lambda: h.requests["table.get"] > 1)
        with h.storage_down():
            eventually(lambda: h.requests["table.get"] > 20)
        h.drain()
    assert results == [1]


def test_a_backoff_above_the_default_cap_is_kept(jobs, h):
    handle = jobs.job(name="fails", retry=Retry(backoff=6 * HOUR))(lambda: 1 / 0).enqueue()
    h.drain()
    assert (handle.info().due - h.now).total_seconds() >= 4.5 * HOUR


def test_a_batch_that_fails_at_its_last_write_names_itself(jobs, h):
    job = jobs.job(name="job")(lambda n: n)
    job.using(key="taken").enqueue(1)
    with pytest.raises(Conflict) as raised:
        job.enqueue_many([job.call(1), job.using(key="taken").call(2)])
    assert "Conflict" in jobs.batch(raised.value.batch_id).error


def test_slow_jobs_between_quick_ones_still_spread(jobs, h):
    hold = Hold()
    job = jobs.job(name="job")(lambda n: hold() if n == 1 else None)
    batch = job.enqueue_many({"n": n} for n in range(40))
    with hold.during(h.drain):
        eventually(lambda: batch.counts().succeeded == 39)
    assert h.requests["queue.send"] >= 10
