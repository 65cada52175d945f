"""Spans that a plain insert left off the lists. They all lie on the young side of their shard's watermark."""

from collections.abc import AsyncIterator, Sequence

from msgspec import Struct

from drumbeat.engine import layout, lookup
from drumbeat.engine.core import Engine
from drumbeat.engine.documents import Document
from drumbeat.engine.ids import newest_first
from drumbeat.engine.span import Summary, Time
from drumbeat.storage.ports import Condition

UNLISTED: Sequence[Condition] = [("listed", "eq", False)]
# "queued" and "running" sort before "succeeded", which is the only other state of an unlisted span.
UNFINISHED: Sequence[Condition] = [*UNLISTED, ("state", "le", "running")]


class Watermark(Struct, frozen=True):
    """Older unlisted spans have all succeeded, and are counted in the ledger."""

    time: Time = 0


def row(shard: int) -> Document[Watermark]:
    return Document(layout.partition(shard), layout.WATERMARK, Watermark)


def key_at(time: float) -> str:
    """Spans made after `time` sort before this."""
    return layout.SPANS + newest_first(time)


async def boundary(engine: Engine, shard: int) -> str:
    return key_at((await row(shard).get(engine) or Watermark()).time)


async def scan(engine: Engine, shard: int, where: Sequence[Condition] = UNLISTED) -> AsyncIterator[Summary]:
    async for summary in lookup.scan_summaries(engine, shard, layout.SPANS, await boundary(engine, shard), where):
        yield summary
