"""What the ports promise, held against both adapters."""

import asyncio
import math
import secrets
import time
from datetime import UTC, datetime, timedelta, timezone
from uuid import UUID

import pytest

from drumbeat.storage.azure import open_storage
from drumbeat.storage.memory import MemoryStorage
from drumbeat.storage.ports import MAX_BINARY, MAX_MESSAGE, WRITTEN, Refused, Rejected, Write
from drumbeat.storage.reading import past, scan
from drumbeat.times import moment

WEEK = 7 * 24 * 3600


@pytest.fixture(params=["memory", "azure"])
async def storage(request):
    if request.param == "azure":
        request.getfixturevalue("azure_env")
    storage = open_storage() if request.param == "azure" else MemoryStorage()
    yield storage
    await storage.close()


@pytest.fixture
def table(storage):
    return storage.table(f"t{secrets.token_hex(6)}")


@pytest.fixture
def queue(storage):
    return storage.queue(f"q{secrets.token_hex(6)}")


@pytest.fixture(params=["alone", "in a transaction"])
def write(request, table):
    async def write(*args, **kwargs):
        company = [Write("upsert", "~company")] if request.param != "alone" else []
        return (await table.write("p", [*company, Write(*args, **kwargs)]))[-1]

    return write


async def keys(table, start="", stop="~", partition="p", **options):
    return [row.key async for row in scan(table, partition, start, stop, **options)]


async def test_a_missing_table_and_queue_read_as_empty(storage, table, queue):
    assert await table.get("p", "a") is None
    page = await table.query("p", "", None)
    assert (page.rows, page.more) == ([], None)
    assert (await queue.receive(1, 1), await queue.peek(1), await queue.count()) == ([], [], 0)
    assert await table.write("p", []) == []
    assert storage.requests == dict.fromkeys(
        ["table.get", "table.query", "queue.receive", "queue.peek", "queue.count"], 1
    )


async def test_values_come_back_with_their_types(table, write):
    fields = {
        "text": "é 😀 \"quoted\" 'too'\r\n\x00",
        "blank": "",
        "digits": "12",
        "yes": True,
        "no": False,
        "zero": 0,
        "narrow": -(2**31),
        "wide": 2**31,
        "widest": 2**63 - 1,
        "lowest": -(2**63),
        "whole": 3.0,
        "nought": 0.0,
        "time": 1798894619.5711882,
        "huge": 1e300,
        "up": math.inf,
        "down": -math.inf,
        "data": bytes(range(256)),
        "nothing": b"",
        "when": datetime(2027, 1, 2, 3, 4, 5, 678901, timezone(timedelta(hours=2))),
        "id": UUID(int=7),
    }
    etag = await write("insert", "a", fields | {"nan": math.nan})
    for row in (await table.get("p", "a"), (await table.query("p", "a", "b")).rows[0]):
        assert math.isnan(row.fields.pop("nan"))
        assert row.fields == fields
        assert {n: type(v) for n, v in row.fields.items()} == {n: type(v) for n, v in fields.items()}
        assert row.fields["when"].tzinfo == UTC
        assert (row.key, row.etag) == ("a", etag)
        assert abs(row.timestamp - time.time()) < 30


async def test_insert_is_refused_if_the_row_exists(table, write):
    await write("insert", "a", {"n": 1})
    with pytest.raises(Refused):
        await write("insert", "a", {"n": 2})
    assert (await table.get("p", "a")).fields == {"n": 1}


@pytest.mark.parametrize(
    ("kind", "after"), [("replace", {"new": 2}), ("merge", {"old": 1, "new": 2}), ("delete", None)]
)
async def test_a_conditional_write_needs_the_current_etag(table, write, kind, after):
    stale = await write("insert", "a", {"old": 0})
    current = await write("replace", "a", {"old": 1})
    with pytest.raises(Refused):
        await write(kind, "a", {"new": 2}, stale)
    etag = await write(kind, "a", {"new": 2}, current)
    row = await table.get("p", "a")
    assert (row and row.fields, row.etag if row else "") == (after, etag)


@pytest.mark.parametrize("kind", ["replace", "merge"])
async def test_a_missing_row_cannot_be_changed(table, write, kind):
    with pytest.raises(Refused):
        await write(kind, "a", {"n": 1})
    etag = await write("insert", "b")
    with pytest.raises(Refused):
        await write(kind, "a", {"n": 1}, etag)
    assert await keys(table) == ["b"]


async def test_deleting_a_missing_row_is_refused_only_in_a_transaction(table):
    assert await table.write("p", [Write("delete", "a")]) == [""]
    with pytest.raises(Refused):
        await table.write("p", [Write("insert", "b"), Write("delete", "a")])
    assert await keys(table) == []


