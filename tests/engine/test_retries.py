"""Retries, Permanent, Snooze, expiry and timeouts."""

import asyncio
import base64
from datetime import timedelta
from itertools import pairwise
from random import Random

import pytest

from drumbeat import Expired, JobFailed, Permanent, Retry, Snooze, current_job
from tests.engine.support import DAY, HOUR, START, Hold, elapsed, eventually, state


@pytest.fixture
def raising(jobs, h):
    """Declares a job that raises these in turn, then succeeds. `runs` holds each run's time and attempt."""

    def declare(*errors, **options):
        @jobs.job(**options)
        def job() -> str:
            job.runs.append((elapsed(h), current_job().attempt))
            if len(job.runs) <= len(errors):
                raise errors[len(job.runs) - 1]
            return "done"

        job.runs = []
        return job

    return declare


def waits(job):
    return [later - earlier for (earlier, _), (later, _) in pairwise(job.runs)]


def test_by_default_a_job_has_five_attempts_with_doubling_waits(raising, h):
    job = raising(*[ValueError("no")] * 9)
    handle = job.enqueue()
    h.drain()
    assert (state(handle), handle.info().attempts, handle.info().timeout) == ("scheduled", 1, 600)
    h.advance(DAY)
    assert [attempt for _, attempt in job.runs] == [1, 2, 3, 4, 5]
    assert all(full / 2 <= wait <= full + 1 for wait, full in zip(waits(job), [30, 60, 120, 240], strict=True))
    with pytest.raises(JobFailed, match="ValueError: no") as failure:
        handle.result()
    assert (failure.value.type, failure.value.text) == ("ValueError", "no")


def test_waits_stop_growing_at_max_backoff(raising, h):
    job = raising(*[ValueError()] * 6, retry=Retry(attempts=7, backoff=100, max_backoff=timedelta(seconds=300)))
    handle = job.enqueue()
    h.advance(DAY)
    assert handle.result() == "done" and 150 <= waits(job)[-1] <= max(waits(job)) <= 301


def test_jobs_that_fail_together_do_not_all_return_together(raising, h):
    job = raising(*[ValueError()] * 20)
    handles = [job.enqueue() for _ in range(20)]
    h.drain()
    assert len({handle.info().due for handle in handles}) > 1


