"""Counts. A transaction adds a row of what it changed, and those are folded into a few totals.

So counting costs the same whatever is stored, and workers never contend for a counter.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

from msgspec import Struct, field

from drumbeat.engine import documents, layout
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import SHARDS, is_group
from drumbeat.engine.span import Head
from drumbeat.storage.ports import MAX_WRITES, Condition, Entity, Refused, Write
from drumbeat.storage.reading import get_many, past, scan, take

K = TypeVar("K")

FOLD_SIZE = 90
MINUTES_KEPT = 180
HOURS_KEPT = 30 * 24


class Tally(Struct, omit_defaults=True):
    """`jobs` is by (name, queue, state). `minutes` and `hours` are by (number since the epoch, event)."""

    jobs: dict[tuple[str, str, str], int] = field(default_factory=dict)
    minutes: dict[tuple[int, str], int] = field(default_factory=dict)
    hours: dict[tuple[int, str], int] = field(default_factory=dict)

    def count(self, head: Head, jobs: int) -> None:
        _add(self.jobs, [((head.name, head.queue, head.state), jobs)])

    def record(self, event: str, jobs: int, time: float) -> None:
        _add(self.minutes, [((int(time // 60), event), jobs)])
        _add(self.hours, [((int(time // 3600), event), jobs)])

    def add(self, other: "Tally") -> None:
        _add(self.jobs, other.jobs.items())
        _add(self.minutes, other.minutes.items())
        _add(self.hours, other.hours.items())

    def by_state(self) -> Counter[str]:
        states: Counter[str] = Counter()
        for (_, _, state), jobs in self.jobs.items():
            states[state] += jobs
        return states


def _add(counts: dict[K, int], changes: Iterable[tuple[K, int]]) -> None:
    for key, change in changes:
        if total := counts.get(key, 0) + change:
            counts[key] = total
        else:
            counts.pop(key, None)


def delta(engine: Engine, shard: int, tally: Tally, batch: str = "") -> list[Write]:
    if not tally.jobs:
        return []
    engine.unfolded[shard] += 1
    key = layout.entry(layout.DELTAS, engine.now(), engine.ids.token())
    return [Write("insert", key, {"batch": batch, **documents.columns(tally)})]


async def fold(engine: Engine, shard: int, deltas: list[Entity]) -> None:
    """Fold the first of `deltas`, as many as one transaction holds."""
    partition = layout.partition(shard)
    sums: dict[str, Tally] = {layout.TOTALS: Tally()}
    writes: list[Write] = []
    for row in deltas:
        if len(writes) + len(sums) + 2 > MAX_WRITES:
            break
        tally = documents.read(row, Tally) or Tally()
        sums[layout.TOTALS].add(tally)
        if is_group(batch := row.fields.get("batch")):
            sums.setdefault(f"{layout.TOTALS}{batch!s}", Tally()).add(Tally(tally.jobs))
        writes.append(Write("delete", row.key))
    rows = await get_many(engine.table, partition, sums)
    now = engine.now()
    for key, total in sums.items():
        total.add(documents.read(rows.get(key), Tally) or Tally())
        total.minutes = {at: n for at, n in total.minutes.items() if at[0] >= now // 60 - MINUTES_KEPT}
        total.hours = {at: n for at, n in total.hours.items() if at[0] >= now // 3600 - HOURS_KEPT}
        writes.append(documents.write(key, rows.get(key), documents.columns(total)))
    with suppress(Refused):  # Someone else folded them.
        await engine.table.write(partition, writes)


async def fold_own(engine: Engine) -> None:
    """A process folds as many rows as it adds, so they stay few between ticks."""
    for shard in [shard for shard, added in engine.unfolded.items() if added >= FOLD_SIZE]:
        engine.unfolded[shard] = 0
        partition = layout.partition(shard)
        if deltas := await take(engine.table, partition, layout.DELTAS, past(layout.DELTAS), MAX_WRITES):
            await fold(engine, shard, deltas)


async def _shard_total(engine: Engine, shard: int, batch: str) -> Tally:
    partition, key = layout.partition(shard), layout.TOTALS + batch
    where: list[Condition] = [("batch", "eq", batch)] if batch else []
    etag = None
    while True:
        deltas = [row async for row in scan(engine.table, partition, layout.DELTAS, past(layout.DELTAS), where=where)]
        folded = await engine.table.get(partition, key)
        before, etag = etag, folded and folded.etag
        if not deltas or etag == before:  # Otherwise some of these may have been folded in since.
            break
    total = Tally()
    for row in (folded, *deltas):
        total.add(documents.read(row, Tally) or Tally())
    return total


async def total(engine: Engine, batch: str = "", shards: Iterable[int] = SHARDS) -> Tally:
    """Of one batch, or else of all spans but the young ones that are on no list yet."""
    result = Tally()
    for tally in await each(shards, lambda shard: _shard_total(engine, shard, batch)):
        result.add(tally)
    return result
