"""A search on a budget: it stops when it has cost enough, and says where to go on."""

import copy
import re
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, cast

from drumbeat.engine import layout, search
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import made_at
from drumbeat.engine.search import Filter, Match
from drumbeat.engine.span import Summary
from drumbeat.errors import InvalidArgument
from drumbeat.storage.ports import Entity, Page, Table

# Cost is counted in rows. A request costs about as much as several, and a query more than a point read.
_BUDGET = 2400
_GET, _QUERY = 6, 30
_JOBS_A_ROW = 20
_BYTES_A_ROW = 4000
_FIRST_ROWS_A_SHARD = 12
_MOST_ROWS_A_SHARD = 150
# Each row that an index names may take a request of its own.
_MOST_INDEXED_A_SHARD = 24
_LARGE_AT_ONCE = 4

_CURSOR = re.compile(r"([0-9a-f]{24})-([0-9]{10})-([0-9]{4})(?:-([0-9]{1,10}))?")


class Place(NamedTuple):
    """Just after a span, or after one position in it."""

    key: str
    position: int | None = None

    def __str__(self) -> str:
        span = self.key.removeprefix(layout.SPANS).replace("|", "-")
        return span if self.position is None else f"{span}-{self.position}"

    @classmethod
    def parse(cls, text: str) -> "Place":
        if not (found := _CURSOR.fullmatch(text)):
            raise InvalidArgument(f"{text!r:.80} is not a cursor. Pass the one that the last page gave.")
        return cls(layout.span_key(found[1], int(found[2]), int(found[3])), int(found[4]) if found[4] else None)

    @property
    def time(self) -> float:
        return made_at(layout.group_of(self.key))


class _Meter:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.spent = 0

    async def get(self, *args: Any, **options: Any) -> Entity | None:
        row = await self._table.get(*args, **options)
        size = sum(len(value) for value in row.fields.values() if isinstance(value, bytes)) if row else 0
        self.spent += _GET + size // _BYTES_A_ROW
        return row

    async def query(self, *args: Any, **options: Any) -> Page:
        page = await self._table.query(*args, **options)
        self.spent += _QUERY + len(page.rows)
        return page


class Browse:
    """After a walk, `stopped_at` is where the budget ran out, or None if the end was reached."""

    def __init__(self, engine: Engine, wanted: Filter, start: Place | None = None) -> None:
        self._meter = _Meter(engine.table)
        self._engine = copy.copy(engine)
        self._engine.table = cast(Table, self._meter)
        self._wanted = wanted
        self._start = start
        self.stopped_at: Place | None = None

    async def _pages(self) -> AsyncIterator[list[Summary]]:
        start, states = self._start, self._wanted.states
        resume: str | None = "" if start is None else start.key + " " * (start.position is None)
        most = _MOST_INDEXED_A_SHARD if states and "succeeded" not in states else _MOST_ROWS_A_SHARD
        rows_a_shard = _FIRST_ROWS_A_SHARD
        while resume is not None:
            page = await search.page(self._engine, self._wanted, resume, rows_a_shard)
            yield page.summaries
            resume, rows_a_shard = page.resume, most
            if resume and self._meter.spent >= _BUDGET:
                self.stopped_at = Place(resume.rstrip())
                return

    async def matches(self) -> AsyncIterator[Match]:
        loaded = 0
        async for summaries in self._pages():
            for some in _in_lots(summaries):
                before = self._meter.spent
                async for found in search.load(self._engine, self._wanted, some):
                    for match in filter(None, map(self._unseen, found)):
                        yield match
                loaded += self._meter.spent - before + sum(summary.size // _JOBS_A_ROW for summary in some)
                if loaded >= _BUDGET:
                    self.stopped_at = Place(some[-1].key)
                    return

    async def count(self) -> int:
        if self._wanted.looks_inside:
            return sum([len(match.items) async for match in self.matches()])
        return sum([await search.count_by_heads(self._engine, self._wanted, some) async for some in self._pages()])

    def _unseen(self, match: Match) -> Match | None:
        if self._start is None or self._start.position is None or match.span.key != self._start.key:
            return match
        items = [item for item in match.items if item.position > self._start.position]
        return Match(match.span, items) if items else None


def _in_lots(summaries: list[Summary]) -> list[list[Summary]]:
    """The first large span often fills a page, so it is read alone."""
    lots: list[list[Summary]] = [[]]
    room = 1
    for summary in summaries:
        if not room:
            lots.append([])
            room = _LARGE_AT_ONCE
        lots[-1].append(summary)
        room -= summary.whole is None
    return lots if summaries else []
