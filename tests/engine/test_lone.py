"""Jobs that follow each other closely share a row and a message."""

import asyncio
from itertools import combinations
from random import Random

import pytest

from drumbeat import current_job
from drumbeat.engine import lone, messages
from drumbeat.engine.ids import home_shard
from drumbeat.storage.memory import Faults
from tests.engine.support import DAY, HOUR, MINUTE, PATIENCE, Hold, Killed, meanwhile, run, tick, together, work


@pytest.fixture
def double(jobs, h):
    h.engine.tuning.clock_runs = True  # As in production, though no time passes between these calls.
    return jobs.job(name="double")(lambda n: 2 * n)


def test_a_caller_in_a_loop_costs_a_request_a_job(jobs, h, double):
    handles = [double.enqueue(n) for n in range(50)]
    assert (h.requests["queue.send"], h.requests.total()) == (1, 51)
    work(jobs)
    assert [handle.result(0) for handle in handles] == [2 * n for n in range(50)]
    assert list(jobs.find(limit=3)) == handles[:-4:-1]


def test_a_later_call_or_one_after_the_claim_gets_a_row_of_its_own(jobs, h, double):
    first = double.enqueue(1)
    work(jobs)
    second = double.enqueue(2)
    h.outage(1)
    third = double.enqueue(3)
    assert h.requests["queue.send"] == 3
    work(jobs)
    assert [handle.result(0) for handle in (first, second, third)] == [2, 4, 6]


def test_lost_replies_add_no_job_twice(jobs, h, double):
    h.storage.faults = Faults(Random(1), lost_replies=0.2)
    handles = [double.enqueue(n) for n in range(100)]
    h.storage.faults = Faults()
    work(jobs)
    assert sorted(info.args["n"] for info in jobs.find().infos()) == list(range(100))
    assert [handle.result(0) for handle in handles] == [2 * n for n in range(100)]


def test_the_tick_repairs_the_oldest_of_many_unlisted_rows_first(jobs, h, double, monkeypatch):
    monkeypatch.setattr("drumbeat.engine.sweep.MAX_PAGE", 3)
    monkeypatch.setattr("drumbeat.engine.tick._STEP_BUDGET", 0)
    handles = []
    for n in range(160):
        handles.append(double.enqueue(n))
        h.outage(2)
    h.storage.load(h.storage.dump() | {"queues": {}})
    tick(jobs)
    work(jobs)
    states = [handle.info().state for handle in handles]
    assert states[0] == "succeeded" and set(states[80:]) == {"queued"}


def write_held_back(h, action):
    """The first write of `action`, whose process dies before it lands."""
    write, held = h.engine.table.write, []

    async def dying(*request):
        held.append(request)
        raise Killed

    h.engine.table.write = dying
    with pytest.raises(Killed):
        action()
    h.engine.table.write = write
    return held[0]


@pytest.mark.parametrize("unique", [True, False])
def test_a_key_is_not_stuck_on_a_write_that_lands_late_from_a_process_that_then_dies(jobs, h, unique):
    job = jobs.job(name="job", unique=unique)(lambda: 1).using(key=None if unique else "order-1")
    late = write_held_back(h, job.enqueue)
    h.advance(10 * MINUTE)
    run(h.engine.table.write(*late))
    handle = job.enqueue()
    h.advance(2 * MINUTE)
    assert (handle.created, handle.result(0)) == (False, 1)


def test_a_job_that_lands_late_and_runs_at_once_is_still_purged(jobs, h, monkeypatch):
    job, landing, write, send = jobs.job(name="job")(lambda: 1), Hold(), h.engine.table.write, messages.send

    async def stalled(*request):
        h.engine.table.write = write
        await asyncio.to_thread(landing)
        return await write(*request)

    async def run_at_once(*message):
        await send(*message)
        await asyncio.get_running_loop().run_in_executor(None, work, jobs)

    h.engine.table.write = stalled
    with meanwhile(job.enqueue):
        assert landing.reached.wait(PATIENCE)
        h.advance(10 * MINUTE)
        monkeypatch.setattr(messages, "send", run_at_once)
        landing.released.set()
    monkeypatch.undo()
    assert jobs.find(state="succeeded").count() == 1
    h.advance(9 * DAY)
    assert jobs.find().count() == 0


@pytest.mark.parametrize("unique", [True, False])
def test_keyed_calls_in_a_loop_share_a_row_and_a_message_in_each_shard(jobs, h, unique):
    h.engine.tuning.clock_runs = True
    job = jobs.job(name="job", unique=unique)(lambda n: 2 * n)

    def enqueue(n):
        return job.using(key=None if unique else f"order-{n}").enqueue(n)

    handles = [enqueue(n) for n in range(100)]
    assert h.requests["queue.send"] == 8 and h.requests.total() <= (208 if unique else 110)
    again = [enqueue(n) for n in range(100)]
    assert again == handles and not any(handle.created for handle in again)
    work(jobs)
    assert [handle.result(0) for handle in handles] == [2 * n for n in range(100)] and jobs.find().count() == 100


def test_lost_replies_add_no_keyed_job_twice(jobs, h):
    h.engine.tuning.clock_runs = True
    job = jobs.job(name="job")(lambda n: 2 * n)
    h.storage.faults = Faults(Random(1), lost_replies=0.2)
    handles = [job.using(key=str(n)).enqueue(n) for n in range(100)]
    h.storage.faults = Faults()
    work(jobs)
    assert all(handle.created for handle in handles) and jobs.find().count() == 100
    assert [handle.result(0) for handle in handles] == [2 * n for n in range(100)]


def test_a_call_that_loses_a_race_is_not_put_in_the_row_of_a_later_one(jobs, h):
    h.engine.tuning.clock_runs = True
    job = jobs.job(name="job", unique=True)(lambda n: n)
    requests = [job._template(current_job()).request(job.call(n).encoded) for n in range(9)]
    first, second = next(pair for pair in combinations(requests, 2) if len({home_shard(r.key_row) for r in pair}) == 1)
    cancel = write_held_back(h, job.using(delay=HOUR).enqueue(requests.index(first)).cancel)
    write = h.engine.table.write

    async def after_a_cancel(*request):
        h.engine.table.write = write
        await write(*cancel)
        return await write(*request)

    h.engine.parts.pop("jobs whose keys were new")
    h.engine.table.write = after_a_cancel  # So the first call cannot be merged, as it was about to be.
    stored = together(lone.enqueue(h.engine, first), lone.enqueue(h.engine, second))
    assert [jobs.handle(str(one.job)).info().state for one in stored] == ["queued", "queued"]
