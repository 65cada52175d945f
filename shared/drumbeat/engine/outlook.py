"""What is going on, and when anything next will: for a burst worker, the test harness and status pages."""

import math

from drumbeat.engine import layout, limits, schedules, young
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import OVERLAP, TICK, Engine
from drumbeat.engine.glance import Glance
from drumbeat.engine.ids import SHARDS
from drumbeat.storage.reading import past, take


async def is_busy(engine: Engine) -> bool:
    """Is any job running, or queued and able to start soon? Paused jobs, and delayed ones, are not."""

    async def shard_is_busy(shard: int) -> bool:
        # A span can only go from unlisted to listed, so reading in this order misses none.
        if await anext(young.scan(engine, shard, young.UNFINISHED), None):
            return True
        glance = await Glance.at(engine, shard)
        if await glance.take(layout.LEASES, past(layout.LEASES), 1):
            return True
        sent, _ = await glance.lists(layout.SENT, past(layout.SENT), len(engine.catalog.lanes) + 1)
        return any(layout.time_of(row.key, in_list) <= glance.now + 1 for in_list, row in sent.items())

    if any(await each(SHARDS, shard_is_busy)):
        return True
    soon = engine.now() + 2 * TICK
    return any(usage.waiting and usage.size and 0 < usage.wake < soon for usage in await limits.in_use(engine, 1000))


async def next_tick_work(engine: Engine) -> float:
    """The earliest time at which a tick could have anything to do."""
    now, table = engine.now(), engine.table
    occurrences = (schedules.next_run(record) for record in await schedules.visible(engine))
    times = [at // TICK * TICK for at in occurrences if at]
    for shard in SHARDS:
        partition = layout.partition(shard)
        if await anext(young.scan(engine, shard), None):
            times.append(now + OVERLAP / 2)
        if await take(table, partition, layout.LEASES, past(layout.SENT), 1):
            times.append(now)
        times += [
            layout.time_of(row.key, layout.WAKES)
            for row in await take(table, partition, layout.WAKES, past(layout.WAKES), 1)
        ]
    return min(times, default=math.inf)
