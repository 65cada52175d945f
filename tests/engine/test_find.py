"""jobs.find, and acting on what it finds."""

import logging
import tracemalloc
from datetime import timedelta

import pytest

from drumbeat import ConfigurationError, Permanent, Retry
from tests.engine.support import DAY, HOUR, START, cost


@pytest.fixture
def load(jobs):
    @jobs.job(queue="imports", retry=Retry(attempts=2))
    def load(row: str):
        if load.error:
            raise load.error()

    load.error = lambda: Permanent("bad row 17")
    return load


@pytest.mark.parametrize("age", [0, HOUR], ids=["young", "old"])
def test_each_filter(jobs, double, load, h, age):
    done = double.using(tenant="a").enqueue(1)
    h.advance(10)
    failed = load.using(correlation_id="c").enqueue('Zoë said "hi"')
    h.advance(10)
    batch = double.using(delay=DAY, tenant="a").enqueue_many([{"n": 2}, {"n": 3}])
    scheduled, cancelled = jobs.find(batch=batch.id)
    cancelled.cancel()
    h.advance(age)
    queued = double.enqueue(4)
    middle = START + timedelta(seconds=10)
    for filters, expected in [
        ({}, [queued, scheduled, cancelled, failed, done]),
        ({"limit": 2}, [queued, scheduled]),
        ({"job": load}, [failed]),
        ({"job": "double", "tenant": "a", "state": "succeeded"}, [done]),
        ({"state": "queued"}, [queued]),
        ({"state": "scheduled"}, [scheduled]),
        ({"state": ["failed", "cancelled"]}, [cancelled, failed]),
        ({"state": "running"}, []),
        ({"queue": "imports"}, [failed]),
        ({"tenant": "a"}, [scheduled, cancelled, done]),
        ({"correlation_id": "c"}, [failed]),
        ({"batch": batch, "state": "cancelled"}, [cancelled]),
        ({"text": 'ZOË SAID "hi'}, [failed]),
        ({"text": "row 17"}, [failed]),
        ({"text": "' or 1 eq 1"}, []),
        ({"since": middle}, [queued, scheduled, cancelled, failed]),
        ({"until": middle}, [failed, done]),
    ]:
        found = jobs.find(**filters)
        assert (list(found), found.count()) == (expected, len(expected)), filters


def test_since_fetches_no_older_history_and_finds_what_an_older_batch_added(jobs, double, h):
    def slow_input():
        h.outage(HOUR)
        yield {"n": -1}

    double.enqueue_many(double.using(delay=DAY + n).call(n) for n in range(2500))
    late = double.enqueue_many(slow_input())
    for state in (None, ("scheduled", "queued")):
        found = jobs.find(since=START + timedelta(minutes=30), state=state)
        assert list(found) == list(jobs.find(batch=late)) and found.count() == 1
        assert cost(h, found.count)[0].total() <= 25


def test_acting_on_everything_takes_an_explicit_word(jobs, double, h):
    double.enqueue(1)
    for action in (jobs.find().cancel, jobs.find().retry, jobs.find(limit=5).cancel):
        with pytest.raises(ConfigurationError, match="all=True"):
            action()
    assert jobs.find().cancel(all=True) == 1
    assert [jobs.find().retry(all=True), jobs.find(state="cancelled").retry()] == [0, 1]


def test_actions_keep_to_the_filter_and_the_limit(jobs, load, h):
    batch = load.enqueue_many({"row": f"row-{n % 2}"} for n in range(20))
    assert jobs.find(text="row-0", limit=4).cancel() == 4
    h.drain()
    assert jobs.find(text="row-1", limit=7).retry() == 7
    counts = batch.counts()
    assert (counts.cancelled, counts.queued, counts.failed) == (4, 7, 9)


def test_paging_misses_and_repeats_nothing(jobs, double, h):
    handles = [double.enqueue(n) for n in range(2100)]
    assert list(jobs.find(state="queued")) == list(jobs.find()) == handles[::-1]


def test_case_failure_with_no_reason(jobs, load, h):
    load.error = lambda: ValueError("bad row 17")
    load.enqueue_many({"row": str(n)} for n in range(500))
    h.advance(HOUR)
    found = jobs.find(state="failed", text="bad row 17")
    errors = [error for info in found.infos() for error in info.errors]
    assert len(errors) == 1000 and {(error.type, error.text) for error in errors} == {("ValueError", "bad row 17")}
    assert all("raise load.error()" in error.traceback and START <= error.time <= h.now for error in errors)
    load.error = None
    assert found.retry() == 500
    h.drain()
    assert jobs.find(state="succeeded").count() == 500


def test_forty_thousand_failures_take_bounded_memory(jobs, load, h, caplog):
    caplog.set_level(logging.CRITICAL, "drumbeat")
    load.using(expires=1).enqueue_many({"row": f"{n:0>500}"} for n in range(40_000))  # 20 MB of arguments.
    h.outage(2)
    h.drain()
    found = jobs.find(state="failed")
    tracemalloc.start()
    try:
        counted = found.count(), sum(1 for _ in found), found.retry(), jobs.find(job=load).cancel()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Eight spans are held at a time, with their rewritten forms. All forty would take over 100 MB.
    assert counted == (40_000,) * 4 and peak < 50_000_000
