"""Finding jobs, newest first, a bounded page at a time."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from drumbeat.codec import display_unknown
from drumbeat.engine import layout, lookup, young
from drumbeat.engine.catalog import Catalog
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import SHARDS, newest_first
from drumbeat.engine.span import SUMMARY_COLUMNS, Head, Item, Span, Summary, read_summary
from drumbeat.options import State
from drumbeat.storage.ports import WRITTEN, Condition
from drumbeat.storage.reading import past, take
from drumbeat.times import moment

_ROWS_A_SHARD = 250
_SPANS_AT_ONCE = 8
_CLOCK_SLACK = 60


@dataclass(frozen=True)
class Filter:
    names: tuple[str, ...] = ()
    states: tuple[State, ...] = ()
    queue: str | None = None
    tenant: str | None = None
    correlation_id: str | None = None
    batch: str | None = None
    text: str | None = None  # Already case-folded.
    since: float | None = None  # Both by when the job was enqueued.
    until: float | None = None

    def fits(self, head: Head) -> bool:
        return (
            (not self.names or head.name in self.names)
            and (not self.states or head.state in self.states)
            and self.queue in (None, head.queue)
            and (head.mixed or self.tenant in (None, head.tenant))
            and (self.since is None or head.enqueued >= self.since)
            and (self.until is None or head.enqueued <= self.until)
        )

    @property
    def looks_inside(self) -> bool:
        return self.text is not None or self.correlation_id is not None

    def matching(self, catalog: Catalog, span: Span) -> list[Item]:
        """Not for the engine loop if it looks at text, which may be long."""
        if not self.fits(span.head):
            return []
        items = span.items
        if self.tenant is not None and span.head.mixed:
            items = [item for item in items if span.head.tenant_of(item) == self.tenant]
        if self.correlation_id is not None:
            items = [i for i in items if i.context and i.context.correlation_id == self.correlation_id]
        if self.text is not None:
            definition = catalog.jobs.get(span.head.name)
            masked = definition.signature.display if definition else display_unknown
            items = [item for item in items if _mentions(item, self.text, masked)]
        return items


def _mentions(item: Item, text: str, masked: Callable[[bytes], object]) -> bool:
    as_json = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

    def occurs_in(arguments: bytes) -> bool:
        folded = arguments.decode(errors="replace").casefold()
        return text in folded or as_json in folded

    # A match must hold with secrets masked too, or searching would reveal them letter by letter.
    if occurs_in(item.args) and occurs_in(msgspec.json.encode(masked(item.args))):
        return True
    return any(text in f"{error.type}: {error.text}".casefold() for error in item.errors)


class Page(NamedTuple):
    """`resume` is the key that the next page starts at, or None at the end. `rows` is how many were looked at."""

    summaries: list[Summary]
    resume: str | None
    rows: int


class Match(NamedTuple):
    span: Span
    items: list[Item]


async def page(engine: Engine, wanted: Filter, resume: str, rows_a_shard: int, only: Sequence[Condition] = ()) -> Page:
    """Spans whose heads fit. States other than succeeded have indexes, so they never pass over history."""
    start = layout.group_spans(wanted.batch) if wanted.batch else layout.SPANS
    stop = past(start)
    if wanted.until is not None:
        start = max(start, layout.SPANS + newest_first(wanted.until + 1))
    start = max(start, resume)
    kinds = {state if state in ("failed", "cancelled", "succeeded") else "open" for state in wanted.states}
    indexes = [] if "succeeded" in kinds else sorted(kinds)
    ends: list[str] = []
    listed_keys: dict[int, list[str]] = {shard: [] for shard in SHARDS}
    found: list[Summary] = []

    async def read_spans(shard: int, until: str, unlisted: bool) -> None:
        where = [*only, *young.UNFINISHED] if unlisted else only
        partition = layout.partition(shard)
        rows = await take(engine.table, partition, start, until, rows_a_shard, select=SUMMARY_COLUMNS, where=where)
        found.extend(lookup.readable(shard, rows, read_summary))
        ends.extend(row.key for row in rows[rows_a_shard - 1 :])

    async def read_shard(shard: int) -> None:
        if not indexes:
            await read_spans(shard, stop, unlisted=False)
        # A span can only go from unlisted to listed, so reading in this order misses none.
        if "open" in indexes and not wanted.batch and start < (oldest := await young.boundary(engine, shard)):
            await read_spans(shard, oldest, unlisted=True)
        for index in map(layout.index, indexes):
            rows = await take(
                engine.table, layout.partition(shard), index + start, index + stop, rows_a_shard, where=only
            )
            listed_keys[shard] += [row.key.removeprefix(index) for row in rows]
            ends.extend(row.key.removeprefix(index) for row in rows[rows_a_shard - 1 :])

    async def read_listed(shard: int) -> None:
        found.extend(await lookup.get_summaries(engine, shard, [key for key in listed_keys[shard] if key <= last]))

    if start >= stop:
        return Page([], None, 0)
    await each(SHARDS, read_shard)
    last = min(ends, default=stop)
    await each(SHARDS, read_listed)
    within = {summary.key: summary for summary in found if summary.key <= last}
    fitting = [within[key] for key in sorted(within) if wanted.fits(within[key].head)]
    return Page(fitting, last + " " if ends else None, len(within))


async def pages(engine: Engine, wanted: Filter, rows_a_shard: int = _ROWS_A_SHARD) -> AsyncIterator[Page]:
    # Keys cannot bound `since`, because an old batch may still be filling. Storage can pass over older rows, though.
    oldest = min(wanted.since or 0, engine.now()) - _CLOCK_SLACK
    only: list[Condition] = [(WRITTEN, "ge", moment(oldest))] if oldest > 0 else []
    resume: str | None = ""
    while resume is not None:
        found = await page(engine, wanted, resume, rows_a_shard, only)
        yield found
        resume, rows_a_shard = found.resume, min(4 * rows_a_shard, _ROWS_A_SHARD)


async def load(engine: Engine, wanted: Filter, summaries: list[Summary]) -> AsyncIterator[list[Match]]:
    """The matching jobs of these spans. Only a few large spans are in memory at a time."""
    at = 0
    while at < len(summaries):
        end, large = at, 0
        while end < len(summaries) and large < _SPANS_AT_ONCE:
            large += summaries[end].whole is None
            end += 1
        read = iter(await each([s for s in summaries[at:end] if not s.whole], lambda s: lookup.whole(engine, s)))
        spans = [span for summary in summaries[at:end] if (span := summary.whole or next(read))]

        def match(spans: list[Span] = spans) -> list[Match]:
            return [Match(span, items) for span in spans if (items := wanted.matching(engine.catalog, span))]

        if matched := await engine.executor.run(match) if wanted.text else match():
            yield matched
        at = end


async def matches(engine: Engine, wanted: Filter, limit: int | None = None) -> AsyncIterator[list[Match]]:
    """Each job at most once, though it may move while this looks."""
    group, seen = "", set[int]()
    async for found in pages(engine, wanted, min(limit or _ROWS_A_SHARD, _ROWS_A_SHARD)):
        async for loaded in load(engine, wanted, found.summaries):
            fresh = []
            for span, items in loaded:
                if span.group != group:
                    group, seen = span.group, set()
                elif len(seen) > 2 * layout.WIDEST_SPAN:
                    start = layout.start_of(span.key)
                    seen = {position for position in seen if position >= start}
                items = [item for item in items if item.position not in seen]
                if items := items[:limit] if span.head.batch else items[::-1][:limit][::-1]:
                    seen.update(item.position for item in items)
                    fresh.append(Match(span, items))
                    limit = limit and limit - len(items)
            if fresh:
                yield fresh
            if limit == 0:
                return


async def count_by_heads(engine: Engine, wanted: Filter, summaries: list[Summary]) -> int:
    """For a filter that does not look inside. Only spans of several tenants may have to be read."""
    mixed = [summary for summary in summaries if summary.head.mixed and wanted.tenant is not None]
    total = sum(summary.size for summary in summaries) - sum(summary.size for summary in mixed)
    return total + sum([len(match.items) async for found in load(engine, wanted, mixed) for match in found])


async def count(engine: Engine, wanted: Filter, limit: int | None = None) -> int:
    total = 0
    if wanted.looks_inside:
        async for found in matches(engine, wanted, limit):
            total += sum(len(match.items) for match in found)
        return total
    async for one in pages(engine, wanted):
        total += await count_by_heads(engine, wanted, one.summaries)
        if limit is not None and total >= limit:
            return limit
    return total
