"""unique=True, latest() and idempotency keys."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from drumbeat import App, ConfigurationError, Conflict, Permanent, Retry, current_job
from tests.engine.support import DAY, HOUR, START, Hold, join, state, take_messages, together


@pytest.fixture
def room(jobs):
    @jobs.job(unique=True, retry=Retry(attempts=2))
    def room(room_id: int, floor: int = 1) -> int:
        room.runs.append(room_id)
        room.body()
        return len(room.runs)

    room.runs, room.body = [], lambda: None
    return room


def fail():
    raise ValueError


def test_case_what_unique_means(room, h):
    forms = [lambda: room.enqueue(7), lambda: room.enqueue(floor=1, room_id=7), lambda: room.enqueue(7, floor=1)]
    with ThreadPoolExecutor(20) as pool:
        first = list(pool.map(lambda n: forms[n % 3](), range(20)))
    assert len({handle.id for handle in first}) == sum(handle.created for handle in first) == 1
    room.body = hold = Hold()
    with hold.during(h.drain):
        second = [forms[n % 3]() for n in range(5)]
        assert [handle.created for handle in second] == [True] + [False] * 4
        h.drain()
        assert room.runs == [7]
    assert (first[0].result(0), second[0].result(0)) == (1, 2)
    assert room.enqueue(7).created


def test_equal_dicts_and_sets_merge_whatever_their_order(jobs, h):
    @jobs.job(unique=True)
    def index(filters: dict[str, int], tags: set[int]): ...

    assert index.enqueue({"a": 1, "b": 2}, {0, 8}) == index.enqueue({"b": 2, "a": 1}, {8, 0})


def test_a_duplicate_gives_the_earlier_time_and_the_higher_priority(room, h):
    handle = room.using(delay=DAY, priority="low").enqueue(1)
    room.using(delay=HOUR, priority="low").enqueue(1)
    room.using(delay=2 * DAY, priority="high").enqueue(1)
    assert (handle.info().due, handle.info().priority) == (START + timedelta(hours=1), "high")
    h.advance(HOUR - 1)
    assert not room.runs
    h.advance(3 * DAY)
    assert room.runs == [1]


def test_a_duplicate_hastens_one_job_of_a_batch_and_no_other(room, h):
    room.using(delay=DAY).enqueue_many({"room_id": n} for n in range(50))
    assert not room.enqueue(17).created
    h.drain()
    assert room.runs == [17]


def test_a_request_during_a_backoff_waits_for_that_run_to_end(room, h):
    room.body = fail
    first = room.enqueue(1)
    h.drain()
    room.body = lambda: None
    second = room.enqueue(1)
    h.drain()
    assert second.created and len(room.runs) == 1
    h.advance(HOUR)
    assert (first.result(0), second.result(0)) == (2, 3)


def test_a_unique_job_may_enqueue_itself(room, h):
    room.body = lambda: len(room.runs) < 3 and room.enqueue(1)
    room.enqueue(1)
    h.drain()
    assert room.runs == [1, 1, 1]


def test_a_plain_request_is_not_dropped_with_a_twin_whose_awaited_job_fails(room, double, h):
    awaited = double.using(delay=DAY).enqueue(1)
    room.using(after=awaited).enqueue(1)
    try:
        room.enqueue(1)
    except Conflict:
        return
    awaited.cancel()
    h.advance(HOUR)
    assert room.runs == [1]


def test_a_manual_retry_never_makes_a_second_waiting_twin(room, h):
    old = room.enqueue(1)
    old.cancel()
    room.enqueue(1)
    old.retry()
    h.drain()
    assert room.runs == [1]


def test_uniqueness_and_keys_are_per_job_name_and_tenant(jobs, room, double, h):
    @jobs.job(unique=True)
    def other_room(room_id: int, floor: int = 1): ...

    @jobs.job
    def other(n: int): ...

    senders = [room, other_room, double.using(key="k"), other.using(key="k")]
    senders = [sender.using(tenant=tenant) for sender in senders for tenant in (None, "a", "b", "None")]
    assert all(sender.enqueue(1).created for sender in senders)
    assert not any(sender.enqueue(1).created for sender in senders)


def test_latest_is_the_last_success_for_these_arguments(room, double, h):
    assert room.latest(room_id=7) is None
    for _ in range(2):
        room.enqueue(7)
        h.advance(HOUR)
    room.body = fail
    room.enqueue(7)
    h.advance(40 * DAY)
    row = room.latest(7, floor=1)
    assert (row.value, row.updated_at) == (2, START + timedelta(hours=1))
    assert room.latest(8) is room.using(tenant="a").latest(7) is None
    with pytest.raises(ConfigurationError, match="unique=True"):
        double.latest(1)


@pytest.mark.parametrize("fate", ["killed", "out of attempts", "cancelled", "purged", "never sent"])
@pytest.mark.parametrize("kind", ["unique", "key"])
def test_case_stuck_key(jobs, h, kind, fate):
    succeeded = []

    @jobs.job(unique=kind == "unique")
    def job():
        if fate == "out of attempts" and current_job().id == holder.id and h.now < START + timedelta(minutes=30):
            raise Permanent
        succeeded.append(h.now)

    sender = job.using(key="k") if kind == "key" else job
    holder = sender.enqueue()
    if fate == "cancelled":
        holder.cancel()
    if fate == "never sent":
        assert take_messages(jobs)
    h.drain(crash=fate == "killed")
    h.advance(8 * DAY if fate == "purged" else HOUR)
    assert bool(succeeded) == (fate in ("killed", "purged", "never sent"))
    again = sender.enqueue()
    # An idempotency key names its one job for as long as that is kept, and retry() is the way on.
    assert again.created == (kind == "unique" or fate == "purged")
    again.retry()
    h.drain()
    assert state(again) == "succeeded"


def test_case_repeated_request(double, h):
    first = double.using(key="order-42").enqueue(1)
    h.advance(6 * DAY)
    again = double.using(key="order-42").enqueue(n=1)
    h.drain()
    assert (again.id, again.created, again.result(0), double.runs) == (first.id, False, 2, [1])
    with pytest.raises(Conflict, match="order-42"):
        double.using(key="order-42").enqueue(2)


def test_case_key_characters(jobs, double, h):
    keys = ["a/b", "a_b", "x#1", "O'Brien", "🥁", "A/B", "a|b", "a\\b?\t\0", " ", "k" * 1000]
    handles = [double.using(key=key, tenant=key, correlation_id=key).enqueue(1) for key in keys]
    h.drain()
    assert [handle.info().key for handle in handles] == keys and len(double.runs) == len(keys)
    assert [list(jobs.find(tenant=key, correlation_id=key)) for key in keys] == [[handle] for handle in handles]


def test_an_idempotency_key_outlives_a_rename(jobs, h):
    before = join(h, App("test")).job(name="before")(lambda: None)
    after = jobs.job(name="after", aliases=["before"])(lambda: None)
    assert before.using(key="k").enqueue() == after.using(key="k").enqueue()


def test_many_processes_enqueueing_one_key_make_one_job(jobs, h):
    apps = [join(h, App("test")) for _ in range(8)]
    for options, key in [({"unique": True}, None), ({}, "k")]:
        senders = [app.job(name=f"job{key}", **options)(lambda: None).using(key=key) for app in apps]
        handles = together(*(sender.enqueue.aio() for sender in senders))
        assert len(set(handles)) == sum(handle.created for handle in handles) == 1
