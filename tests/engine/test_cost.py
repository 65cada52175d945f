"""Storage requests are the bill. These count them, and the rows that queries pass over."""

import asyncio

import pytest

from drumbeat import App, Window
from drumbeat.testing import harness
from tests.engine.support import DAY, HOUR, MINUTE, START, cost, elapsed, work


def test_a_lone_job_costs_five_plain_requests_and_a_receive(double, h):
    h.engine.monotonic = lambda: 0.0  # Or a slow machine would read the pauses again.
    requests, rows_read = cost(h, lambda: [(double.enqueue(n), h.drain()) for n in range(10)])
    assert requests.pop("queue.receive") == 10
    assert requests.total() == 50 and "table.transact" not in requests and rows_read == 0


def test_a_batch_costs_far_less_than_a_request_a_job(double, h):
    requests, _ = cost(h, lambda: (double.enqueue_many({"n": n} for n in range(10_000)), h.drain()))
    assert len(double.runs) == 10_000 and requests.total() < 300


async def test_enqueues_made_at_once_share_writes(double, h):
    handles = await asyncio.gather(*(double.enqueue.aio(n) for n in range(500)))
    assert h.requests.total() < 250
    await h.drain.aio()
    assert [await handle.result.aio(0) for handle in handles] == list(range(0, 1000, 2))


def test_reading_a_job_or_a_latest_result_is_one_request(jobs, h):
    room = jobs.job(name="room", unique=True)(lambda: 1)
    handle = room.enqueue()
    h.drain()
    for read in (room.latest, handle.result, jobs.handle(handle.id).info):
        assert cost(h, read) == ({"table.get": 1}, 0)


def test_counting_a_batch_does_not_read_its_jobs(double, h):
    batch = double.using(delay=DAY).enqueue_many({"n": n} for n in range(30_000))
    h.advance(MINUTE)
    requests, rows_read = cost(h, batch.counts)
    assert requests.total() <= 25 and rows_read == 0


def ticks_of_an_hour(h):
    h.advance(HOUR - elapsed(h) % HOUR)
    return cost(h, lambda: [(h.outage(MINUTE), h.tick()) for _ in range(60)])


def test_case_idle_bill(jobs, double, h):
    with harness(App("empty"), start=START) as empty:
        requests_with_none, rows_with_none = ticks_of_an_hour(empty)
    for n in range(50):
        jobs.schedules.put(f"yearly-{n}", double.call(n), cron="0 0 1 1 *")
    double.using(delay=90 * DAY).enqueue_many({"n": n} for n in range(9_700))
    double.enqueue_many({"n": n} for n in range(99_700))
    for n in range(300):
        double.using(delay=90 * DAY + n).enqueue(n)
        double.enqueue(n)
    requests, rows_read = ticks_of_an_hour(h)
    assert len(double.runs) == 100_000
    assert requests == requests_with_none and requests.total() <= 60 * 30
    assert rows_read <= rows_with_none + 60 * 50  # A row for each schedule.


@pytest.mark.parametrize("gate", ["pause", "window", "after", "backlog"])
def test_a_tick_costs_the_same_however_many_wait(gate):
    def ticks_with(waiting):
        jobs = App("test", windows={"daily": Window(1, per=DAY)})
        job = jobs.job(name="job", window="daily" if gate == "window" else None)(lambda: None)
        with harness(jobs, start=START) as h:
            if gate == "pause":
                jobs.pause(job=job)
            sender = job.using(after=job.using(delay=DAY).enqueue() if gate == "after" else None)
            sender.enqueue_many(job.using(expires=DAY * 30 + n).call() for n in range(waiting))  # A span each.
            if gate != "backlog":
                h.drain()

            def ticks():
                return [(h.outage(MINUTE), h.tick()) for _ in range(5)]

            ticks()
            return cost(h, ticks)

    (few, few_rows), (many, many_rows) = ticks_with(150), ticks_with(600)  # Both more than a page.
    assert many.total() <= 1.1 * few.total() and many_rows <= 1.1 * few_rows


@pytest.mark.parametrize(("shape", "few", "many"), [("batch", 100, 100_000), ("lone", 100, 1000)])
def test_a_start_costs_the_same_however_many_wait_at_the_window(shape, few, many):
    def windows_with(waiting):
        jobs, ran = App("test", rate=Window(10, per=5)), []
        job = jobs.job(name="job")(lambda: ran.append(1))
        with harness(jobs, start=START) as h:
            _ = job.enqueue_many([{}] * waiting) if shape == "batch" else [job.enqueue() for _ in range(waiting)]
            h.drain()
            spent = cost(h, lambda: [(h.outage(5), work(jobs)) for _ in range(5)])
        assert len(ran) == 60
        return spent

    (few, _), (many, rows_read) = windows_with(few), windows_with(many)
    assert many.total() <= 1.25 * few.total() and rows_read <= 50 * 12


async def test_the_handles_of_one_span_share_reads(double, h):
    handles = await asyncio.gather(*(double.enqueue.aio(n) for n in range(100)))
    before = h.requests.total()
    assert {info.state for info in await asyncio.gather(*(handle.info.aio() for handle in handles))} == {"queued"}
    sharing = h.requests.total() - before
    await h.drain.aio()
    before = h.requests.total()
    assert [await handle.result.aio(0) for handle in handles] == list(range(0, 200, 2))
    assert sharing < 100 and h.requests.total() - before <= h.requests["queue.send"]
