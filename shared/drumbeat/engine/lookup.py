"""Reading spans: by key, by a job's id, and in order."""

import math
import re
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import TypeVar

from drumbeat.engine import layout
from drumbeat.engine.core import Engine, log
from drumbeat.engine.ids import JobId
from drumbeat.engine.packing import Unreadable
from drumbeat.engine.span import SUMMARY_COLUMNS, Item, Span, Summary, read_span, read_summary
from drumbeat.errors import NotFound
from drumbeat.storage.ports import MAX_PAGE, Condition, Entity
from drumbeat.storage.reading import get_many, past, scan

T = TypeVar("T")

_BYTES_A_PAGE = 1_000_000


def readable(shard: int, rows: Iterable[Entity | None], read: Callable[[int, Entity], T]) -> list[T]:
    """A damaged row is left as it is, and stops nothing."""
    found = []
    for row in filter(None, rows):
        try:
            if not re.match(layout.SPAN_KEY, row.key):
                raise Unreadable("that is not a span's key")
            found.append(read(shard, row))
        except Unreadable as error:
            log.error("Row %r of the jobs table is damaged, and is ignored: %s", row.key, error)
    return found


async def get_span(engine: Engine, shard: int, key: str) -> Span | None:
    row = await engine.table.get(layout.partition(shard), key)
    return next(iter(readable(shard, [row], read_span)), None)


async def get_summaries(engine: Engine, shard: int, keys: Iterable[str]) -> list[Summary]:
    rows = await get_many(engine.table, layout.partition(shard), keys, SUMMARY_COLUMNS)
    return readable(shard, (rows[key] for key in sorted(rows)), read_summary)


async def whole(engine: Engine, summary: Summary) -> Span | None:
    return summary.whole or await get_span(engine, summary.shard, summary.key)


async def scan_summaries(
    engine: Engine, shard: int, start: str, stop: str, where: Sequence[Condition] = ()
) -> AsyncIterator[Summary]:
    async for row in scan(engine.table, layout.partition(shard), start, stop, select=SUMMARY_COLUMNS, where=where):
        for summary in readable(shard, [row], read_summary):
            yield summary


async def scan_spans(
    engine: Engine, shard: int, start: str, stop: str, where: Sequence[Condition] = ()
) -> AsyncIterator[Span]:
    """In key order, in pages sized to the rows. A job that moves meanwhile may come twice, never not at all."""
    limit, more = 4, None
    while True:
        page = await engine.table.query(layout.partition(shard), start, stop, limit=limit, where=where, more=more)
        for row in page.rows:
            for span in readable(shard, [row], read_span):
                yield span
        if (more := page.more) is None:
            return
        size = sum(len(value) for row in page.rows for value in row.fields.values() if isinstance(value, bytes))
        limit = min(MAX_PAGE, limit * 8, max(1, _BYTES_A_PAGE * len(page.rows) // (size + 1)) if size else limit)


async def in_input_order(found: AsyncIterator[tuple[Span, list[Item]]]) -> AsyncIterator[list[tuple[Span, Item]]]:
    """Pages of jobs, a batch's in input order and others newest first, from spans that come in key order."""
    waiting: list[tuple[Span, Item]] = []

    def before(position: float) -> list[tuple[Span, Item]]:
        waiting.sort(key=lambda job: job[1].position)
        ready = waiting[: bisect_left(waiting, position, key=lambda job: job[1].position)]
        del waiting[: len(ready)]
        return ready if ready and ready[0][0].head.batch else ready[::-1]

    group, sort_at = "", 0
    async for span, items in found:
        # No span holds a job from before the position in its key.
        if span.group != group or (span.head.batch and len(waiting) >= sort_at):
            if ready := before(layout.start_of(span.key) if span.group == group else math.inf):
                yield ready
            group, sort_at = span.group, 2 * len(waiting) + 50
        waiting += [(span, item) for item in items]
    if waiting:
        yield before(math.inf)


async def locate(engine: Engine, job: JobId) -> Span | None:
    """The span that holds a job."""
    if not job.position:
        span = await get_span(engine, job.shard, layout.span_key(job.group, 0))
        if span and span.item(job.position):
            return span
    position = layout.padded(job.position)
    start = layout.span_key(job.group, max(0, job.position - layout.WIDEST_SPAN))
    stop = past(f"{layout.group_spans(job.group)}{position}|")
    async for span in scan_spans(engine, job.shard, start, stop, [("last", "ge", position)]):
        if span.item(job.position):
            return span
    return None


async def require(engine: Engine, job: JobId) -> Span:
    if span := await locate(engine, job):
        return span
    raise NotFound(f"There is no job {job}. Check the id and the namespace; its history may have been purged.")


async def locate_all(engine: Engine, jobs: Iterable[JobId]) -> dict[JobId, Span]:
    """Neighbours share a span, so each span is read once."""
    wanted = set(jobs)
    found: dict[JobId, Span] = {}
    for job in sorted(wanted):
        if job not in found and (span := await locate(engine, job)):
            held = (JobId(job.group, job.shard, item.position) for item in span.items)
            found.update((neighbour, span) for neighbour in held if neighbour in wanted)
    return found
