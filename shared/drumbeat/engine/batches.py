"""A batch's row, and how a batch comes to an end. `filling.py` puts the jobs in."""

import heapq
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from msgspec import Struct, field
from msgspec.structs import replace

from drumbeat.engine import documents, enqueue, layout, ledger, lookup
from drumbeat.engine.catalog import Request
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import LEASE, TICK, Engine, log
from drumbeat.engine.documents import Document
from drumbeat.engine.ids import SHARDS, home_shard
from drumbeat.engine.span import Item, Span, Time
from drumbeat.errors import NotFound
from drumbeat.storage.reading import past, take

FILLER_DIED = "The batch is incomplete: the process that was filling it died or lost touch with storage."


class Record(Struct, frozen=True, omit_defaults=True):
    name: str
    created: Time
    wake: Time  # When the tick must look at it, if at all: to see that its holders live, or to purge it.
    then: Request | None = None
    producer: str = ""
    shards: tuple[int, ...] = tuple(SHARDS)
    skipped: int = 0
    error: str = ""
    cancelled: bool = False
    fences: tuple[str, ...] = ()
    filler: str = ""  # Empty once it is sealed.
    # Until when each process that may add or revive jobs is trusted to be alive. The filler is one.
    holds: dict[str, Time] = field(default_factory=dict)
    finished: Time = 0
    thinned: bool = False  # Its jobs that succeeded have been purged, ahead of those that failed.
    then_group: str = ""  # The id of a `then` that is owed, and perhaps not stored yet.

    @property
    def is_finished(self) -> bool:
        return bool(self.finished) and not self.holds

    def error_at(self, now: float) -> str:
        return self.error or (FILLER_DIED if self.holds.get(self.filler, now) < now else "")

    def held(self, token: str, now: float) -> "Record":
        return replace(self, holds={**self.holds, token: now + LEASE}, wake=now + LEASE + 1)

    def released(self, now: float, *tokens: str) -> "Record":
        holds = {token: until for token, until in self.holds.items() if token not in tokens}
        return replace(self, holds=holds, wake=now + TICK)


def row(batch: str) -> Document[Record]:
    key = layout.batch_key(batch)

    def entries(record: Record) -> list[str]:
        at_rest = record.is_finished and not record.then_group
        return [layout.entry(layout.PURGES if at_rest else layout.WAKES, record.wake, key)] if record.wake else []

    return Document(layout.partition(home_shard(batch)), key, Record, entries)


async def amend(engine: Engine, batch: str, change: Callable[[Record], Record]) -> Record | None:
    return await row(batch).update(engine, lambda old: old and change(old))


async def require(engine: Engine, batch: str) -> Record:
    if record := await row(batch).get(engine):
        return record
    raise NotFound(f"There is no batch {batch}. Check the id and the namespace; it may have been purged.")


async def _has_open(engine: Engine, batch: str, shard: int) -> bool:
    prefix = layout.index("open") + layout.group_spans(batch)
    return bool(await take(engine.table, layout.partition(shard), prefix, past(prefix), 1))


def _purge_time(engine: Engine, finished: float) -> float:
    return finished + max(2 * TICK, min(engine.catalog.retention, engine.catalog.failed_retention))


async def finish_if_done(engine: Engine, batch: str, likely_open: int | None = None) -> None:
    if likely_open is not None and await _has_open(engine, batch, likely_open):
        return
    document = row(batch)
    while True:
        # Read first: whoever adds or revives jobs after this changes the row, and the swap fails.
        stored = await engine.table.get(document.partition, document.key)
        record = documents.read(stored, Record)
        if record is None or record.holds:
            return
        if record.finished:
            break
        if any(await each(record.shards, lambda shard: _has_open(engine, batch, shard))):
            return
        await _deliver_then(engine, batch, record)
        if record.then_group:
            continue
        now = engine.now()
        owed = engine.ids.group(now) if record.then and not record.error else ""
        done = replace(record, finished=now, then_group=owed, wake=now + TICK if owed else _purge_time(engine, now))
        if await document.swap(engine, stored, record, done):
            await _deliver_then(engine, batch, done)
            await _log_summary(engine, batch, done)
            return
    await _deliver_then(engine, batch, record)