@pytest.mark.parametrize(
    ("error", "retry", "runs"),
    [
        (KeyError(), Retry(on=LookupError), 2),
        (KeyError(), Retry(on=(OSError, KeyError)), 2),
        (KeyError(), Retry(on=OSError), 1),
        (KeyError(), Retry(attempts=1), 1),
        (Permanent("no"), Retry(), 1),
        (SystemExit(1), Retry(), 2),
        (asyncio.CancelledError(), Retry(), 2),
        (ValueError("\ud800\0"), Retry(), 2),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("given_to", ["job", "using"])
def test_what_is_retried(raising, h, error, retry, runs, given_to):
    job = raising(error, retry=retry if given_to == "job" else Retry(attempts=9))
    handle = job.using(retry=retry if given_to == "using" else None).enqueue()
    h.advance(HOUR)
    assert (len(job.runs), state(handle)) == (runs, "succeeded" if runs == 2 else "failed")


def test_a_manual_retry_keeps_the_id_and_errors_and_restores_the_attempts(raising, h):
    job = raising(ValueError("1"), ValueError("2"), ValueError("3"), retry=Retry(attempts=2))
    handle = job.enqueue()
    assert not handle.retry()
    h.advance(HOUR)
    assert [handle.retry(), handle.retry()] == [True, False]
    h.advance(HOUR)
    assert handle.result() == "done" and not handle.retry()
    assert [error.text for error in handle.info().errors] == ["1", "2", "3"]


def test_a_snooze_spends_no_attempt(raising, h):
    job = raising(Snooze(10), Snooze(timedelta(hours=2)), retry=Retry(attempts=1))
    handle = job.enqueue()
    h.advance(DAY)
    assert job.runs == [(0, 1), (10, 1), (2 * HOUR + 10, 1)]
    assert (handle.result(), handle.info().errors) == ("done", [])


def test_a_job_that_keeps_snoozing_expires_a_day_after_the_first(raising, h):
    handle = raising(*[Snooze(5 * HOUR)] * 99).using(delay=DAY).enqueue()
    h.advance(2 * DAY - 1)
    assert state(handle) == "scheduled"
    h.advance(61)
    with pytest.raises(Expired):
        handle.result(0)


def test_expires_overrides_the_day_that_a_snoozing_job_has(raising, h):
    handle = raising(Snooze(2 * DAY), expires=3 * DAY).enqueue()
    h.advance(3 * DAY)
    assert handle.result(0) == "done"


@pytest.mark.parametrize("snooze", [Snooze(-1), Snooze("soon"), Snooze(float("nan")), Snooze(1, window=True)], ids=repr)
def test_a_snooze_that_cannot_be_honoured_fails_the_job(raising, h, snooze):
    handle = raising(snooze).enqueue()
    h.drain()
    with pytest.raises(JobFailed, match="Snooze"):
        handle.result(0)


@pytest.mark.parametrize("expires", [600, timedelta(minutes=10), START + timedelta(minutes=10)], ids=repr)
@pytest.mark.parametrize("reason", ["outage", "pause", "another job"])
def test_a_job_still_waiting_when_it_expires_fails(jobs, double, h, expires, reason):
    after = double.using(delay=DAY).enqueue(0) if reason == "another job" else None
    if reason == "pause":
        jobs.pause(job=double)
    handle = double.using(expires=expires, after=after).enqueue(1)
    if reason == "outage":
        h.outage(601)
    h.advance(661)
    with pytest.raises(Expired):
        handle.result(0)
    assert (double.runs, handle.info().attempts) == ([], 0)


def test_an_expired_job_can_be_retried(raising, h):
    handle = raising(expires=60).enqueue()
    h.outage(HOUR)
    h.drain()
    assert state(handle) == "failed" and handle.retry()
    h.drain()
    assert handle.result(0) == "done"


def test_a_timeout_cancels_an_async_job_and_spends_an_attempt(jobs, h):
    cancelled = []

    @jobs.job(timeout=0.05, retry=Retry(attempts=2))
    async def hang():
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            cancelled.append(current_job().attempt)
            raise

    handle = hang.enqueue()
    h.advance(HOUR)
    assert cancelled == [1, 2]
    with pytest.raises(JobFailed, match="timeout"):
        handle.result(0)


def test_a_timeout_asks_a_def_to_stop_and_its_neighbours_still_run(jobs, h):
    @jobs.job(timeout=0.2, retry=Retry(attempts=2))
    def maybe_hang(n: int) -> int:
        if n == 1:
            eventually(lambda: current_job().stop_requested)
        return n

    batch = maybe_hang.enqueue_many({"n": n} for n in range(4))
    h.advance(HOUR)
    assert list(batch.results()) == [0, 2, 3]
    assert [[error.type for error in failed.info().errors] for failed in batch.failures()] == [["TimeoutError"] * 2]


def test_hundreds_of_long_errors_do_not_outgrow_the_row(raising, h):
    handle = raising(*[ValueError("🥁" * 50_000)] * 120, retry=Retry(attempts=200, backoff=0)).enqueue()
    h.advance(60)
    assert (handle.result(0), handle.info().attempts) == ("done", 121)


def test_the_largest_arguments_errors_and_result_fit_together(jobs, h):
    def noise(seed, length):
        return base64.b85encode(Random(seed).randbytes(length * 4 // 5)).decode()

    @jobs.job(unique=True, retry=Retry(attempts=40, backoff=0))
    def heavy(first: str, second: str) -> str:
        if current_job().attempt < 30:
            raise ValueError(noise(current_job().attempt, 20_000))
        return first

    handle = heavy.using(tenant="🥁" * 1000, user="🥁" * 1000).enqueue(noise(-1, 262_000), noise(100, 130_000))
    h.advance(60)
    assert handle.result(0) == noise(-1, 262_000)


def test_a_def_that_ignores_its_timeout_is_left_behind_and_cannot_report(jobs, h):
    hold = Hold()
    handle = jobs.job(name="deaf", timeout=5, retry=Retry(attempts=1))(lambda: hold()).enqueue()
    with hold.during(h.drain):
        eventually(lambda: h.outage(2) or state(handle) == "failed")
    assert [error.type for error in handle.info().errors] == ["TimeoutError"] and state(handle) == "failed"
