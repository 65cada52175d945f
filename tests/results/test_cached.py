import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from random import Random

import pytest

from drumbeat import App, ConfigurationError, InvalidArgument, Read, Retry, current_job
from drumbeat.bridge import on_engine
from drumbeat.cached import read_counts
from drumbeat.cached.counts import Tally, tally_of
from drumbeat.engine.core import Engine
from drumbeat.storage.memory import Faults


@pytest.fixture
def runs():
    return []


@pytest.fixture
def quote(jobs, runs):
    @jobs.cached(ttl=120, fallback="unknown", max_age=3600, deadline=20)
    def quote(model: str, doors: int = 4) -> str:
        runs.append(model)
        return f"{model} {len(runs)}"

    return quote


def sharing(h, app):
    """Puts another app on the harness's storage, as another process would be."""
    app.stand_in = Engine(h.engine.storage, h.engine.names, app.catalog, tuning=h.engine.tuning)
    return app


def test_a_value_goes_from_miss_to_fresh_to_stale_to_miss(h, quote, runs):
    assert quote.get("a") == Read("unknown", None, "miss")
    assert runs == []
    h.drain()
    assert quote.get(doors=4, model="a") == Read("a 1", 0, "fresh")
    h.advance(120)
    assert quote.get("a") == Read("a 1", 120, "stale")
    h.drain()
    assert quote.get("a") == Read("a 2", 0, "fresh")
    h.advance(3601)
    assert quote.get("a").status == "miss"
    assert quote("b") == "b 3"


def test_a_read_costs_one_request_and_readers_share_one_refresh(h, quote, runs):
    with ThreadPoolExecutor(8) as pool:
        assert {read.status for read in pool.map(quote.get, "a" * 40)} == {"miss"}
    for step in (lambda: None, h.drain):
        step()
        h.requests.clear()
        quote.get("a")
        assert h.requests == {"table.get": 1}
    assert runs == ["a"]


async def test_concurrent_reads_share_a_request_but_not_a_value(jobs, h):
    @jobs.cached(ttl=60, fallback=[], deadline=20)
    async def sizes() -> list[int]:
        return [1]

    (await sizes.get.aio()).value.append(9)
    assert (await sizes.get.aio()).value == []
    await h.drain.aio()
    h.requests.clear()
    reads = await asyncio.gather(*(sizes.get.aio() for _ in range(100)))
    assert h.requests == {"table.get": 1}
    reads[0].value.append(2)
    assert reads[1].value == [1]
    assert (await on_engine(read_counts(h.engine))) == {"sizes": {"fresh": 100, "stale": 0, "miss": 2}}


def test_a_reader_that_saw_an_old_row_adds_no_second_run(h, quote, runs, monkeypatch):
    quote.get("a")
    h.drain()
    h.advance(200)
    table, seen = h.engine.table, []
    real = table.get

    async def remember(*args):
        seen.append(await real(*args))
        return seen[-1]

    async def answer_late(*args):
        monkeypatch.setattr(table, "get", real)
        return seen[0]

    monkeypatch.setattr(table, "get", remember)
    quote.get("a")
    h.drain()
    monkeypatch.setattr(table, "get", answer_late)
    assert quote.get("a").status == "stale"
    h.drain()
    assert len(runs) == 2


def test_age_counts_from_the_start_of_the_run(jobs, h):
    @jobs.cached(ttl=120, deadline=20)
    def slow() -> int:
        h.outage(20)
        return 1

    assert slow.get().value is None
    h.drain()
    assert slow.get().age == 20


def test_refresh_runs_however_fresh_the_value_is(h, quote):
    quote.get("a")
    h.drain()
    handle = quote.refresh("a")
    assert quote.get("a").value == "a 1"
    h.drain()
    assert quote.get("a").value == handle.result() == "a 2"


def test_its_job_warms_many_keys_though_workers_are_lost(h, quote):
    batch = quote.job.enqueue_many({"model": model} for model in "abc")
    h.drain(crash=True)
    assert [quote.get(model).value for model in "abc"] == list(batch.results())


def test_invalidate_makes_a_miss_with_no_time_passing(h, quote):
    quote.invalidate("a")
    for run in (1, 2):
        assert quote.get("a").status == "miss"
        h.drain()
        assert quote.get("a").value == f"a {run}"
        quote.invalidate("a")


