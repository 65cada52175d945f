"""Reads by status. Each process adds its own to the hour's row twice a minute, and the rows are reused daily."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import Struct

from drumbeat.cached import background
from drumbeat.engine import documents
from drumbeat.engine.core import Engine
from drumbeat.engine.documents import Document
from drumbeat.errors import Unavailable
from drumbeat.storage.reading import scan

STATUSES = ("fresh", "stale", "miss")

_PARTITION = "reads"
_HOUR = 3600
_HOURS = 24
_SAVE_AFTER = 30.0
_STAMPS_KEPT = 16

Counts = dict[str, dict[str, int]]


class _Hour(Struct, frozen=True):
    hour: int
    counts: Counts
    stamps: tuple[str, ...] = ()  # Of the last additions, so that one whose reply was lost counts once.


class Tally:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.unsaved: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, name: str, status: str, reads: int) -> None:
        self.unsaved[name][status] += reads
        if self._engine.tuning.clock_runs:
            background.defer(self.save, _SAVE_AFTER)

    async def save(self) -> None:
        engine, saving = self._engine, _sum(self.unsaved)
        hour, stamp = int(engine.now() // _HOUR), engine.ids.token()

        def added(old: _Hour | None) -> _Hour:
            old = old if old and old.hour >= hour else _Hour(hour, {})
            stamps = (stamp, *old.stamps[:_STAMPS_KEPT])
            return old if stamp in old.stamps else _Hour(old.hour, _sum(old.counts, saving), stamps)

        try:
            await Document(_PARTITION, f"{hour % _HOURS:02d}", _Hour).update(engine, added)
        except Unavailable:
            return  # They leave with the next reads.
        for name, counts in saving.items():
            self.unsaved[name].subtract(counts)


def tally_of(engine: Engine) -> Tally:
    tally: Tally = engine.parts.get(Tally) or engine.parts.setdefault(Tally, Tally(engine))
    return tally


async def read_counts(engine: Engine) -> Counts:
    """For the dashboard: `{name: {"fresh": n, "stale": n, "miss": n}}` over the last 24 hours, in one query.

    Await it on the engine loop. Other processes' reads show within half a minute.
    """
    rows = [documents.read(row, _Hour) async for row in scan(engine.table, _PARTITION, "", None)]
    oldest = engine.now() // _HOUR - _HOURS
    return _sum(tally_of(engine).unsaved, *(row.counts for row in rows if row and row.hour > oldest))


def _sum(*parts: Mapping[str, Mapping[str, int]]) -> Counts:
    return {
        name: {status: sum(part.get(name, {}).get(status, 0) for part in parts) for status in STATUSES}
        for name in sorted({name for part in parts for name in part})
    }
