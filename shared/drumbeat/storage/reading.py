"""Reads that take more than one request."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterable, Sequence

from drumbeat.storage.ports import MAX_PAGE, Condition, Entity, Table

# A request costs about as much as this many rows in a page.
_ROWS_PER_REQUEST = 10
_PARALLEL_READS = 16


def past(prefix: str) -> str:
    """The first key after all those that start with `prefix`."""
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


async def scan(
    table: Table,
    partition: str,
    start: str,
    stop: str | None,
    *,
    page_size: int = MAX_PAGE,
    select: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> AsyncIterator[Entity]:
    more = None
    while True:
        page = await table.query(partition, start, stop, limit=page_size, select=select, where=where, more=more)
        for row in page.rows:
            yield row
        if (more := page.more) is None:
            return


async def take(
    table: Table,
    partition: str,
    start: str,
    stop: str | None,
    count: int,
    *,
    select: Sequence[str] | None = None,
    where: Sequence[Condition] = (),
) -> list[Entity]:
    """The first `count` rows of a range. Fewer means that the range has no more."""
    rows: list[Entity] = []
    more = None
    while len(rows) < count:
        limit = min(count - len(rows), MAX_PAGE)
        page = await table.query(partition, start, stop, limit=limit, select=select, where=where, more=more)
        rows += page.rows
        if (more := page.more) is None:
            break
    return rows


async def get_many(
    table: Table, partition: str, keys: Iterable[str], select: Sequence[str] | None = None
) -> dict[str, Entity]:
    """The rows that exist among `keys`: by range where they lie close together, else one by one."""
    wanted = sorted(set(keys))
    found: dict[str, Entity] = {}
    while len(wanted) > 3:
        count = min(MAX_PAGE, 3 * len(wanted))
        rows = await take(table, partition, wanted[0], past(wanted[-1]), count, select=select)
        covered = bisect_right(wanted, rows[-1].key) if len(rows) == count else len(wanted)
        settled, wanted = set(wanted[:covered]), wanted[covered:]
        found.update((row.key, row) for row in rows if row.key in settled)
        if covered * _ROWS_PER_REQUEST < len(rows):
            break
    for at in range(0, len(wanted), _PARALLEL_READS):
        reads = (table.get(partition, key, select) for key in wanted[at : at + _PARALLEL_READS])
        found.update((row.key, row) for row in await asyncio.gather(*reads) if row)
    return found
