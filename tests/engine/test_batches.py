"""Batches, then= and producers."""

import asyncio
import base64
import logging
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from drumbeat import App, Conflict, Counts, InvalidArgument, NotFound, Permanent, Unavailable, current_job
from tests.engine.support import (
    DAY,
    HOUR,
    MINUTE,
    Hold,
    deliver,
    elapsed,
    eventually,
    join,
    messages,
    nothing_stored,
    state,
    take_messages,
    work,
)


def numbers(count):
    return ({"n": n} for n in range(count))


@pytest.fixture
def report(jobs, h):
    @jobs.job
    def report(batch_id: str):
        report.runs.append(jobs.batch(batch_id).counts())
        report.times.append(elapsed(h))

    report.runs, report.times = [], []
    return report


@pytest.fixture
def picky(jobs):
    """Fails for good on the numbers in `picky.bad`."""

    @jobs.job
    def picky(n: int) -> int:
        picky.runs.append(n)
        if n in picky.bad:
            raise Permanent(f"bad {n}")
        return n

    picky.runs, picky.bad = [], set()
    return picky


@pytest.mark.parametrize("size", [0, 1, 99, 100, 101, 1005])
@pytest.mark.parametrize("unique", [False, True], ids=["plain", "unique"])
def test_case_transaction_edges(jobs, report, h, size, unique):
    batch = jobs.job(name="echo", unique=unique)(lambda n: n).enqueue_many(numbers(size), then=report)
    assert batch.counts() == Counts(queued=size, total=size)
    h.drain()
    assert batch.wait(0) == Counts(succeeded=size, total=size)
    assert list(batch.results()) == list(range(size)) and batch.error is None
    assert report.runs == [batch.counts()]
    h.advance(HOUR)
    assert len(report.runs) == 1


@pytest.mark.parametrize("unique", [False, True], ids=["plain", "unique"])
def test_case_transaction_edges_of_large_items(jobs, h, unique):
    texts = [base64.b85encode(Random(n).randbytes(48_000)).decode() for n in range(100)]
    batch = jobs.job(name="echo", unique=unique)(lambda text: text).enqueue_many({"text": text} for text in texts)
    h.drain()
    assert list(batch.results()) == texts


def test_small_items_may_have_large_results(jobs, h):
    text = base64.b85encode(Random(0).randbytes(200_000)).decode()
    batch = jobs.job(name="grow")(lambda n: text).enqueue_many(numbers(30))
    h.drain()
    assert list(batch.results()) == [text] * 30


def test_case_transaction_edges_when_the_enqueuer_dies(jobs, double, report, h):
    def dying():
        yield from numbers(4000)
        eventually(lambda: jobs.find().count() == 4000)
        h.storage.down = True
        yield from numbers(10)

    with pytest.raises(Unavailable):
        double.enqueue_many(dying(), then=report)
    h.storage.down = False
    h.advance(HOUR)
    batch = jobs.batch(next(iter(jobs.find(job=double))).info().batch)
    assert "incomplete" in batch.error and batch.info().finished is None
    assert (batch.counts(), report.runs) == (Counts(succeeded=4000, total=4000), [])


@pytest.mark.parametrize("last", [ZeroDivisionError, InvalidArgument])
def test_if_the_input_raises_the_jobs_so_far_run_and_then_does_not(jobs, double, report, h, last):
    def broken():
        yield from numbers(3)
        yield {"n": "three" if last is InvalidArgument else 1 / 0}

    with pytest.raises(last) as raised:
        double.enqueue_many(broken(), then=report)
    h.advance(HOUR)
    batch = jobs.batch(next(iter(jobs.find())).info().batch)
    assert batch.id in raised.value.__notes__[0] and last.__name__ in batch.error
    assert (double.runs, report.runs) == ([0, 1, 2], [])


def test_a_bad_item_in_a_list_leaves_nothing_behind(double, h):
    with nothing_stored(h), pytest.raises(InvalidArgument, match=r"Item 2.*\bn\b"):
        double.enqueue_many([{"n": 0}, {"n": 1}, {"n": "two"}])


def test_results_are_in_input_order_whatever_happened_to_each_job(jobs, h):
    @jobs.job
    def uneven(n: int) -> int:
        if n % 97 == 0:
            raise Permanent
        if n % 50 == 1 and current_job().attempt <= n % 3:
            raise ValueError
        return n

    batch = uneven.enqueue_many(uneven.using(priority="low").call(n) if n % 7 else {"n": n} for n in range(2500))
    h.advance(HOUR)
    assert list(batch.results()) == [n for n in range(2500) if n % 97]
    assert [handle.info().args["n"] for handle in batch.failures()] == list(range(0, 2500, 97))


