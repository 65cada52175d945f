import asyncio
import threading
from dataclasses import dataclass
from datetime import timedelta
from random import Random

import pytest

from drumbeat import App, ConfigurationError, Conflict, InvalidArgument, Retry, Unavailable, current_job
from drumbeat.engine.core import Engine
from drumbeat.results import receipts
from drumbeat.storage.memory import Faults
from drumbeat.storage.ports import Transient
from drumbeat.storage.retrying import RetryingStorage


@dataclass
class Count:
    n: int
    note: str = ""


def plus_one(old):
    return Count(old.n + 1 if old else 1)


@pytest.fixture
def counts(jobs, h):
    return jobs.results("Counts", Count)


def elsewhere(h):
    """The same table in another process, which never gives up on storage."""
    app = App("test")
    app.stand_in = Engine(RetryingStorage(h.storage, pauses=(0,) * 50), app.names, app.catalog)
    return app.results("Counts", Count)


def receipts_in(jobs, h):
    rows = h.storage.table(jobs.names.results_table("Counts")).dump()
    return sum(receipts.STAMP in row["fields"] for row in rows)


def test_put_creates_replaces_by_etag_and_otherwise_conflicts(counts, h):
    assert counts.get("k") is None
    first = counts.put("k", Count(1))
    assert first == counts.get("k") and first.updated_at == h.now and not first.forced
    second = counts.put("k", Count(2), etag=first.etag)
    for key, etag in (("k", None), ("k", first.etag), ("k", "nonsense"), ("missing", second.etag)):
        with pytest.raises(Conflict) as refused:
            counts.put(key, Count(3), etag=etag)
        assert refused.value.keys == [key]
    assert list(counts.items()) == [("k", second)]


def test_delete_goes_by_etag_if_given_one(counts):
    old = counts.put("k", Count(1))
    new = counts.update("k", plus_one)
    with pytest.raises(Conflict):
        counts.delete("k", etag=old.etag)
    assert counts.delete("k", etag=new.etag)
    assert not counts.delete("k")


def test_a_forced_write_is_logged_and_stays_on_the_row(jobs, counts, h, caplog):
    @jobs.job
    def rebuild() -> None:
        counts.put("k", Count(9), force=True)

    counts.put("k", Count(1))
    handle, forced_at = rebuild.enqueue(), h.now
    h.advance(60)
    counts.put("k", Count(20), etag=counts.update("k", plus_one).etag)
    row = counts.get("k")
    assert (row.value.n, row.forced, row.forced_at, row.forced_by) == (20, True, forced_at, handle.id)
    assert f"Forced write to result table Counts by job rebuild ({handle.id}): 'k'" in caplog.text
    assert counts.put("k", Count(0), force=True).forced_by is counts.get("k").forced_by is None


def test_put_many_writes_the_rest_and_says_which_conflicted(counts):
    taken = counts.put_many({str(n): Count(-1) for n in range(0, 1005, 50)})
    with pytest.raises(Conflict, match="and 15 more") as refused:
        counts.put_many({str(n): Count(n) for n in range(1005)}, etags={"0": taken["0"].etag})
    assert refused.value.keys == list(taken)[1:]
    assert {key: row.value.n for key, row in counts.items()} == {
        str(n): -1 if n and n % 50 == 0 else n for n in range(1005)
    }


def test_put_many_shares_transactions_up_to_their_limits(counts, h):
    assert counts.put_many({}) == {}
    counts.put_many({str(n): Count(n) for n in range(700)})
    assert h.requests["table.transact"] == 8
    counts.put_many({f"big{n}": Count(n, "日" * 30_000) for n in range(300)})
    assert counts.get("big299").value.note == "日" * 30_000


