"""Lost workers, and messages that are lost, repeated or foreign."""

from random import Random

import pytest

from drumbeat import App, Counts, Retry, WorkerLost, current_job
from drumbeat.engine import foreign
from drumbeat.storage.memory import Faults
from tests.engine.support import (
    DAY,
    HOUR,
    MINUTE,
    Hold,
    deliver,
    eventually,
    join,
    run,
    state,
    take_messages,
    tick,
    work,
)  # fmt: skip


def test_case_repeated_delivery(jobs, h):
    hold, runs = Hold(), []

    @jobs.job
    def once() -> int:
        runs.append(1)
        hold()
        return len(runs)

    handle = once.using(delay=10).enqueue()
    early = h.storage.dump()["queues"].popitem()[1][0]["text"].encode()
    message = next(lane for lane in jobs.host.lanes if lane.priority == "normal"), early
    deliver(jobs, message)
    assert not runs
    with hold.during(h.advance, 10):
        deliver(jobs, message)
    deliver(jobs, message)
    h.advance(HOUR)
    assert (runs, handle.result(0), handle.info().attempts) == ([1], 1, 1)


def test_a_repeated_message_does_not_cut_a_backoff_short(jobs, h):
    handle = jobs.job(name="fail")(lambda: 1 / 0).enqueue()
    (message,) = take_messages(jobs)
    for _ in range(3):
        deliver(jobs, message)
    assert handle.info().attempts == 1


def test_case_foreign_message(double, h):
    run(h.engine.queue("default", "normal").send("not a job"))
    double.enqueue(1)
    h.drain()
    assert double.runs == [1]
    assert [kept.body for kept in run(foreign.newest(h.engine, 9))] == [b"not a job"]


@pytest.mark.parametrize("fate", ["lost", "poisoned"])
def test_a_job_outlives_its_message(jobs, double, h, fate):
    double.enqueue(1)
    double.enqueue_many([{"n": 2}])
    for lane, body in take_messages(jobs):
        if fate == "poisoned":
            run(h.engine.queue(lane.queue, lane.priority, "-poison").send(body.decode()))
    h.advance(2 * MINUTE)
    assert sorted(double.runs) == [1, 2] and not h.storage.dump()["queues"]


def test_a_message_lost_before_a_long_outage_is_sent_again(jobs, double, h):
    double.enqueue(1)
    take_messages(jobs)
    h.outage(40 * DAY)
    h.advance(2 * MINUTE)
    assert double.runs == [1]


def test_case_stuck_running(jobs, h):
    hold, stopped = Hold(), []

    def declare(app, body):
        return app.job(name="price", unique=True)(body)

    def frozen():
        hold()
        stopped.append(current_job().stop_requested)
        return "late"

    price, old = declare(jobs, lambda: "fresh"), join(h, App("test"))
    declare(old, frozen)
    old.engine.monotonic = lambda: 0.0  # Frozen, so it renews nothing and does not know that time has passed.
    handle = price.enqueue()
    with hold.during(work, old):
        h.advance(2 * MINUTE)
        assert handle.result(0) == "fresh"
    assert stopped and (handle.result(0), price.latest().value, handle.info().attempts) == ("fresh", "fresh", 1)


def test_a_lost_worker_spends_no_attempt_and_leaves_a_trace(double, h):
    handle = double.enqueue(1)
    h.drain(crash=True)
    info = handle.info()
    assert (double.runs, info.attempts, [error.type for error in info.errors]) == ([1, 1], 1, ["WorkerLost"])


def test_a_job_with_one_attempt_is_never_started_twice(double, h):
    batch = double.using(retry=Retry(attempts=1)).enqueue_many({"n": n} for n in range(3))
    h.drain(crash=True)
    h.advance(HOUR)
    assert sorted(double.runs) == [0, 1, 2] and batch.counts().failed == 3
    with pytest.raises(WorkerLost):
        next(batch.failures()).result()


