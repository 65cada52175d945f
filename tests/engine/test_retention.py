"""History is kept for as long as promised, and then all of it goes."""

import pytest

from drumbeat import App, NotFound, Permanent
from drumbeat.testing import harness
from tests.engine.support import DAY, HOUR, MINUTE, START, join, rows, state, tick


@pytest.fixture
def check(jobs):
    @jobs.job
    def check(good: bool):
        if not good:
            raise Permanent

    return check


def states(jobs):
    return sorted(info.state for info in jobs.find().infos())


def test_a_week_from_its_end_or_thirty_days_if_it_failed(jobs, check, h):
    done = check.enqueue(True)
    check.enqueue(False)
    check.enqueue(True).cancel()
    check.using(delay=60 * DAY).enqueue(True)
    for until, kept in [
        (7 * DAY - MINUTE, ["cancelled", "failed", "scheduled", "succeeded"]),
        (7 * DAY + HOUR, ["failed", "scheduled"]),
        (30 * DAY - MINUTE, ["failed", "scheduled"]),
        (30 * DAY + HOUR, ["scheduled"]),
        (67 * DAY - MINUTE, ["succeeded"]),
        (67 * DAY + HOUR, []),
    ]:
        h.advance(until - (h.now - START).total_seconds())
        assert states(jobs) == kept, until / DAY
    with pytest.raises(NotFound, match="purged"):
        done.info()


def test_a_batchs_history_counts_from_the_end_of_the_batch(jobs, check, h):
    batch = check.using(spacing=10 * DAY).enqueue_many([{"good": False}, {"good": True}, {"good": True}])
    h.advance(27 * DAY - MINUTE)
    assert list(batch.results()) == [None, None]
    h.advance(23 * DAY)
    assert states(jobs) == ["failed"] and (batch.counts().succeeded, batch.counts().failed) == (2, 1)
    h.advance(HOUR)
    with pytest.raises(NotFound):
        batch.counts()


def test_a_retried_job_is_not_purged_by_its_first_ending(jobs, check, h):
    handle = check.enqueue(False)
    batch = check.enqueue_many([{"good": False}])
    h.advance(29 * DAY)
    jobs.pause(job=check)
    assert jobs.find(state="failed").retry() == 2
    h.drain()
    h.outage(40 * DAY)
    h.advance(HOUR)
    assert (state(handle), batch.counts().queued) == ("queued", 1)


def test_nothing_is_left_once_everything_has_passed_its_retention(jobs, check, h):
    def kinds():
        return {(row["partition"].rstrip("01234567"), row["key"]) for row in rows(h)}

    h.advance(HOUR)
    before = kinds()
    limited = jobs.job(name="limited", max_running=1)(lambda batch_id="": None)
    for n in range(40):
        first = check.using(key=f"k{n}").enqueue(n % 2 == 0)
        limited.using(after=first).enqueue()
    check.enqueue_many(({"good": n % 9 > 0} for n in range(1500)), then=limited)
    check.enqueue_many([check.using(key=f"b{n}").call(True) for n in range(200)])
    jobs.producer(check, name="producer")(lambda: [{"good": True}]).enqueue()
    h.advance(31 * DAY)
    h.advance(2 * HOUR)
    assert {key for _, key in kinds() - before if not key.startswith("schedule|version")} <= {"t|"}


@pytest.mark.parametrize("shape", ["lone", "delayed", "batch"])
def test_a_longer_retention_applies_to_history_already_there(shape):
    short, long = App("test", retention=HOUR), App("test", retention=DAY)
    job = short.job(name="job")(lambda: None)
    with harness(short, start=START) as h:
        _ = job.enqueue_many([{}]) if shape == "batch" else job.using(delay=200 * (shape == "delayed")).enqueue()
        h.advance(10 * MINUTE)
    join(h, long)
    for hours, kept in [(2, 1), (21, 1), (2, 0)]:
        h.outage(hours * HOUR)
        tick(long)
        assert long.find().count() == kept
