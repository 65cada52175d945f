"""The tick's pass over young, unlisted spans: repair them, then list or count those that leave the overlap."""

from contextlib import suppress

from drumbeat.engine import commit, documents, layout, ledger, lookup, repair, transitions, young
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import OVERLAP, TICK
from drumbeat.engine.glance import Glance
from drumbeat.engine.span import Head, Summary
from drumbeat.storage.ports import Refused, Write

_IDLE_STEP = 5 * TICK
_AT_ONCE = 64


async def sweep(glance: Glance, fronts: repair.QueueFronts, until: float) -> None:
    engine, shard = glance.engine, glance.shard
    stored = next(iter(await glance.take(layout.WATERMARK, layout.WATERMARK + " ", 1)), None)
    old = documents.read(stored, young.Watermark) or young.Watermark()
    new = young.Watermark(max(old.time, glance.now - OVERLAP))
    leaving, stop = young.key_at(new.time), young.key_at(old.time)
    tally, last_ended = ledger.Tally(), 0.0

    def count(head: Head, jobs: int) -> None:
        nonlocal last_ended
        tally.count(head, jobs)
        tally.record(head.state, jobs, head.ended)
        last_ended = max(last_ended, head.ended)

    async def see_to(summary: Summary) -> None:
        head = summary.head
        if head.sent:
            fronts.saw(layout.sent_list(head.queue, head.priority), head.sent)
        if head.state == "running" and head.lease <= engine.now():
            await repair.reclaim(engine, await lookup.whole(engine, summary), engine.now())
        elif await fronts.has_lost(head):
            await repair.wake(engine, await lookup.whole(engine, summary))
        if summary.key >= leaving:
            span = (await commit.change(engine, await lookup.whole(engine, summary), transitions.listed)).fresh
            if span and not span.head.listed:  # It succeeded meanwhile.
                count(span.head, len(span.items))

    unfinished: list[Summary] = []
    async for summary in lookup.scan_summaries(engine, shard, layout.SPANS, stop, young.UNLISTED):
        if not summary.head.has_ended:
            unfinished.append(summary)
        elif summary.key >= leaving:
            count(summary.head, summary.size)
        if len(unfinished) >= _AT_ONCE:
            await each(unfinished, see_to, at_once=4)
            if engine.monotonic() > until and unfinished[-1].key >= leaving:
                return  # Those listed so far are out of the next tick's way.
            unfinished = []
    await each(unfinished, see_to, at_once=4)
    if not tally.jobs and new.time - old.time < _IDLE_STEP:
        return
    writes = [
        documents.write(layout.WATERMARK, stored, documents.columns(new)),
        *ledger.delta(engine, shard, tally),
    ]
    if tally.jobs:
        purge = layout.entry(layout.PURGES, last_ended + engine.catalog.retention, f"range|{leaving}")
        writes.append(Write("upsert", purge, {"start": leaving, "stop": stop, "ended": float(last_ended)}))
    with suppress(Refused):  # Another ticker counted them.
        await engine.table.write(glance.partition, writes)