@pytest.mark.parametrize(("kind", "after"), [("upsert", {"b": 2}), ("upmerge", {"a": 1, "b": 2})])
async def test_unconditional_writes_create_or_change(table, write, kind, after):
    await write(kind, "a", {"a": 1})
    etag = await write(kind, "a", {"b": 2})
    row = await table.get("p", "a")
    assert (row.fields, row.etag) == (after, etag)


async def test_a_refused_transaction_applies_nothing(table):
    await table.write("p", [Write("insert", key, {"n": 1}) for key in "abc"])
    writes = [Write("merge", "a", {"n": 2}), Write("delete", "b"), Write("insert", "d"), Write("insert", "c")]
    with pytest.raises(Refused):
        await table.write("p", writes)
    rows = (await table.query("p", "", None)).rows
    assert {row.key: row.fields["n"] for row in rows} == {"a": 1, "b": 1, "c": 1}


async def test_one_of_many_claims_wins(table):
    [etag] = await table.write("p", [Write("insert", "a")])
    claims = (table.write("p", [Write("merge", "a", {"owner": n}, etag)]) for n in range(8))
    outcomes = await asyncio.gather(*claims, return_exceptions=True)
    [winner] = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, Refused)]
    assert (await table.get("p", "a")).fields == {"owner": winner}


async def test_first_writes_may_race(storage, table, queue):
    await asyncio.gather(*(table.write("p", [Write("insert", key)]) for key in "abcdef"))
    await asyncio.gather(*(queue.send(text) for text in "abcdef"))
    assert (await keys(table), await queue.count()) == (list("abcdef"), 6)
    assert storage.requests["table.create"] + storage.requests["queue.create"] <= 2


async def test_a_range_is_half_open_ordered_and_paged(table):
    await table.write("p", [Write("insert", f"{n:03}") for n in reversed(range(100))])
    await table.write("q", [Write("insert", "050x")])
    assert await keys(table, "010", "060", page_size=7) == [f"{n:03}" for n in range(10, 60)]
    assert await keys(table, "098", None) == ["098", "099"]
    assert await keys(table, "060", "010") == []
    assert len((await table.query("p", "", None, limit=3)).rows) == 3


async def test_keys_sort_by_utf16_unit(table):
    ordered = ["A", "a", "é", "😀", "\uff21"]
    for key in reversed(ordered):
        await table.write("p", [Write("insert", key)])
    assert await keys(table, "", None, page_size=2) == ordered


@pytest.mark.parametrize("key", ["o'clock", "' or RowKey ne '", 'a "b" @0', "50%25 & a+b=(c)", "é|~:;,"])
async def test_awkward_keys_stay_text(table, write, key):
    await table.write("p", [Write("insert", "other", {"tag": "other"})])
    etag = await write("insert", key, {"tag": key})
    await write("merge", key, {"n": 1}, etag)
    assert (await table.get("p", key)).fields == {"tag": key, "n": 1}
    assert await keys(table, key, past(key)) == [key]
    assert await keys(table, "", None, where=[("tag", "eq", key)]) == [key]
    assert await keys(table, partition=key) == []
    await write("delete", key)
    assert await table.get("p", key) is None


async def test_a_filter_can_go_by_when_a_row_was_written(table):
    await table.write("p", [Write("insert", "a")])
    written = moment((await table.get("p", "a")).timestamp)
    assert await keys(table, where=[(WRITTEN, "ge", written - timedelta(seconds=2))]) == ["a"]
    assert await keys(table, where=[(WRITTEN, "ge", written + timedelta(seconds=2))]) == []


async def test_a_filter_skips_rows_that_lack_its_column(table):
    rows = {"a": {"s": "m", "f": True}, "b": {"s": "z", "f": False}, "c": {}}
    await table.write("p", [Write("insert", key, fields) for key, fields in rows.items()])
    assert await keys(table, where=[("s", "le", "m")]) == ["a"]
    assert await keys(table, where=[("s", "ge", "")]) == ["a", "b"]
    assert await keys(table, where=[("f", "eq", False)]) == ["b"]
    assert await keys(table, where=[("f", "eq", True), ("s", "ge", "n")]) == []


@pytest.mark.parametrize(("select", "fields"), [(["a", "absent"], {"a": 2**40}), ([], {})])
async def test_select_keeps_key_etag_and_timestamp(table, select, fields):
    await table.write("p", [Write("insert", "k", {"a": 2**40, "b": 2})])
    whole = await table.get("p", "k")
    whole.fields = fields
    assert await table.get("p", "k", select) == whole
    assert (await table.query("p", "", None, select=select)).rows == [whole]


def binaries(count, size=MAX_BINARY):
    return {f"c{n}": bytes(size) for n in range(count)}


