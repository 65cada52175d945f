"""Rate windows and max_running, on one worker and across many."""

import asyncio
from collections import Counter

import pytest

from drumbeat import App, ConfigurationError, MaxRunning, Permanent, Retry, Snooze, Window, current_job
from drumbeat.testing import harness
from tests.engine.support import (
    DAY,
    HOUR,
    MINUTE,
    START,
    Hold,
    deliver,
    elapsed,
    join,
    messages,
    state,
    take_messages,
    tick,
    work,
)


def limited(starts, window=None, rate=None, body=lambda: None, **options):
    """An app whose job adds (time, tenant, account) to `starts`."""
    jobs = App("test", rate=rate, windows=window and {"smtp": window})

    @jobs.job(window=window and "smtp", **options)
    def send(account: str = "main"):
        starts.append((jobs.engine.now() - START.timestamp(), current_job().tenant, account))
        body()

    return jobs, send


def per_window(starts, per=MINUTE):
    counts = Counter(int(time // per) for time, _, _ in starts)
    return [counts[window] for window in range(max(counts) + 1)]


@pytest.mark.parametrize("kind", ["window", "rate"])
@pytest.mark.parametrize("shape", ["lone", "batch", "once"])
def test_windows_tumble_on_the_epoch_and_are_used_in_full(kind, shape):
    starts = []
    jobs, send = limited(starts, **{kind: Window(20, per=60)}, retry=Retry(1 if shape == "once" else 5))
    with harness(jobs, start=START) as h:
        h.outage(50)
        _ = [send.enqueue() for _ in range(70)] if shape == "lone" else send.enqueue_many([{}] * 70)
        h.drain()
        assert len(messages(h)) == 1
        assert all(kind in info.waiting_for for info in jobs.find(state="queued").infos())
        h.advance(HOUR)
        assert {info.attempts for info in jobs.find().infos()} == {1}
    assert Counter(time for time, _, _ in starts) == {50: 20, 60: 20, 120: 20, 180: 10}


@pytest.mark.parametrize("per", [1, 1.5, 7, DAY, 10 * DAY])
def test_a_window_of_any_length(per):
    starts = []
    jobs, send = limited(starts, Window(2, per=per))
    with harness(jobs, start=START) as h:
        for _ in range(8):
            send.enqueue()
        h.advance(4 * per)
    assert list(Counter((START.timestamp() + time) // per for time, _, _ in starts).values()) == [2] * 4


def test_permits_from_a_worker_whose_clock_is_ahead_wait_for_their_window():
    starts = []
    (jobs, send), (ahead, _) = (limited(starts, Window(5, per=60), retry=Retry(1)) for _ in range(2))
    with harness(jobs, start=START) as h:
        send.enqueue_many([{}] * 5)
        h.drain()
        h.outage(59.7)
        send.enqueue_many([{}] * 5)
        (message,) = take_messages(jobs)
        deliver(join(h, ahead, skew=0.5), message)
        h.advance(HOUR)
    assert per_window(starts)[0] == 5 and len(starts) == 10


def test_retries_count_as_starts():
    starts = []
    jobs, send = limited(starts, Window(4, per=60), body=lambda: 1 / 0, retry=Retry(3, backoff=1))
    with harness(jobs, start=START) as h:
        send.enqueue_many([{}] * 3)
        h.advance(HOUR)
    assert per_window(starts) == [4, 4, 1]


def test_several_windows_all_hold_and_jobs_share_them():
    jobs, starts = App("test", windows={"fast": Window(2, per=1), "slow": Window(5, per=60)}), []
    with harness(jobs, start=START) as h:
        for name in "ab":
            job = jobs.job(name=name, window=["fast", "slow"])(lambda: starts.append((elapsed(h), None, None)))
            job.enqueue_many([{}] * 6)
        h.advance(HOUR)
    assert per_window(starts) == [5, 5, 2] and max(per_window(starts, 1)) == 2


def test_jobs_held_by_their_own_window_do_not_use_up_the_global_rate():
    starts = []
    jobs, send = limited(starts, Window(1, per=60), rate=Window(10, per=60))
    free = jobs.job(name="free")(lambda: starts.append((elapsed(h), None, None)))
    with harness(jobs, start=START) as h:
        for _ in range(30):
            send.enqueue()
        free.enqueue_many([{}] * 40)
        h.advance(3 * MINUTE - 1)
        assert per_window(starts) == [10, 10, 10] and jobs.find(job=free, state="succeeded").count() >= 27


def test_waiters_start_by_priority_then_oldest_first():
    starts = []
    jobs, send = limited(starts, Window(1, per=60))
    with harness(jobs, start=START) as h:
        for account in "abcde":
            send.using(priority="high" if account == "e" else None).enqueue(account)
            h.advance(1)
        h.advance(HOUR)
    assert "".join(account for _, _, account in starts) == "aebcd"


def test_a_limit_may_be_a_function_of_an_argument():
    starts, plans = [], {"main": 3, "free": 1, "barred": 0}
    jobs, send = limited(starts, Window(plans.get, per=60, by="account"))
    with harness(jobs, start=START) as h:
        send.enqueue_many([{}, {"account": "main"}, {"account": "free"}, {"account": "barred"}] * 4)
        h.drain()
        assert Counter(account for _, _, account in starts) == {"main": 3, "free": 1}
        h.advance(10 * MINUTE)
        plans["barred"] = 9
        h.advance(3 * MINUTE)
    assert len(starts) == 16


def test_a_limit_function_that_raises_holds_up_only_its_own_jobs():
    starts = []
    jobs, send = limited(starts, Window({"main": 5}.__getitem__, per=60, by="account"))
    with harness(jobs, start=START) as h:
        batch = send.enqueue_many([{"account": "unknown"}, {}])
        h.drain()
        assert len(starts) == 1 and "KeyError" in next(iter(jobs.find(batch=batch))).info().waiting_for


def test_by_tenant_does_not_silently_pass_over_a_parameter_of_that_name():
    jobs, ran = App("test", windows={"crm": Window(1, per=60, by="tenant")}), []
    try:
        sync = jobs.job(name="sync", window="crm")(lambda tenant: ran.append(tenant))
    except ConfigurationError:
        return
    with harness(jobs, start=START) as h:
        sync.enqueue_many([{"tenant": "a"}, {"tenant": "b"}])
        h.drain()
    assert sorted(ran) == ["a", "b"]


def test_a_snooze_can_close_the_window_for_its_tenant_alone():
    def too_many_requests():
        if len(starts) == 1:
            raise Snooze(150, window=True)

    starts = []
    jobs, send = limited(starts, Window(100, per=60, by="tenant"), body=too_many_requests)
    with harness(jobs, start=START) as h:
        send.using(tenant="a").enqueue_many([{}] * 5)
        h.drain()
        for tenant in "ab":
            send.using(tenant=tenant).enqueue()
        h.advance(HOUR)
    assert Counter((time, tenant) for time, tenant, _ in starts) == {(0, "a"): 1, (0, "b"): 1, (150, "a"): 6}


def test_case_per_worker_limit():
    starts = []
    apps = [limited(starts, Window(20, per=60, by="tenant"))[0] for _ in range(9)]
    web = apps.pop()
    with harness(web, start=START) as h:
        for tenant in "A" * 200 + "B" * 5:
            web.jobs["send"].using(tenant=tenant).enqueue()
        for app in apps:
            join(h, app)
        for _ in range(10):
            work(*apps)
            h.outage(MINUTE)
            tick(*apps[:2])
    assert per_window([start for start in starts if start[1] == "A"]) == [20] * 10
    assert per_window([start for start in starts if start[1] == "B"]) == [5]


@pytest.mark.parametrize("shape", ["lone", "batch"])
def test_case_blocked_worker(shape):
    hold, starts = Hold(), []
    jobs, send = limited(starts, max_running=MaxRunning(1, by="account"), body=lambda: starts[-1][2] == "A" and hold())
    with harness(jobs, start=START) as h:
        _ = [send.enqueue("A") for _ in range(50)] if shape == "lone" else send.enqueue_many([{"account": "A"}] * 50)
        with hold.during(h.drain):
            other = send.enqueue("B")
            work(jobs)
            other.result(20)
            assert [account for _, _, account in starts] == ["A", "B"]
    assert len(starts) == 51


@pytest.mark.parametrize("shape", ["lone", "batch"])
def test_max_running_is_reached_and_never_passed_across_workers(shape):
    running, peaks = [], []

    def version():
        jobs = App("test")

        @jobs.job(max_running=3)
        async def slow():
            running.append(1)
            peaks.append(len(running))
            await asyncio.sleep(0.5 if len(peaks) == 1 and shape == "batch" else 0.03)
            running.pop()

        return jobs

    web = version()
    with harness(web, start=START) as h:
        slow = web.jobs["slow"]
        _ = [slow.enqueue() for _ in range(15)] if shape == "lone" else slow.enqueue_many([{}] * 15)
        work(*(join(h, version()) for _ in range(4)))
    assert len(peaks) == 15 and (max(peaks) == 3 if shape == "lone" else max(peaks) <= 3)


@pytest.mark.parametrize("error", [Permanent(), ValueError(), Snooze(HOUR), None], ids=repr)
def test_a_slot_is_freed_however_the_run_ends(error):
    def first_goes_wrong():
        if len(starts) == 1 and error:
            raise error

    starts = []
    jobs, send = limited(starts, max_running=1, body=first_goes_wrong)
    with harness(jobs, start=START) as h:
        handles = [send.enqueue() for _ in range(3)]
        h.drain(crash=error is None)
        assert [state(handle) for handle in handles[1:]] == ["succeeded"] * 2


def test_a_deploy_that_drops_a_limit_frees_its_waiters():
    starts = []
    old, send = limited(starts, Window(1, per=HOUR))
    with harness(old, start=START) as h:
        send.enqueue_many([{}] * 50)
        h.drain()
    new = join(h, limited(starts)[0])
    for _ in range(7):
        h.outage(10 * MINUTE)
        tick(new)
        work(new)
    assert len(starts) == 50


def test_slow_jobs_do_not_carry_their_permits_into_the_next_window():
    starts = []
    jobs, send = limited(starts, Window(5, per=2), body=lambda: len(starts) == 2 and h.outage(1))
    with harness(jobs, start=START) as h:
        h.outage(1)
        send.enqueue_many([{}] * 20)
        h.advance(MINUTE)
    assert len(starts) == 20 and max(per_window(starts, 2)) == 5


def test_a_cancelled_waiters_turn_goes_to_the_next():
    starts = []
    jobs, send = limited(starts, max_running=1, body=lambda: hold())
    with harness(jobs, start=START):
        hold = Hold()
        send.enqueue("first")
        with hold.during(work, jobs):
            second, third = send.using(priority="high").enqueue("second"), send.using(priority="low").enqueue("third")
            work(jobs)
            second.cancel()
        work(jobs)
        assert state(third) == "succeeded"


def test_a_paused_tenants_waiters_take_no_turns_from_the_others():
    starts = []
    jobs, send = limited(starts, Window(2, per=60))
    with harness(jobs, start=START) as h:
        for tenant in "aaaaaaaaaabbbb":
            send.using(tenant=tenant).enqueue()
            h.advance(1)
        jobs.pause(tenant="a")
        h.advance(2 * MINUTE)
    assert [tenant for _, tenant, _ in starts] == list("aabbbb")


def test_a_window_and_max_running_together_are_both_used_in_full():
    starts = []
    jobs, send = limited(starts, Window(10, per=60), max_running=1)
    with harness(jobs, start=START) as h:
        send.enqueue_many([{}] * 20)
        for _ in range(15):
            send.enqueue()
        h.advance(10 * MINUTE)
    assert per_window(starts) == [10, 10, 10, 5]


def test_hundreds_of_accounts_in_one_batch_each_get_their_own_window():
    starts = []
    jobs, send = limited(starts, Window(1, per=60, by="account"))
    with harness(jobs, start=START) as h:
        send.enqueue_many({"account": str(n % 300)} for n in range(600))
        h.advance(5 * MINUTE)
    assert per_window(starts) == [300, 300]
