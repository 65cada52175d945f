"""What is paused: one row, which a busy process re-reads every couple of seconds."""

from collections.abc import Collection

from msgspec import Struct

from drumbeat.engine import layout
from drumbeat.engine.core import Engine
from drumbeat.engine.documents import Document
from drumbeat.engine.ids import digest
from drumbeat.engine.span import Head, Item
from drumbeat.engine.transitions import group_by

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


async def holding(engine: Engine, head: Head, items: list[Item]) -> dict[Pause | None, list[Item]]:
    """The jobs by the pause that holds them. Empty if none is held."""
    if not (paused := await recent(engine)):
        return {}
    shared = [("queue", head.queue), *(("job", name) for name in engine.catalog.names_of(head.name))]

    def pause_of(item: Item) -> Pause | None:
        return next((pause for pause in (*shared, ("tenant", head.tenant_of(item) or "")) if pause in paused), None)

    held = group_by(items, pause_of) if head.mixed else {pause_of(items[0]): items}
    return held if any(held) else {}


async def change(engine: Engine, add: Collection[Pause] = (), remove: Collection[Pause] = ()) -> None:
    def changed(old: _Record | None) -> _Record:
        return _Record(tuple(sorted({*(old.paused if old else ()), *add} - {*remove})))

    _remember(engine, engine.monotonic(), await _ROW.update(engine, changed))
