"""How many jobs there are, and how long the oldest have waited, at a cost that does not grow with either."""

from dataclasses import dataclass, field

from drumbeat.engine import batches, documents, layout, ledger, lookup, young
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.glance import Glance
from drumbeat.engine.ids import SHARDS
from drumbeat.engine.span import SUMMARY_COLUMNS, Head, Summary, read_summary
from drumbeat.storage.reading import past, take

_YOUNG_A_SHARD = 250
_GATES_LOOKED_AT = 16
_OVERDUE_LOOKED_AT = 16


@dataclass
class Census:
    """`capped` says that some young spans went uncounted. `due_since` is by queue."""

    tally: ledger.Tally
    capped: bool = False
    due_since: dict[str, float] = field(default_factory=dict)

    def saw_waiting(self, head: Head, now: float) -> None:
        due = head.sent or head.wake if head.step else head.due
        if head.is_waiting and not (head.awaits or head.follows) and 0 < due <= now:
            self.due_since[head.queue] = min(due, self.due_since.get(head.queue, due))


async def _young(engine: Engine, shard: int) -> tuple[list[Summary], bool]:
    """If they are too many, the unfinished ones matter most."""
    partition, oldest = layout.partition(shard), await young.boundary(engine, shard)
    rows = {}
    for where in (young.UNLISTED, young.UNFINISHED):
        read = await take(
            engine.table, partition, layout.SPANS, oldest, _YOUNG_A_SHARD, select=SUMMARY_COLUMNS, where=where
        )
        rows.update({row.key: row for row in read})
        if len(read) < _YOUNG_A_SHARD:
            break
    return lookup.readable(shard, rows.values(), read_summary), len(rows) >= _YOUNG_A_SHARD


async def count(engine: Engine) -> Census:
    await engine.storage.sync_clock()
    census = Census(await ledger.total(engine))
    for summaries, capped in await each(SHARDS, lambda shard: _young(engine, shard)):
        census.capped |= capped
        for summary in summaries:
            census.tally.count(summary.head, summary.size)
            census.saw_waiting(summary.head, engine.now())
            if summary.head.has_ended:
                census.tally.record(summary.head.state, summary.size, summary.head.ended)
    return census


async def add_waits(engine: Engine, census: Census) -> None:
    """Look at the front of each queue, at those longest behind a gate, and at any that the tick has not woken."""
    fronts: dict[str, tuple[float, int, str]] = {}
    overdue: list[tuple[float, int, str]] = []

    async def look(shard: int) -> None:
        glance = await Glance.at(engine, shard)
        sent, _ = await glance.lists(layout.SENT, past(layout.SENT), len(engine.catalog.lanes))
        gated, _ = await glance.lists(past(layout.GATES + "a"), past(layout.GATES), 2)
        for in_list, row in (sent | gated).items():
            front = layout.time_of(row.key, in_list), shard, layout.subject_of(row.key, in_list)
            fronts[in_list] = min(front, fronts.get(in_list, front))
        for row in await glance.take(*glance.ripe(layout.WAKES), _OVERDUE_LOOKED_AT):
            if (subject := layout.subject_of(row.key, layout.WAKES)).startswith(layout.SPANS):
                overdue.append((layout.time_of(row.key, layout.WAKES), shard, subject))

    await each(SHARDS, look)
    queued = [front for in_list, front in fronts.items() if in_list.startswith(layout.SENT)]
    gated = sorted(front for in_list, front in fronts.items() if in_list.startswith(layout.GATES))
    chosen = [*queued, *gated[:_GATES_LOOKED_AT], *sorted(overdue)[:_OVERDUE_LOOKED_AT]]
    for summaries in await each(chosen, lambda front: lookup.get_summaries(engine, front[1], [front[2]])):
        for summary in summaries:
            census.saw_waiting(summary.head, engine.now())


async def newest_batches(engine: Engine, after: str, most: int) -> list[tuple[str, batches.Record]]:
    """Those older than the batch `after`, if that is given."""
    start = layout.batch_key(after) + " " if after else layout.BATCHES
    found = await each(
        SHARDS, lambda shard: take(engine.table, layout.partition(shard), start, past(layout.BATCHES), most)
    )
    rows = sorted((row for rows in found for row in rows), key=lambda row: row.key)
    records = ((row.key.removeprefix(layout.BATCHES), documents.read(row, batches.Record)) for row in rows)
    return [(batch, record) for batch, record in records if record][:most]


async def batch_tallies(engine: Engine, wanted: list[tuple[str, batches.Record]]) -> dict[str, ledger.Tally]:
    """For batches that are neighbours in time, whose totals are neighbours too: two queries a shard for them all."""
    tallies = {batch: ledger.Tally() for batch, _ in wanted}

    async def read(shard: int) -> None:
        partition, first, last = layout.partition(shard), min(tallies), max(tallies)
        totals = await take(engine.table, partition, layout.TOTALS + first, past(layout.TOTALS + last), 1000)
        deltas = await take(
            engine.table, partition, layout.DELTAS, past(layout.DELTAS), 1000, where=[("batch", "ge", first)]
        )
        for row in (*totals, *deltas):
            batch = str(row.fields.get("batch") or row.key.removeprefix(layout.TOTALS))
            if batch in tallies:
                tallies[batch].add(documents.read(row, ledger.Tally) or ledger.Tally())

    await each({shard for _, record in wanted for shard in record.shards}, read)
    return tallies