@pytest.mark.parametrize("read_meanwhile", [False, True])
def test_a_run_begun_before_invalidate_stores_nothing(jobs, h, read_meanwhile):
    began, go_on, source = threading.Event(), threading.Event(), ["old"]

    @jobs.cached(ttl=120, deadline=20)
    def price() -> str:
        seen = source[0]
        began.set()
        go_on.wait(20)
        return seen

    price.get()
    with ThreadPoolExecutor(1) as pool:
        draining = pool.submit(h.drain)
        assert began.wait(20)
        source[0] = "new"
        price.invalidate()
        if read_meanwhile:
            assert price.get().status == "miss"
        go_on.set()
        draining.result()
    h.drain()
    assert price.get().value == ("new" if read_meanwhile else None)


def test_a_failed_refresh_keeps_the_old_value_and_backs_off(jobs, h, runs):
    @jobs.cached(ttl=10, retry=Retry(attempts=1), deadline=20)
    def rate() -> Decimal:
        runs.append(h.now)
        if len(runs) == 2:
            raise OSError("down")
        return Decimal("0.10") * len(runs)

    rate.get()
    h.advance(10)
    for _ in range(6):
        read = rate.get()
        assert (str(read.value), read.status) == ("0.10", "stale")
        h.advance(10)
    assert len(runs) == 2
    rate.get()
    h.drain()
    assert rate.get().value == Decimal("0.30")


def test_the_function_sees_nothing_of_its_reader(jobs, h):
    @jobs.cached(ttl=60, deadline=20)
    def whose() -> str:
        return f"{current_job().tenant} {current_job().user}"

    @jobs.job
    def visit() -> None:
        whose.get()

    visit.using(tenant="acme", user="ann").enqueue()
    h.drain()
    assert whose.get().value == "None None"


def test_a_read_gives_the_fallback_when_storage_is_down(h, quote):
    quote.get("a")
    h.drain()
    with h.storage_down():
        assert quote.get("a") == Read("unknown", None, "miss")
    assert quote.get("a").status == "fresh"


def test_a_value_of_an_older_type_is_a_miss_and_is_replaced(jobs, h, quote):
    @dataclass
    class Price:
        cents: int

    newer = sharing(h, App("test"))

    @newer.cached(ttl=120, name="quote", deadline=20)
    def typed(model: str) -> Price:
        return Price(5)

    quote.get("a")
    h.drain()
    assert typed.get("a").status == "miss"
    jobs.catalog.jobs.update(newer.catalog.jobs)
    h.drain()
    assert typed.get("a").value == Price(5)


def test_lost_replies_bring_no_miss_and_no_second_computation(h, quote, runs):
    quote.get("a")
    h.drain()
    for seed in range(60):
        h.storage.faults = Faults(Random(seed), lost_replies=0.2, throttling=0.03, repeated_messages=0.2)
        assert quote.get("a").status != "miss"
        h.storage.faults = Faults()
        h.advance(20)
    assert len(runs) == 10


async def test_counts_of_processes_add_up_once_and_lapse_after_a_day(h, quote):
    other = Tally(h.engine)
    h.storage.faults = Faults(Random(2), lost_replies=0.3)
    for _ in range(10):
        await quote.get.aio("a")
        other.add("quote", "fresh", 3)
        await on_engine(other.save())
        await on_engine(tally_of(h.engine).save())
        h.outage(1000)
    assert await on_engine(read_counts(h.engine)) == {"quote": {"fresh": 30, "stale": 0, "miss": 10}}
    h.outage(86_400)
    assert (await on_engine(read_counts(h.engine)))["quote"] == {"fresh": 0, "stale": 0, "miss": 0}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"ttl": 0}, "ttl"),
        ({"ttl": 60, "max_age": 30}, "max_age"),
        ({"ttl": 60, "deadline": "1"}, "deadline"),
        ({"ttl": 60, "unique": False}, "unique"),
        ({"ttl": 60, "falback": 1}, "fallback"),
        ({"ttl": 60, "fallback": threading.Lock()}, "fallback"),
    ],
)
def test_a_bad_declaration_is_refused(jobs, options, named):
    with pytest.raises((ConfigurationError, InvalidArgument), match=named):
        jobs.cached(**options)(lambda: 1)
    assert not jobs.caches and not jobs.jobs


def test_a_wrong_argument_is_refused(h, quote):
    with pytest.raises(InvalidArgument, match="model"):
        quote.get(7)
