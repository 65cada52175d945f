"""One query over a shard's lists, which answers all of an idle tick's questions."""

from dataclasses import dataclass, field

from drumbeat.engine import layout
from drumbeat.engine.core import Engine
from drumbeat.storage.ports import Entity
from drumbeat.storage.reading import past, take

_ROWS = 100


@dataclass
class Glance:
    engine: Engine
    shard: int
    now: float
    seen: list[tuple[str, str, list[Entity]]] = field(default_factory=list)  # Ranges, with all their rows.

    @classmethod
    async def at(cls, engine: Engine, shard: int) -> "Glance":
        glance = cls(engine, shard, engine.now())
        await glance.take(glance.ripe(layout.PURGES)[0], past(layout.PURGES), _ROWS)
        return glance

    @property
    def partition(self) -> str:
        return layout.partition(self.shard)

    def ripe(self, in_list: str, before: float | None = None) -> tuple[str, str]:
        """The range of a list's entries whose time has come."""
        edge = layout.entry(in_list, self.now if before is None else before, "")
        return (edge, past(in_list)) if in_list == layout.PURGES else (in_list, past(edge))

    async def take(self, start: str, stop: str, count: int) -> list[Entity]:
        """From what has been seen, if that is enough. A new query looks on past `stop`, for later questions."""
        for known_from, known_until, rows in self.seen:
            within = [row for row in rows if start <= row.key < stop]
            if known_from <= start and (stop <= known_until or len(within) >= count):
                return within[:count]
        end, most = max(stop, self.ripe(layout.WAKES)[1]), max(count, _ROWS)
        rows = await take(self.engine.table, self.partition, start, end, most)
        self.seen = [*self.seen[:1], *self.seen[1:][-3:], (start, end if len(rows) < most else rows[-1].key, rows)]
        return [row for row in rows if row.key < stop][:count]

    async def lists(self, start: str, stop: str, queries: int) -> tuple[dict[str, Entity], str]:
        """The head of each sent list or gate list in a range, and where to go on if there may be more."""
        heads: dict[str, Entity] = {}
        for _ in range(queries):
            rows = await self.take(start, stop, _ROWS // 2)
            for row in rows:
                heads.setdefault(layout.list_of(row.key), row)
            if len(rows) < _ROWS // 2:
                return heads, ""
            start = past(layout.list_of(rows[-1].key))
        return heads, start