def test_a_batch_may_mix_jobs_and_each_call_keeps_its_options(jobs, double, picky, h):
    batch = double.using(tenant="a").enqueue_many(
        [{"n": 1}, picky.using(delay=HOUR, tenant="b").call(5), picky.call(6)]
    )
    h.drain()
    assert batch.counts() == Counts(scheduled=1, succeeded=2, total=3)
    with pytest.raises(TimeoutError, match="1 of 3"):
        batch.wait(timeout=0.01)
    h.advance(HOUR)
    assert list(batch.results()) == [2, 5, 6]
    assert [info.tenant for info in jobs.find(batch=batch.id).infos()] == ["a", "b", "a"]


def test_duplicates_are_skipped_and_not_waited_for(jobs, report, h):
    room = jobs.job(name="room", unique=True)(lambda n: n)
    outside = room.using(delay=DAY).enqueue(1)
    batch = room.using(delay=HOUR).enqueue_many([{"n": 0}, room.using(delay=DAY).call(1), {"n": 0}], then=report)
    h.advance(HOUR)
    assert report.runs == [batch.wait(0)] == [Counts(succeeded=1, total=1, skipped=2)]
    assert state(outside) == "scheduled"


def test_calls_with_keys_make_a_batch_safe_to_send_twice(double, h):
    for skipped in (0, 200):
        batch = double.enqueue_many(double.using(key=f"k{n}").call(n) for n in range(200))
        h.drain()
        assert batch.wait(0).skipped == skipped
    assert len(double.runs) == 200
    with pytest.raises(Conflict):
        double.enqueue_many([double.using(key="k1").call(2)])


def test_then_runs_despite_failures_and_again_after_retry_failed(picky, report, h, caplog):
    caplog.set_level(logging.INFO, "drumbeat")
    picky.bad = {1, 500, 999}
    batch = picky.enqueue_many(numbers(1000), then=report)
    h.advance(HOUR)
    assert caplog.text.count("997 of 1,000 succeeded") == 1
    picky.bad = set()
    assert [batch.retry_failed(), batch.retry_failed()] == [3, 0]
    with pytest.raises(TimeoutError):
        batch.wait(0)
    h.advance(HOUR)
    assert batch.retry_failed() == 0
    h.advance(HOUR)
    assert report.runs == [Counts(succeeded=997, failed=3, total=1000), Counts(succeeded=1000, total=1000)]
    assert report.times == [0, HOUR] and len(picky.runs) == 1003


def test_then_waits_for_retries_and_honours_its_own_options(jobs, report, h):
    @jobs.job
    def flaky(n: int):
        flaky.last = elapsed(h)
        assert n or current_job().attempt == 3

    flaky.enqueue_many(numbers(3), then=report.using(delay=HOUR, priority="high"))
    h.advance(DAY)
    assert report.times == [flaky.last + HOUR]
    assert [info.priority for info in jobs.find(job=report).infos()] == ["high"]


def test_then_runs_once_though_every_worker_is_lost_once(double, report, jobs, h):
    double.enqueue_many(numbers(5), then=report)
    h.drain(crash=True)
    h.advance(HOUR)
    assert jobs.find(job=report).count() == 1 and sorted(double.runs) == sorted([*range(5)] * 2)


def test_cancel_ends_what_is_unfinished(double, report, h):
    batch = double.using(spacing=MINUTE).enqueue_many(numbers(2500), then=report)
    h.advance(2 * MINUTE)
    assert [batch.cancel(), batch.cancel(), batch.retry_failed()] == [2497, 0, 0]
    h.advance(3 * DAY)
    assert report.runs == [Counts(succeeded=3, cancelled=2497, total=2500)] and double.runs == [0, 1, 2]


@pytest.mark.parametrize("spacing", [0.25, 10, 45, HOUR])
@pytest.mark.parametrize("unique", [False, True], ids=["plain", "unique"])
def test_spacing_starts_each_job_in_its_turn(jobs, report, h, spacing, unique):
    ran = {}
    note = jobs.job(name="note", unique=unique)(lambda n: ran.update({n: elapsed(h)}))
    note.using(spacing=spacing, delay=5).enqueue_many(numbers(20), then=report)
    h.advance(DAY)
    assert len(ran) == 20 and all(0 <= at - (5 + n * spacing) <= 2 for n, at in ran.items()), ran
    assert report.times == [ran[19]]


def test_the_longest_spacing_loses_no_job(jobs, double, h):
    try:
        batch = double.using(spacing=900 * 365 * DAY).enqueue_many(numbers(1001))
    except ValueError:
        return
    assert batch.cancel() == 1001


@pytest.mark.parametrize("batch_id", ["nonsense", "0" * 24])
@pytest.mark.parametrize("action", ["counts", "wait", "results", "failures", "retry_failed", "cancel"])
def test_an_unknown_batch_is_not_found(jobs, h, batch_id, action):
    with pytest.raises(NotFound):
        list(getattr(jobs.batch(batch_id), action)())


def test_a_producer_fills_a_batch_on_its_schedule(jobs, double, report, h):
    @jobs.producer(double, cron="1 2 * * *", tz="Europe/Paris", spacing=10, then=report)
    def rooms():
        yield from numbers(3)

    assert list(rooms()) == list(numbers(3))
    h.advance(2 * DAY)
    assert report.times == [HOUR + 80, DAY + HOUR + 80]
    assert [list(jobs.batch(run.result()).results()) for run in jobs.find(job=rooms)] == [[0, 2, 4]] * 2


