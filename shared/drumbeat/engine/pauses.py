"""What is paused: one row, which a busy process re-reads every couple of seconds."""

from collections.abc import Collection

from msgspec import Struct

from drumbeat.engine import layout
from drumbeat.engine.core import Engine
from drumbeat.engine.documents import Document
from drumbeat.engine.ids import digest
from drumbeat.engine.span import Head

Pause = tuple[str, str]  # "queue", "job" or "tenant", and its name.

_FRESH_FOR = 2.0


class _Record(Struct, frozen=True):
    paused: tuple[Pause, ...] = ()


_ROW = Document(layout.CONTROL, "pauses", _Record)


def gate(pause: Pause) -> str:
    return f"p.{digest(*pause)}"


def _remember(engine: Engine, read_at: float, record: _Record | None) -> frozenset[Pause]:
    engine.pauses = read_at, frozenset(record.paused if record else ())
    return engine.pauses[1]


async def read(engine: Engine) -> frozenset[Pause]:
    async def flush(readers: list[None]) -> list[frozenset[Pause]]:
        return [_remember(engine, engine.monotonic(), await _ROW.get(engine))] * len(readers)

    return await engine.pause_reads.submit(None, None, flush)


async def recent(engine: Engine) -> frozenset[Pause]:
    if engine.pauses and engine.monotonic() - engine.pauses[0] < _FRESH_FOR:
        return engine.pauses[1]
    return await read(engine)


async def holding(engine: Engine, head: Head) -> Pause | None:
    if not (paused := await recent(engine)):
        return None
    jobs = [("job", name) for name in engine.catalog.names_of(head.name)]
    return next((p for p in [("queue", head.queue), *jobs, ("tenant", head.tenant or "")] if p in paused), None)


async def change(engine: Engine, add: Collection[Pause] = (), remove: Collection[Pause] = ()) -> None:
    def changed(old: _Record | None) -> _Record:
        return _Record(tuple(sorted({*(old.paused if old else ()), *add} - {*remove})))

    _remember(engine, engine.monotonic(), await _ROW.update(engine, changed))
