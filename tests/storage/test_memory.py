import json
import math
from datetime import UTC, datetime
from random import Random
from uuid import UUID

import pytest

from drumbeat.storage.memory import Faults, MemoryStorage
from drumbeat.storage.ports import MAX_BINARY, Refused, Rejected, Transient, Write


class Clock:
    time = 1000.0

    def __call__(self):
        return self.time


def hostile(**chances):
    return MemoryStorage(faults=Faults(Random(1), **chances))


@pytest.mark.parametrize(("fault", "applied"), [("throttling", False), ("lost_replies", True)])
async def test_a_failed_write_may_or_may_not_have_landed(fault, applied):
    storage = hostile(**{fault: 1})
    with pytest.raises(Transient):
        await storage.table("abc").write("p", [Write("insert", "a")])
    with pytest.raises(Transient):
        await storage.queue("abc").send("a")
    storage.faults = Faults()
    assert (await storage.table("abc").get("p", "a") is not None) == applied
    assert await storage.queue("abc").count() == applied


async def test_nothing_passes_while_it_is_down():
    storage = MemoryStorage()
    storage.down = True
    for request in (storage.table("abc").write("p", [Write("insert", "a")]), storage.queue("abc").peek(1)):
        with pytest.raises(Transient):
            await request
    storage.down = False
    assert await storage.table("abc").get("p", "a") is None
    assert storage.requests == {"table.insert": 1, "queue.peek": 1, "table.get": 1}


async def test_pages_may_be_empty_or_short_before_the_end():
    table = hostile(empty_pages=0.4, short_pages=1).table("abc")
    await table.write("p", [Write("insert", f"{n:02}") for n in range(100)])
    pages = [await table.query("p", "", None, limit=10)]
    while pages[-1].more is not None:
        pages.append(await table.query("p", "", None, limit=10, more=pages[-1].more))
    assert {0, 1, 2} <= {len(page.rows) for page in pages[:-1]}
    assert [row.key for page in pages for row in page.rows] == [f"{n:02}" for n in range(100)]


async def delivered(**chances):
    queue = hostile(**chances).queue("abc")
    for text in "abcdefgh":
        await queue.send(text)
    return "".join(message.text for message in await queue.receive(32, 60))


async def test_messages_may_be_lost_repeated_or_reordered():
    assert await delivered() == "abcdefgh"
    assert await delivered(lost_messages=1) == ""
    assert await delivered(repeated_messages=1) == "aabbccddeeffgghh"
    shuffled = await delivered(reordered_messages=1)
    assert shuffled != "".join(sorted(shuffled)) == "abcdefgh"
    assert shuffled == await delivered(reordered_messages=1)


async def test_rows_read_counts_filtered_rows_and_none_outside_the_range():
    storage = MemoryStorage()
    table = storage.table("abc")
    await table.write("p", [Write("insert", f"{n:02}", {"hit": n == 15}) for n in range(100)])
    page = await table.query("p", "10", "30", where=[("hit", "eq", True)])
    assert (len(page.rows), storage.rows_read) == (1, 20)


async def test_a_merge_cannot_grow_a_row_past_the_limit():
    table = MemoryStorage().table("abc")
    await table.write("p", [Write("insert", "a", {f"c{n}": bytes(MAX_BINARY) for n in range(15)})])
    with pytest.raises(Rejected):
        await table.write("p", [Write("insert", "b"), Write("merge", "a", {"more": bytes(MAX_BINARY)})])
    assert await table.get("p", "b") is None


async def test_stored_rows_share_nothing_with_callers():
    table, fields = MemoryStorage().table("abc"), {"n": 1}
    await table.write("p", [Write("insert", "a", fields)])
    fields["n"] = 2
    (await table.get("p", "a")).fields["n"] = 3
    assert (await table.get("p", "a")).fields == {"n": 1}


async def test_messages_follow_the_clock():
    storage = MemoryStorage(clock := Clock())
    queue = storage.queue("abc")
    assert queue.next_at() is None
    await queue.send("a", 10)
    clock.time = 1009.9
    assert (queue.next_at(), await queue.receive(1, 60)) == (1010, [])
    clock.time = 1010
    await queue.receive(1, 60)
    clock.time = queue.next_at()
    [message] = await queue.receive(1, 60)
    assert (clock.time, message.dequeue_count, message.inserted) == (1070, 2, 1000)
    await queue.delete(message)
    assert queue.next_at() is None


async def test_a_dump_survives_json_and_replaces_everything():
    old, new = MemoryStorage(Clock()), MemoryStorage(Clock())
    fields = {
        "b": b"\xff",
        "f": math.inf,
        "i": 2**60,
        "t": datetime(2027, 1, 1, tzinfo=UTC),
        "u": UUID(int=1),
    }
    [etag] = await old.table("Abc").write("p", [Write("insert", "a", fields)])
    await old.queue("abc").send("later", 5)
    await new.queue("other").send("dropped")
    table = new.table("abc")
    new.load(json.loads(json.dumps(old.dump(), allow_nan=False)))
    assert new.dump() == old.dump()
    assert ((await table.get("p", "a")).fields, new.queue("abc").next_at()) == (fields, 1005)
    await table.write("p", [Write("replace", "a", {}, etag)])
    with pytest.raises(Refused):
        await table.write("p", [Write("replace", "a", {}, etag)])