def test_items_are_in_key_order_whatever_the_pages(counts, h):
    wanted = sorted(f"{site}/{n}" for site in "abc" for n in range(600))
    counts.put_many({key: Count(0) for key in wanted})
    assert [key for key, _ in counts.items()] == wanted
    h.storage.faults = Faults(Random(1), empty_pages=0.3, short_pages=0.7, lost_replies=0.05)
    assert [key for key, _ in counts.items(prefix="b/")] == wanted[600:1200]
    assert [key for key, _ in counts.items("b/", after=wanted[700])] == wanted[701:1200]
    assert [key for key, _ in counts.items("b/", after="a")] == wanted[600:1200]
    assert list(counts.items("b/", after="c")) == []


@pytest.mark.parametrize(
    ("misuse", "named"),
    [
        (lambda t: t.get(7), "must be text"),
        (lambda t: t.put("k" * 201, Count(1)), "limit is 200"),
        (lambda t: t.put("\ud800", Count(1)), "surrogate"),
        (lambda t: t.put("k", {"n": 1}), "must be a Count"),
        (lambda t: t.put("k", Count("1")), "does not fit"),
        (lambda t: t.put("k", Count(1, "x" * 2_000_000)), "256 KiB"),
        (lambda t: t.put("k", Count(1), etag="*"), "force=True"),
        (lambda t: t.put("k", Count(1), etag="e", force=True), "only one"),
        (lambda t: t.put_many({"a": Count(1), "b": None}), "Key 'b'"),
        (lambda t: t.put_many([("a", Count(1))]), "dict"),
        (lambda t: t.put_many({"a": Count(1)}, etags={"b": "e"}), "'b'"),
        (lambda t: t.update("k", lambda old: None), "return one"),
        (lambda t: t.update("k", Count(1)), "function"),
        (lambda t: t.update("k", lambda old: t.update("k", plus_one).value), "cannot call update"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(counts, misuse, named):
    with pytest.raises((InvalidArgument, ConfigurationError), match=named):
        misuse(counts)
    assert list(counts.items()) == []


def test_a_write_raises_when_storage_is_down(counts, h):
    with h.storage_down(), pytest.raises(Unavailable):
        counts.update("k", plus_one)
    assert counts.update("k", plus_one).value.n == 1


async def test_concurrent_updates_fold_and_one_that_raises_harms_no_other(counts, h):
    def spoil(old):
        if old:
            old.n = 1000
        raise KeyError("mine")

    calls = (counts.update.aio("k", spoil if n == 20 else plus_one) for n in range(51))
    rows = await asyncio.gather(*calls, return_exceptions=True)
    assert isinstance(rows.pop(20), KeyError)
    assert [row.value.n for row in rows] == list(range(1, 51))
    assert h.requests["table.transact"] < 25
    last = await counts.get.aio("k")
    assert [row for row in rows if row.etag == last.etag] == [last]


def test_the_function_runs_off_the_engine_loop_and_sees_its_job(jobs, counts, h):
    @jobs.job
    def note() -> None:
        counts.update("k", lambda old: Count(1, f"{current_job().tenant} {threading.current_thread().name}"))

    note.using(tenant="acme").enqueue()
    h.drain()
    tenant, thread = counts.get("k").value.note.split()
    assert tenant == "acme" and thread != "drumbeat-engine"


@pytest.mark.parametrize("seed", range(3))
async def test_lost_replies_neither_double_a_write_nor_show_as_conflicts(h, seed):
    h.storage.faults = Faults(Random(seed), lost_replies=0.3, throttling=0.1, empty_pages=0.2, short_pages=0.3)
    tables = [elsewhere(h) for _ in range(3)]

    async def work(table, name):
        for n in range(6):
            await table.update.aio("hot", plus_one)
            row = await table.put.aio(f"{name}/{n}", Count(0))
            row = await table.put.aio(f"{name}/{n}", Count(1), etag=row.etag)
            assert await table.delete.aio(f"{name}/{n}", etag=row.etag)
        await table.put_many.aio({f"{name}/{n}": Count(n) for n in range(20)})

    await asyncio.gather(*(work(tables[n % 3], n) for n in range(9)))
    assert (await tables[0].get.aio("hot")).value.n == 54
    assert len(await tables[0].items.aio()) == 1 + 9 * 20


@pytest.mark.parametrize("force", [False, True])
async def test_a_lost_reply_is_told_apart_though_another_writer_came_between(jobs, counts, h, monkeypatch, force):
    table = h.storage.table(jobs.names.results_table("Counts"))
    apply = table._write

    def overtaken(partition, writes):
        monkeypatch.undo()
        apply(partition, writes)
        apply(partition, [type(writes[0])("merge", writes[0].key, {"n": 100})])
        raise Transient("The reply was lost.")

    monkeypatch.setattr(table, "_write", overtaken)
    row = await (counts.put.aio("k", Count(1), force=True) if force else counts.update.aio("k", plus_one))
    assert (row.value.n, (await counts.get.aio("k")).value.n) == (1, 100)
    with pytest.raises(Conflict):
        await counts.put.aio("k", Count(2), etag=row.etag)


def test_a_job_that_runs_twice_applies_each_update_once(jobs, counts, h):
    runs = []

    @jobs.job
    def add(n: int) -> None:
        runs.append(n)
        counts.update("k", plus_one)
        counts.update("k", plus_one)
        counts.put(f"made/{n}", Count(n))

    batch = add.enqueue_many({"n": n} for n in range(5))
    h.drain(crash=True)
    assert (len(runs), counts.get("k").value.n, batch.counts().succeeded) == (10, 10, 5)


def test_a_job_conflicts_with_its_own_row_within_one_run(jobs, counts, h):
    @jobs.job
    def twice() -> str:
        counts.put("k", Count(1))
        with pytest.raises(Conflict):
            counts.put("k", Count(1))
        return "refused"

    handle = twice.enqueue()
    h.drain()
    assert handle.result(0) == "refused"


@pytest.mark.parametrize("deleted", [False, True])
def test_a_repeat_is_not_failed_by_its_own_earlier_update(jobs, counts, h, deleted):
    def claim(old):
        if old:
            raise ValueError("taken")
        return Count(1)

    @jobs.job
    def book() -> int:
        row = counts.update("seat", claim)
        if current_job().attempt == 1:
            raise OSError("later step")
        return row.value.n

    handle = book.enqueue()
    h.drain()
    if deleted:
        counts.delete("seat")
    h.advance(120)
    assert handle.result(0) == 1
    assert (counts.get("seat") is None) == deleted


def test_receipts_last_while_their_job_can_run_and_then_go(jobs, h):
    @jobs.job(retry=Retry(attempts=1))
    def add(fail: bool) -> None:
        jobs.results("Counts", Count).update("k", plus_one)
        jobs.result_tables.clear()
        if fail:
            raise OSError("later step")

    add.enqueue(False)
    failing = add.enqueue(True)
    elsewhere(h).put("other", Count(0))
    h.drain()
    assert receipts_in(jobs, h) == 3
    for _ in range(2):
        h.advance(timedelta(days=29))
        assert receipts_in(jobs, h) == 1
        assert failing.retry()
        h.drain()
    assert elsewhere(h).get("k").value.n == 2
    h.advance(timedelta(days=31))
    assert receipts_in(jobs, h) == 0


def test_a_purge_that_runs_out_of_time_goes_on_at_the_next_tick(jobs, counts, h, monkeypatch):
    for n in range(30):
        counts.put("k", Count(n), force=True)
    delete = receipts._delete

    async def slowly(table, partition, keys):
        await delete(table, partition, keys)
        if keys:
            h.outage(21)

    monkeypatch.setattr(receipts, "MAX_PAGE", 10)
    monkeypatch.setattr(receipts, "_delete", slowly)
    h.outage(7200)
    for left in (20, 10, 0):
        h.tick()
        assert receipts_in(jobs, h) == left
        h.outage(60)
