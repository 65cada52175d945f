"""cancel, after= and pause."""

import asyncio
import threading

import pytest

from drumbeat import App, JobCancelled, Permanent, Snooze, current_job
from tests.engine.support import DAY, HOUR, PATIENCE, Hold, elapsed, eventually, join, meanwhile, messages, state, work


@pytest.mark.parametrize("wait", ["queued", "soon", "tomorrow", "paused"])
def test_cancel_stops_a_waiting_job_for_certain(jobs, double, h, wait):
    handle = double.using(delay={"soon": 5, "tomorrow": DAY}.get(wait)).enqueue(1)
    if wait == "paused":
        jobs.pause(job="double")
        h.drain()
    assert [handle.cancel(), handle.cancel()] == [True, False]
    jobs.resume(job="double")
    h.advance(2 * DAY)
    assert not double.runs
    with pytest.raises(JobCancelled):
        handle.result(0)
    assert handle.retry()
    h.drain()
    assert not handle.cancel() and handle.result(0) == 2


def test_cancel_cancels_a_running_async_job(jobs, h):
    started, unwound = threading.Event(), threading.Event()

    @jobs.job
    async def hang():
        try:
            started.set()
            await asyncio.sleep(60)
        finally:
            unwound.set()

    handle = hang.enqueue()
    with meanwhile(h.drain):
        assert started.wait(PATIENCE) and handle.cancel()
    assert unwound.is_set() and state(handle) == "cancelled"


def test_cancel_from_another_process_sets_stop_requested(jobs, h):
    started = threading.Event()

    @jobs.job
    def loop():
        started.set()
        eventually(lambda: current_job().stop_requested)

    handle = loop.enqueue()
    with meanwhile(h.drain):
        assert started.wait(PATIENCE) and join(h, App("test")).handle(handle.id).cancel()
        h.outage(3)
    assert (state(handle), handle.info().errors) == ("cancelled", [])


def test_cancelling_a_running_job_spares_its_neighbours(jobs, h):
    @jobs.job
    def step(n: int) -> int:
        if n == 1:
            jobs.handle(current_job().id).cancel()
            eventually(lambda: current_job().stop_requested)
        return n

    batch = step.enqueue_many({"n": n} for n in range(4))
    h.drain()
    assert (list(batch.results()), batch.counts().cancelled) == ([0, 2, 3], 1)


def test_after_starts_a_job_when_the_other_succeeds(jobs, h):
    ran = []
    note = jobs.job(name="note")(lambda n: ran.append((n, elapsed(h))))
    first = note.using(delay=10 * DAY).enqueue(1)
    second = note.using(after=first).enqueue(2)
    note.using(after=second).enqueue(3)
    note.using(after=second, delay=30 * DAY).enqueue(4)  # By then the awaited job's history is gone.
    h.advance(DAY)
    assert first.id in second.info().waiting_for and not messages(h)
    h.advance(9 * DAY + 5)
    note.using(after=first).enqueue(5)
    h.advance(30 * DAY)
    assert ran == [(1, 10 * DAY), (2, 10 * DAY), (3, 10 * DAY), (5, 10 * DAY + 5), (4, 30 * DAY)]


@pytest.mark.parametrize("fate", ["failed", "cancelled"])
def test_after_cancels_the_whole_chain_if_the_other_does_not_succeed(jobs, double, h, fate):
    @jobs.job
    def doomed():
        raise Permanent

    chain = [doomed.using(delay=HOUR).enqueue()]
    for n in range(250):
        chain.append(double.using(after=chain[-1]).enqueue(n))
    h.drain()
    if fate == "cancelled":
        chain[0].cancel()
    h.advance(HOUR)
    assert {state(handle) for handle in chain[1:]} == {"cancelled"} and not double.runs
    with pytest.raises(JobCancelled, match=f"{chain[0].id}.*{fate}"):
        chain[1].result(0)


def test_after_may_name_one_job_of_a_batch(jobs, double, h):
    batch = double.using(spacing=HOUR).enqueue_many({"n": n} for n in range(4))
    double.using(after=list(jobs.find(batch=batch))[2]).enqueue(99)
    h.advance(DAY)
    assert double.runs == [0, 1, 2, 99, 3]


@pytest.mark.parametrize("scope", [{"queue": "mail"}, {"job": "send"}, {"tenant": "acme"}], ids=str)
def test_a_pause_holds_its_own_jobs_until_resumed(jobs, double, h, scope):
    sent = []
    send = jobs.job(name="send", queue="mail")(lambda n: sent.append(n)).using(tenant="acme")
    handle = send.enqueue(-1)
    jobs.pause(**scope)
    send.enqueue_many({"n": n} for n in range(1500))
    double.enqueue(1)
    h.drain()
    h.outage(9 * DAY)
    h.advance(HOUR)
    assert (sent, double.runs, messages(h), jobs.paused()) == ([], [1], [], list(scope.items()))
    assert handle.info().attempts == 0 and next(iter(scope.values())) in handle.info().waiting_for
    jobs.resume(**scope)
    h.drain()
    assert sorted(sent) == list(range(-1, 1500))


def test_a_job_under_two_pauses_needs_both_lifted(jobs, double, h):
    jobs.pause(queue="default")
    jobs.pause(tenant="a")
    for n in range(230):
        double.using(tenant="a").enqueue(n)
    h.drain()
    jobs.resume(queue="default")
    h.advance(HOUR)
    assert not double.runs
    jobs.resume(tenant="a")
    h.drain()
    assert len(double.runs) == 230


def test_a_pause_or_resume_by_another_process_takes_hold_within_five_seconds(jobs, double, h):
    operator = join(h, App("test"))
    operator.pause(queue="default")
    h.outage(5)
    double.enqueue(1)
    work(jobs)
    assert not double.runs
    operator.resume(queue="default")
    h.advance(5)
    assert double.runs == [1]


def test_a_running_job_finishes_under_a_pause(jobs, h):
    hold = Hold()
    handle = jobs.job(name="held")(lambda: hold()).enqueue()
    with hold.during(h.drain):
        jobs.pause(job="held")
    assert state(handle) == "succeeded"


def test_a_pause_takes_hold_within_five_seconds_in_the_middle_of_a_batch(jobs, h):
    operator, starts = join(h, App("test")), []

    @jobs.job
    def second():
        if not starts:
            operator.pause(queue="default")
        starts.append(elapsed(h))
        h.outage(1)

    second.enqueue_many([{}] * 100)
    h.drain()
    assert starts[-1] <= 5


def test_a_job_cancelled_for_its_awaited_job_waits_again_when_both_are_retried(double, h):
    first = double.using(delay=HOUR).enqueue(1)
    second = double.using(after=first).enqueue(2)
    first.cancel()
    h.drain()
    assert first.retry() and second.retry()
    h.drain()
    assert double.runs == [1, 2]


def test_a_job_cancelled_while_it_runs_is_not_retried_or_snoozed(jobs, h):
    operator, ran = join(h, App("test")), []

    @jobs.job
    def job(snooze: bool):
        ran.append(operator.handle(current_job().id).cancel())
        raise Snooze(1) if snooze else ValueError

    handles = [job.enqueue(True), job.enqueue(False)]
    h.advance(HOUR)
    assert (ran, [state(handle) for handle in handles]) == ([True] * 2, ["cancelled"] * 2)
