"""What is going on, and when anything next will: for a burst worker, the test harness and status pages."""

import math
from collections.abc import Collection

from drumbeat.engine import layout, limits, lookup, schedules, young
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import OVERLAP, TICK, Engine
from drumbeat.engine.glance import Glance
from drumbeat.engine.ids import SHARDS
from drumbeat.storage.ports import MAX_PAGE
from drumbeat.storage.reading import past, take


async def is_busy(engine: Engine, queues: Collection[str]) -> bool:
    """Is any job of these queues running, or queued and able to start soon? Paused and delayed jobs are not."""
    lanes = [layout.sent_list(queue, priority) for queue, priority in engine.catalog.lanes if queue in queues]

    async def shard_is_busy(shard: int) -> bool:
        # A span can only go from unlisted to listed, so reading in this order misses none.
        async for summary in young.scan(engine, shard, young.UNFINISHED):
            if summary.head.queue in queues:
                return True
        glance = await Glance.at(engine, shard)
        leases = await glance.take(layout.LEASES, past(layout.LEASES), MAX_PAGE)
        running = await lookup.get_summaries(engine, shard, (layout.subject_of(r.key, layout.LEASES) for r in leases))
        if any(summary.head.queue in queues for summary in running):
            return True
        return any([await glance.take(*glance.ripe(lane, glance.now + 1), 1) for lane in lanes])

    async def waits_at_a_limit() -> bool:
        soon = engine.now() + 2 * TICK
        usages = await limits.in_use(engine, MAX_PAGE)
        return any(usage.waiting and usage.size and usage.queue in queues and 0 < usage.wake < soon for usage in usages)

    # A span that a limit releases moves to a sent list, and the other way round, so look on both sides.
    return await waits_at_a_limit() or any(await each(SHARDS, shard_is_busy)) or await waits_at_a_limit()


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
