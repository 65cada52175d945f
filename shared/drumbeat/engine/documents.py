"""Rows that hold one small record, changed by ETag."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from typing import Generic, NamedTuple, TypeVar

from drumbeat.engine import layout, packing
from drumbeat.engine.core import Engine, log
from drumbeat.storage.ports import Entity, Fields, Refused, Write

T = TypeVar("T")

_COLUMN = "record"


def columns(record: object) -> Fields:
    return {"format": layout.FORMAT, **packing.spread(_COLUMN, packing.encode(record))}


def read(row: Entity | None, kind: type[T]) -> T | None:
    """A damaged row reads as absent, so that it stops nothing and the next change mends it."""
    if row is None:
        return None
    try:
        return packing.decode(packing.gather(_COLUMN, row.fields), kind)
    except packing.Unreadable as error:
        log.error("Row %r of the jobs table is damaged, and is ignored: %s", row.key, error)
        return None


def write(key: str, row: Entity | None, fields: Fields) -> Write:
    return Write("replace", key, fields, row.etag) if row else Write("insert", key, fields)


def move_entries(before: Iterable[str], after: Iterable[str]) -> list[Write]:
    old, new = set(before), set(after)
    return [Write("delete", key) for key in sorted(old - new)] + [Write("upsert", key) for key in sorted(new - old)]


async def restore_entries(engine: Engine, partition: str, keys: Iterable[str]) -> None:
    """Put back rows that were deleted from outside, since a transaction cannot delete or merge what is missing."""
    for key in keys:
        await engine.table.write(partition, [Write("upmerge", key)])


class Document(NamedTuple, Generic[T]):
    partition: str
    key: str
    kind: type[T]
    # The list entries that a record has, which change in its transaction.
    entries: Callable[[T], Iterable[str]] = lambda record: ()

    async def get(self, engine: Engine) -> T | None:
        return read(await engine.table.get(self.partition, self.key), self.kind)

    async def update(self, engine: Engine, change: Callable[[T | None], T | None]) -> T | None:
        """Store what `change` returns; None deletes. After a lost reply it is run on its own result."""
        for conflicts in count(1):
            row = await engine.table.get(self.partition, self.key)
            old = read(row, self.kind)
            new = change(old)
            if new == old or await self.swap(engine, row, old, new):
                break
            await engine.back_off(conflicts)
        return new

    async def swap(self, engine: Engine, row: Entity | None, old: T | None, new: T | None) -> bool:
        """Write `new` if the row is still as it was read."""
        if new is not None:
            main = write(self.key, row, columns(new))
        elif row:
            main = Write("delete", self.key, etag=row.etag)
        else:
            return True
        entries = move_entries(*(() if record is None else self.entries(record) for record in (old, new)))
        with suppress(Refused):
            await engine.table.write(self.partition, [main, *entries])
            return True
        fresh = await engine.table.get(self.partition, self.key) if old and entries else None
        if old and row and fresh and fresh.etag == row.etag:
            await restore_entries(engine, self.partition, self.entries(old))
        return False
