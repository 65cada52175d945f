"""Deleting history that has passed its retention."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from msgspec.structs import replace

from drumbeat.engine import batches, commit, documents, layout, ledger, lists, lookup, repair, young
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import TICK, Engine, contained
from drumbeat.engine.glance import Glance
from drumbeat.engine.ids import SHARDS
from drumbeat.engine.span import Head, Piece, Summary
from drumbeat.storage.ports import MAX_WRITES, Entity, Refused, Write
from drumbeat.storage.reading import past


class _Purge:
    """Deletes spans of one shard, many to a transaction, with their entries and idempotency keys."""

    def __init__(self, engine: Engine, shard: int) -> None:
        self.engine = engine
        self.shard = shard
        self.complete = True
        self.states: set[str] = set()
        self._spans: list[tuple[Summary, list[str]]] = []  # Each with the keys of the rows that go with it.

    async def add(self, summary: Summary) -> None:
        others = lists.entries(summary.key, summary.head)
        if summary.head.keyed == "key" and (span := await lookup.whole(self.engine, summary)):
            others += [item.key_row for item in span.items if re.fullmatch(layout.IDEMPOTENCY_KEY, item.key_row)]
        if sum(1 + len(keys) for _, keys in self._spans) + len(others) + 2 > MAX_WRITES:
            await self.flush()
        self._spans.append((summary, others))
        self.states.add(summary.head.state)

    async def flush(self) -> None:
        spans, self._spans = self._spans, []
        if not spans:
            return
        partition, tally, writes = layout.partition(self.shard), ledger.Tally(), []
        for summary, others in spans:
            tally.count(summary.head, -summary.size)
            writes += [Write("delete", summary.key, etag=summary.etag), *(Write("delete", key) for key in others)]
        writes += ledger.delta(self.engine, self.shard, tally)
        for _ in range(2):
            with suppress(Refused):
                await self.engine.table.write(partition, writes)
                return
            fresh = await lookup.get_summaries(self.engine, self.shard, (summary.key for summary, _ in spans))
            if {(s.key, s.etag) for s in fresh} != {(s.key, s.etag) for s, _ in spans}:
                break
            await documents.restore_entries(self.engine, partition, (key for _, keys in spans for key in keys))
        self.complete = False  # One was retried or purged meanwhile. The next tick reads them again.

    async def run(self, summaries: AsyncIterator[Summary], is_ripe: Callable[[Head], bool], until: float) -> bool:
        """True if it passed over any span."""
        kept = False
        async for summary in summaries:
            if self.engine.monotonic() > until:
                self.complete = False
                break
            if summary.head.has_ended and is_ripe(summary.head):
                await self.add(summary)
            else:
                kept = True
        await self.flush()
        return kept


async def _purge_span(glance: Glance, purge: _Purge, entry: Entity, summary: Summary | None) -> None:
    engine = glance.engine
    if summary is None:
        await repair.drop_entry(glance, entry)
    elif (head := summary.head).has_ended and head.ended + engine.catalog.kept_for(head.state) <= glance.now + 1:
        await purge.add(summary)
    elif span := await lookup.whole(engine, summary):  # The retention has grown: writing it lists it anew.
        await commit.commit(engine, span, [Piece(span.head, span.items)])


async def _purge_range(glance: Glance, entry: Entity, until: float) -> None:
    engine, fields = glance.engine, entry.fields
    ripe_at = float(fields["ended"]) + engine.catalog.retention  # type: ignore[arg-type]
    if ripe_at > glance.now + 1:
        later = layout.entry(layout.PURGES, ripe_at, layout.subject_of(entry.key, layout.PURGES))
        await engine.table.write(glance.partition, [Write("upsert", later, fields)])
    else:
        purge = _Purge(engine, glance.shard)
        spans = lookup.scan_summaries(engine, glance.shard, str(fields["start"]), str(fields["stop"]), young.UNLISTED)
        await purge.run(spans, lambda head: True, until)
        if not purge.complete:
            return
    await repair.drop_entry(glance, entry)


async def _purge_batch(glance: Glance, entry: Entity, batch: str, until: float) -> None:
    engine, document = glance.engine, batches.row(batch)
    stored = await engine.table.get(document.partition, document.key)
    record = documents.read(stored, batches.Record)
    if record is None or entry.key not in document.entries(record):
        await repair.drop_entry(glance, entry)
        return
    prefix, catalog = layout.group_spans(batch), engine.catalog
    purges = [_Purge(engine, shard) for shard in record.shards]

    # A producer that failed can be retried for as long as it is kept, and must then find its batch whole.
    least = catalog.failed_retention + TICK if record.error and record.producer else 0
    if record.finished + least > glance.now + 1:
        await document.swap(engine, stored, record, replace(record, wake=record.finished + least))
        return

    def is_ripe(head: Head) -> bool:
        return max(record.finished, head.ended) + catalog.kept_for(head.state) <= glance.now + 1

    kept = await each(
        purges, lambda p: p.run(lookup.scan_summaries(engine, p.shard, prefix, past(prefix)), is_ripe, until)
    )
    if not all(purge.complete for purge in purges):
        return
    later = [
        at
        for kept_for in (catalog.retention, catalog.failed_retention)
        if (at := record.finished + kept_for) > glance.now + 1
    ]
    if any(kept) or record.finished + catalog.retention > glance.now + 1:
        thinned = record.thinned or any("succeeded" in purge.states for purge in purges)
        wake = min(later, default=glance.now + TICK)
        await document.swap(engine, stored, record, replace(record, wake=wake, thinned=thinned))
        return
    leftovers = [layout.TOTALS + batch, *(layout.fence_key(batch, token) for token in record.fences)]
    deletes = [(shard, Write("delete", key)) for shard in SHARDS for key in leftovers if shard in record.shards]
    await each(deletes, lambda delete: engine.table.write(layout.partition(delete[0]), [delete[1]]))
    await document.swap(engine, stored, record, None)


async def purge_ripe(glance: Glance, until: float) -> None:
    start, stop = glance.ripe(layout.PURGES)
    while entries := await glance.take(start, stop, 30):
        subjects = {layout.subject_of(entry.key, layout.PURGES): entry for entry in entries}
        span_keys = [subject for subject in subjects if subject.startswith(layout.SPANS)]
        summaries = {s.key: s for s in await lookup.get_summaries(glance.engine, glance.shard, span_keys)}
        purge = _Purge(glance.engine, glance.shard)
        for subject, entry in subjects.items():
            if subject.startswith(layout.SPANS):
                await contained(_purge_span(glance, purge, entry, summaries.get(subject)))
            elif subject.startswith(layout.BATCHES):
                await contained(_purge_batch(glance, entry, subject.removeprefix(layout.BATCHES), until))
            else:
                await contained(_purge_range(glance, entry, until))
        await purge.flush()
        if len(entries) < 30 or glance.engine.monotonic() > until:
            return
        start = entries[-1].key + " "