async def _deliver_then(engine: Engine, batch: str, record: Record) -> None:
    def delivered(fresh: Record) -> Record:
        if fresh.then_group != record.then_group:
            return fresh
        wake = _purge_time(engine, fresh.finished) if fresh.is_finished else fresh.wake
        return replace(fresh, then_group="", wake=wake)

    if record.then and record.then_group:
        await enqueue.deliver(engine, record.then_group, engine.now(), [record.then])
        await amend(engine, batch, delivered)


async def _log_summary(engine: Engine, batch: str, record: Record) -> None:
    states = (await ledger.total(engine, batch, record.shards)).by_state()
    summary = f"{states['succeeded']:,} of {states.total():,} succeeded"
    summary += "".join(f", {states[state]:,} {state}" for state in ("failed", "cancelled") if states[state])
    note = f" {record.error}" if record.error else ""
    log.info("Batch %s of %s has ended: %s.%s", batch, record.name, summary, note, extra={"batch_id": batch})


async def attend(engine: Engine, batch: str) -> None:
    """The tick's look at a batch, in case whoever was filling or reviving it died."""
    now = engine.now()

    def without_the_dead(record: Record) -> Record:
        dead = [token for token, until in record.holds.items() if until < now]
        return replace(record.released(now, *dead), error=record.error_at(now), finished=0) if dead else record

    checked = await amend(engine, batch, without_the_dead)
    await finish_if_done(engine, batch)

    def watched(record: Record) -> Record:
        if record.is_finished and not record.then_group:
            return record
        # With only its jobs left to end it, it needs no watching: the end of each span leaves the tick a note.
        settled = record == checked and not (record.holds or record.then_group)
        return replace(record, wake=0 if settled else now + TICK)

    await amend(engine, batch, watched)


@dataclass
class Reviving:
    """Keeps a batch from finishing while jobs of it are brought back, one span after another."""

    engine: Engine
    batch: str
    token: str
    renewed: float = float("-inf")
    revived_any: bool = False

    async def hold(self) -> None:
        if (now := self.engine.now()) - self.renewed > LEASE / 4:
            await amend(self.engine, self.batch, lambda record: record.held(self.token, now))
            self.renewed = now

    async def release(self) -> None:
        def released(record: Record) -> Record:
            record = record.released(self.engine.now(), self.token)
            if self.revived_any:
                return replace(record, finished=0)
            return replace(record, wake=_purge_time(self.engine, record.finished)) if record.is_finished else record

        await amend(self.engine, self.batch, released)
        await finish_if_done(self.engine, self.batch)


@asynccontextmanager
async def reviving(engine: Engine) -> AsyncIterator[Callable[[str], Reviving]]:
    """After an error the holds are left to lapse, which reopens their batches."""
    held: dict[str, Reviving] = {}
    yield lambda batch: held.setdefault(batch, Reviving(engine, batch, engine.ids.token()))
    await each(held.values(), Reviving.release)


async def succeeded(engine: Engine, batch: str) -> AsyncIterator[tuple[Span, list[Item]]]:
    """The batch's spans that have succeeded, in key order over all its shards."""
    record = await require(engine, batch)
    if record.thinned:
        raise NotFound(f"Results of batch {batch} have passed their retention. App(retention=...) keeps them longer.")
    prefix = layout.group_spans(batch)
    scans = {
        shard: lookup.scan_spans(engine, shard, prefix, past(prefix), [("state", "eq", "succeeded")])
        for shard in record.shards
    }
    fronts: list[tuple[str, int, Span]] = []

    async def advance(shard: int) -> None:
        if span := await anext(scans[shard], None):
            heapq.heappush(fronts, (span.key, shard, span))

    await each(scans, advance)
    while fronts:
        _, shard, span = heapq.heappop(fronts)
        yield span, span.items
        await advance(shard)