def test_an_async_producer_takes_arguments(jobs, double, h):
    @jobs.producer(double)
    async def some(count: int):
        for n in range(count):
            await asyncio.sleep(0)
            yield double.call(n)

    handle = some.using(tenant="acme").enqueue(3)
    h.drain()
    assert jobs.find(batch=handle.result(0), tenant="acme", state="succeeded").count() == 3


@pytest.mark.parametrize("unique", [False, True], ids=["plain", "unique"])
def test_a_producer_goes_on_with_its_batch_whatever_the_order(jobs, report, h, unique):
    ran = []
    note = jobs.job(name="note", unique=unique)(lambda n: ran.append(n))
    wanted = [*range(300), *([] if unique else [7, 7])]

    @jobs.producer(note, then=report)
    def shuffled():
        attempt = current_job().attempt
        for count, n in enumerate(Random(attempt).sample(wanted, len(wanted))):
            if attempt < 3 and count == 100 * attempt:
                raise OSError
            yield {"n": n}

    handle = shuffled.enqueue()
    h.advance(HOUR)
    assert sorted(ran) == sorted(wanted) and jobs.batch(handle.result(0)).error is None
    assert report.runs == [Counts(succeeded=len(wanted), total=len(wanted))]


def test_a_producer_lost_after_its_last_item_adds_nothing(jobs, double, report, h):
    jobs.producer(double, name="three", then=report)(lambda: numbers(3)).enqueue()
    h.drain(crash=True)
    h.advance(HOUR)
    assert (jobs.find(job=double).count(), jobs.find(job=report).count()) == (3, 1)


def test_a_cancelled_batch_is_not_refilled_by_its_producers_retry(jobs, double, h):
    @jobs.producer(double.using(delay=DAY))
    def flaky():
        yield from numbers(3)
        assert current_job().attempt > 1
        yield {"n": 3}

    flaky.enqueue()
    h.drain()
    assert jobs.batch(next(iter(jobs.find(job=double))).info().batch).cancel() == 3
    h.advance(2 * DAY)
    assert not double.runs


def test_a_slow_jobs_neighbours_go_to_other_workers_while_it_runs(jobs, h):
    hold = Hold()
    batch = jobs.job(name="step")(lambda n: n == 0 and hold()).enqueue_many(numbers(200))
    with hold.during(deliver, jobs, *take_messages(jobs)):
        eventually(lambda: len(messages(h)) >= 24)
        work(jobs)
        eventually(lambda: work(jobs) or batch.counts() == Counts(running=1, succeeded=199, total=200))


def test_retry_failed_from_many_threads_retries_each_once(picky, report, h):
    picky.bad = set(range(0, 3000, 7))
    batch = picky.enqueue_many(numbers(3000), then=report)
    h.drain()
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: batch.retry_failed(), range(4))) == len(picky.bad)
    h.advance(HOUR)
    assert (len(picky.runs), len(report.runs)) == (3000 + len(picky.bad), 2)


def test_cancelling_a_batch_that_is_being_filled_ends_all_of_it(jobs, double, report, h):
    def items():
        yield from numbers(4000)
        eventually(lambda: jobs.find().count() == 4000)
        jobs.batch(next(jobs.find(limit=1).infos()).batch).cancel()
        yield from numbers(100)

    batch = double.enqueue_many(items(), then=report)
    h.advance(HOUR)
    assert "cancelled" in batch.error and (double.runs, report.runs) == ([], [])


def test_a_producer_that_lost_its_lease_adds_nothing_beside_its_successor(jobs, double, report, h):
    hold, old = Hold(), join(h, App("test"))
    old.engine.monotonic = lambda: 0.0  # Frozen.

    @old.producer(old.job(name="double")(lambda n: None), name="fill")
    def frozen():
        yield from numbers(2)
        hold()
        yield from ({"n": n} for n in range(2, 5))

    handle = jobs.producer(double, name="fill", then=report)(lambda: numbers(5)).enqueue()
    with hold.during(deliver, old, *take_messages(jobs)):
        h.advance(3 * MINUTE)
    h.advance(HOUR)
    assert sorted(double.runs) == [0, 1, 2, 3, 4] and jobs.batch(handle.result(0)).error is None
    assert jobs.find(job=double).count() == 5


def test_a_producer_that_failed_goes_on_when_it_is_retried_by_hand(jobs, double, report, h):
    @jobs.producer(double, then=report)
    def rooms():
        yield from numbers(2)
        if elapsed(h) < DAY:
            raise Permanent
        yield {"n": 2}

    handle = rooms.enqueue()
    h.advance(8 * DAY)  # Past the retention of the jobs that it made, and within its own.
    assert not report.runs and handle.retry()
    h.advance(HOUR)
    assert double.runs == [0, 1, 2] and len(report.runs) == 1