def test_case_killed_worker_every_time(jobs, double, h):
    batch = double.enqueue_many({"n": n} for n in range(200))
    killer = list(jobs.find(batch=batch))[77]
    h.engine.tuning.after_run = lambda job, error: str(job) == killer.id
    h.advance(HOUR)
    assert batch.wait(0) == Counts(succeeded=199, failed=1, total=200)
    with pytest.raises(WorkerLost, match="lost"):
        killer.result()


def test_a_long_job_keeps_its_lease(jobs, h):
    hold, runs = Hold(), []
    handle = jobs.job(name="long")(lambda: (runs.append(1), hold())[1]).enqueue()
    with hold.during(work, jobs):
        for _ in range(3):
            renewals = h.requests["table.merge"]
            h.outage(40)
            eventually(lambda renewals=renewals: h.requests["table.merge"] > renewals)
            tick(jobs)
    h.drain()
    assert (runs, state(handle), handle.info().errors) == ([1], "succeeded", [])


def test_an_orderly_stop_repeats_nothing(jobs, h):
    ran, leaving = [], join(h, App("test"))
    leaving.job(name="note")(lambda n: (ran.append(n), n == 9 and leaving.host.stop())[0])
    batch = jobs.job(name="note")(lambda n: ran.append(n)).enqueue_many({"n": n} for n in range(50))
    deliver(leaving, *take_messages(jobs))
    assert batch.counts() == Counts(succeeded=10, queued=40, total=50)
    h.drain()
    assert sorted(ran) == list(range(50))


@pytest.mark.parametrize("seed", range(4))
def test_each_job_runs_once_on_hostile_storage(jobs, double, h, seed):
    closed = []
    close = jobs.job(name="close")(lambda batch_id: closed.append(batch_id))
    room = jobs.job(name="room", unique=True, max_running=2)(lambda n: double.runs.append(n))
    h.storage.faults = Faults(Random(seed), 0.1, 0.3, 0.03, 0.08, 0.3, 0.3, 0.2)
    created = [(room if n % 2 else double.using(key=str(n), delay=n)).enqueue(n).created for n in range(30)]
    batch = room.enqueue_many(({"n": n} for n in range(30, 130)), then=close)
    h.advance(HOUR)
    assert all(created) and sorted(double.runs) == list(range(130))
    assert (batch.wait(0), closed) == (Counts(succeeded=100, total=100), [batch.id])


def test_a_killed_worker_repeats_only_the_job_that_was_running(jobs, h):
    hold, ran = Hold(), []
    batch = jobs.job(name="step")(lambda n: (ran.append(n), n == 5 and hold())[0]).enqueue_many(
        {"n": n} for n in range(10)
    )
    with hold.during(deliver, jobs, *take_messages(jobs)):
        eventually(lambda: batch.counts() == Counts(succeeded=5, running=1, queued=4, total=10))
        at_the_kill = h.storage.dump()
    h.storage.load(at_the_kill)
    h.advance(2 * MINUTE)
    assert sorted(ran) == sorted([*range(10), 5]) and batch.counts().succeeded == 10


def test_a_worker_cut_off_past_its_lease_sees_stop_requested(jobs, h):
    seen = []

    @jobs.job
    def cut_off():
        if not seen:
            with h.storage_down():
                h.outage(2 * MINUTE)
                seen.append(current_job().stop_requested)

    handle = cut_off.enqueue()
    h.advance(5 * MINUTE)
    assert (seen, state(handle), handle.info().attempts) == ([True], "succeeded", 1)


def test_a_lost_workers_slot_and_follower_are_freed_by_the_tick(jobs, h):
    ran, doomed = [], join(h, App("test"), after_run=lambda job, error: True)
    doomed.job(name="room", unique=True, max_running=1)(lambda n: None)
    room = jobs.job(name="room", unique=True, max_running=1)(lambda n: ran.append(n))
    room.enqueue(1)
    work(doomed)
    room.enqueue(1)
    room.enqueue(2)
    h.advance(30)
    assert not ran
    h.advance(90)
    assert sorted(ran) == [1, 1, 2]
