"""One query over a shard's lists, which answers all of an idle tick's questions."""

from dataclasses import dataclass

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
    rows: list[Entity]
    known_until: str

    @classmethod
    async def at(cls, engine: Engine, shard: int) -> "Glance":
        glance = cls(engine, shard, engine.now(), [], "")
        start, stop = glance.ripe(layout.PURGES)[0], glance.ripe(layout.WAKES)[1]
        glance.rows = await take(engine.table, glance.partition, start, stop, _ROWS)
        glance.known_until = stop if len(glance.rows) < _ROWS else glance.rows[-1].key
        return glance

    @property
    def partition(self) -> str:
        return layout.partition(self.shard)

    def ripe(self, in_list: str, before: float | None = None) -> tuple[str, str]:
        """The range of a list's entries whose time has come."""
        edge = layout.entry(in_list, self.now if before is None else before, "")
        return (edge, past(in_list)) if in_list == layout.PURGES else (in_list, past(edge))

    async def take(self, start: str, stop: str, count: int) -> list[Entity]:
        """As of the glance, if that saw enough of the range."""
        seen = [row for row in self.rows if start <= row.key < stop]
        if stop <= self.known_until or len(seen) >= count:
            return seen[:count]
        return await take(self.engine.table, self.partition, start, stop, count)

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
