"""The tick's pass over young, unlisted spans: repair them, then list or count those that leave the overlap."""

import math
from dataclasses import dataclass, field

from drumbeat.engine import commit, documents, layout, ledger, lookup, repair, transitions, young
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import OVERLAP, TICK
from drumbeat.engine.glance import Glance
from drumbeat.engine.ids import made_at
from drumbeat.engine.span import SUMMARY_COLUMNS, Head, Summary, read_summary
from drumbeat.storage.ports import MAX_PAGE, Entity, Refused, Write
from drumbeat.storage.reading import take

_IDLE_STEP = 5 * TICK
_SLICE = 5.0


@dataclass
class _Sweep:
    glance: Glance
    fronts: repair.QueueFronts
    watermark_row: Entity | None
    watermark: float
    tally: ledger.Tally = field(default_factory=ledger.Tally)
    last_ended: float = 0

    async def see_to(self, summaries: list[Summary], swept_to: float) -> bool:
        """These are all the unlisted spans up to `swept_to`. False if another ticker has got ahead."""
        watermark = max(self.watermark, min(swept_to, self.glance.now - OVERLAP))
        leaving = young.key_at(watermark)
        for summary in summaries:
            if summary.head.has_ended and summary.key >= leaving:
                self._count(summary.head, summary.size)
        unfinished = [summary for summary in reversed(summaries) if not summary.head.has_ended]
        await each(unfinished, lambda summary: self._repair(summary, summary.key >= leaving))
        if self.tally.jobs or watermark - self.watermark >= _IDLE_STEP or any(s.key >= leaving for s in unfinished):
            return await self._move_watermark(watermark)
        return True

    def _count(self, head: Head, jobs: int) -> None:
        self.tally.count(head, jobs)
        self.tally.record(head.state, jobs, head.ended)
        self.last_ended = max(self.last_ended, head.ended)

    async def _repair(self, summary: Summary, is_leaving: bool) -> None:
        engine, head = self.glance.engine, summary.head
        if head.sent:
            self.fronts.saw(layout.sent_list(head.queue, head.priority), head.sent)
        if head.state == "running" and head.lease <= engine.now():
            await repair.reclaim(engine, await lookup.whole(engine, summary), engine.now())
        elif await self.fronts.has_lost(head):
            await repair.wake(engine, await lookup.whole(engine, summary))
        if is_leaving:
            span = (await commit.change(engine, await lookup.whole(engine, summary), transitions.listed)).fresh
            if span and not span.head.listed:  # It succeeded meanwhile.
                self._count(span.head, len(span.items))

    async def _move_watermark(self, time: float) -> bool:
        engine = self.glance.engine
        columns = documents.columns(young.Watermark(time))
        writes = [documents.write(layout.WATERMARK, self.watermark_row, columns)]
        if self.tally.jobs:
            start, stop = young.key_at(time), young.key_at(self.watermark)
            purge = layout.entry(layout.PURGES, self.last_ended + engine.catalog.retention, f"range|{start}")
            writes.append(Write("upsert", purge, {"start": start, "stop": stop, "ended": float(self.last_ended)}))
            writes += ledger.delta(engine, self.glance.shard, self.tally)
        try:
            etag, *_ = await engine.table.write(self.glance.partition, writes)
        except Refused:
            return False
        self.watermark_row, self.watermark = Entity(layout.WATERMARK, {}, etag, time), time
        self.tally, self.last_ended = ledger.Tally(), 0
        return True


async def sweep(glance: Glance, fronts: repair.QueueFronts, until: float) -> None:
    engine, shard = glance.engine, glance.shard
    stored = next(iter(await glance.take(layout.WATERMARK, layout.WATERMARK + " ", 1)), None)
    reached = (documents.read(stored, young.Watermark) or young.Watermark()).time
    state = _Sweep(glance, fronts, stored, reached)
    while True:
        stop = young.key_at(reached)
        rows = await take(
            engine.table, glance.partition, layout.SPANS, stop, MAX_PAGE, select=SUMMARY_COLUMNS, where=young.UNLISTED
        )
        summaries = lookup.readable(shard, rows, read_summary)
        if len(rows) < MAX_PAGE or not summaries:
            await state.see_to(summaries, math.inf)
            return
        # Rows come newest first, but the oldest matter most. So a long run is taken in slices, from that end.
        crowded, step = max(reached + _SLICE, made_at(layout.group_of(summaries[-1].key))), _SLICE
        while reached < crowded:
            newer = reached + min(step, max(_SLICE, (crowded - reached) / 2))
            found = lookup.scan_summaries(engine, shard, young.key_at(newer), young.key_at(reached), young.UNLISTED)
            summaries = [summary async for summary in found]
            if summaries and not (await state.see_to(summaries, newer) and engine.monotonic() < until):
                return
            reached, step = newer, _SLICE if summaries else 4 * step