async def test_writes_at_the_limits_pass(table):
    await table.write("p", [Write("insert", "k" * 512, binaries(14) | {"s": "x" * 32768})])
    await table.write("p", [Write("insert", "wide", binaries(252, 1))])
    await table.write("q", [Write("insert", str(n), binaries(1, 64_000)) for n in range(48)])
    assert len((await table.get("p", "k" * 512)).fields) == 15
    assert len(await keys(table, partition="q", select=[])) == 48


BEYOND_LIMITS = {
    "binary": [Write("insert", "a", binaries(1, MAX_BINARY + 1))],
    "string in UTF-16": [Write("insert", "a", {"s": "😀" * 16385})],
    "entity": [Write("insert", "a", binaries(16))],
    "entity in UTF-16": [Write("insert", "a", {f"s{n}": "x" * 30_000 for n in range(20)})],
    "columns": [Write("insert", "a", binaries(253, 1))],
    "column name": [Write("insert", "a", {"a-b": 1})],
    "reserved column": [Write("insert", "a", {"RowKey": "b"})],
    "integer": [Write("insert", "a", {"n": 2**63})],
    "naive time": [Write("insert", "a", {"t": datetime(2027, 1, 1)})],
    "early time": [Write("insert", "a", {"t": datetime(1600, 1, 1, tzinfo=UTC)})],
    "none": [Write("insert", "a", {"n": None})],
    "long key": [Write("insert", "k" * 513)],
    **{f"key with {text!r}": [Write("insert", f"a{text}")] for text in [*"/\\#?\n\x7f", "',"]},
    "writes": [Write("insert", str(n)) for n in range(101)],
    "row twice": [Write("insert", "a"), Write("merge", "a")],
    "transaction in base64": [Write("insert", str(n), binaries(1, 64_000)) for n in range(50)],
}


@pytest.mark.parametrize("limit", BEYOND_LIMITS)
async def test_writes_beyond_the_limits_are_rejected(table, limit):
    with pytest.raises(Rejected):
        await table.write("p", BEYOND_LIMITS[limit])
    assert await keys(table) == []


async def test_other_requests_beyond_the_limits_are_rejected(storage, table, queue):
    for name in ["ab", "1abc", "a-b-c", "Tables", "a" * 64]:
        with pytest.raises(Rejected):
            storage.table(name)
    for name in ["ab", "Abc", "a--b", "-ab", "ab-", "a_b", "a" * 64]:
        with pytest.raises(Rejected):
            storage.queue(name)
    for request in [
        table.query("p", "", None, limit=1001),
        table.query("p", "", "z", where=[("a", "eq", "b")] * 13),
        table.query("p", "", "z", where=[("a eq 'b' or c", "eq", "b")]),
        queue.send("é" * (MAX_MESSAGE // 2 + 1)),
        queue.send("\x00"),
        queue.send("a", WEEK + 1),
        queue.send("a", -1),
        queue.send("a", 1.5),
        queue.receive(33, 1),
        queue.receive(1, 0),
        queue.peek(0),
    ]:
        with pytest.raises(Rejected):
            await request


@pytest.mark.parametrize("text", ["<a> & 'é' \"😀\"", "", "x" * MAX_MESSAGE], ids=["markup", "empty", "largest"])
async def test_a_message_is_hidden_by_receive_and_removed_by_delete(queue, text):
    await queue.send(text)
    [peeked] = await queue.peek(32)
    [message] = await queue.receive(32, 60)
    assert (peeked.id, peeked.text, peeked.dequeue_count, peeked.receipt) == (message.id, text, 0, "")
    assert (message.text, message.dequeue_count) == (text, 1)
    assert abs(message.inserted - time.time()) < 30
    assert (await queue.receive(32, 60), await queue.peek(32), await queue.count()) == ([], [], 1)
    await queue.delete(message)
    await queue.delete(message)
    assert (await queue.count(), await queue.extend(message, 5)) == (0, False)


async def test_extend_renews_the_receipt_and_a_stale_one_does_nothing(queue):
    await queue.send("a")
    [first] = await queue.receive(1, 60)
    assert await queue.extend(first, 90)
    assert await queue.extend(first, 0)
    await asyncio.sleep(0.01)
    [second] = await queue.receive(1, 600)
    assert (second.text, second.dequeue_count) == ("a", 2)
    assert not await queue.extend(first, 0)
    await queue.delete(first)
    assert await queue.count() == 1


async def test_a_delayed_message_is_counted_but_not_delivered(queue):
    await queue.send("later", WEEK)
    for text in "abc":
        await queue.send(text)
    received = [await queue.receive(2, 60) for _ in range(3)]
    assert [len(messages) for messages in received] == [2, 1, 0]
    assert await queue.count() == 4


async def test_a_right_clock_is_left_alone(storage):
    await asyncio.gather(storage.sync_clock(), storage.sync_clock())
    await storage.sync_clock()
    assert time.time() <= storage.now() <= time.time()
    assert storage.requests.total() <= 1
