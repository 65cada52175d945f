"""Result tables: `put_many`, `put`, and updates of one hot row, beside 16 callers of the SDK."""

import asyncio
from contextlib import suppress

from azure.core import MatchConditions
from azure.core.exceptions import ResourceModifiedError

from benchmarks.app import Reading, readings
from benchmarks.peers import textbook
from benchmarks.rig import rows
from benchmarks.rig.callers import in_tasks
from benchmarks.rig.tally import check


def _put_many(count):
    readings.put_many({f"row{n}": Reading(n) for n in range(count)})


def _put_each(count):
    asyncio.run(in_tasks(lambda n: readings.put.aio(f"row{n}", Reading(n)), count))


def create(stage, put, count):
    stage.start_azurite()
    readings.put("warm", Reading(0))
    with stage.timed() as lap:
        put(count)
    check("Rows", sorted(row.value.count for _, row in readings.items("row")), list(range(count)))
    return lap.per(count)


def update(stage, count):
    stage.start_azurite()
    readings.put("hot", Reading(0))
    with stage.timed() as lap:
        asyncio.run(in_tasks(lambda n: readings.update.aio("hot", lambda old: Reading(old.count + 1)), count))
    check("The hot row", readings.get("hot").value.count, count)
    return lap.per(count)


def _row(key, count):
    return {"PartitionKey": "rows", "RowKey": key, "count": count, "text": ""}


async def _insert(table, n):
    await table.create_entity(_row(f"row{n}", 1))


async def _add_one(table, n):
    while True:
        row = await table.get_entity("rows", "hot")
        with suppress(ResourceModifiedError):
            unchanged = {"etag": row.metadata["etag"], "match_condition": MatchConditions.IfNotModified}
            return await table.update_entity(_row("hot", row["count"] + 1), **unchanged)


def with_the_sdk(stage, write, count, tuned=True):
    async def measure():
        async with textbook.connect(tuned=tuned) as (table, _):
            await table.create_table()
            await table.create_entity(_row("hot", 0))
            with stage.timed() as lap:
                await in_tasks(lambda n: write(table, n), count)
            check("The sum", sum([row["count"] async for row in table.list_entities()]), count)
        return lap.per(count)

    stage.start_azurite()
    return asyncio.run(measure())


def run(bench):
    peers = {
        "SDK writes": bench.repeat(with_the_sdk, _insert, bench.sized(1_000), False),
        "SDK writes, tuned": bench.repeat(with_the_sdk, _insert, bench.sized(1_000)),
    }
    for path, put, count, times in (("put_many", _put_many, 5_000, 3), ("put from 16 tasks", _put_each, 1_000, 2)):
        ours = bench.repeat(create, put, bench.sized(count))
        yield from rows.rates(path, ours, peers, dict.fromkeys(peers, times), "rows/s")
    peers = {"SDK read-and-retry": bench.repeat(with_the_sdk, _add_one, bench.sized(64))}
    ours = bench.repeat(update, bench.sized(1_000))
    yield from rows.rates("16 concurrent updates of one row", ours, peers, dict.fromkeys(peers, 5), "updates/s")
