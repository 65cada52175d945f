"""Receipts: insert-only rows that commit with a write, and so prove it whoever writes afterwards.

They sort after every result. Those of jobs sort newest first and the others oldest first, so all that may
be ripe lie together, and one query shows that a partition has none.
"""

from contextlib import suppress

from drumbeat.engine import layout, lookup
from drumbeat.engine.catalog import DAY
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import JobId, digest, newest_first
from drumbeat.results.keys import FIRST_MARK, PARTITIONS
from drumbeat.storage.ports import MAX_PAGE, MAX_WRITES, Entity, Refused, Table, Write
from drumbeat.storage.reading import scan, take

STAMP = "drumbeat_receipt"

_OF_JOBS = FIRST_MARK + "receipt|job|"
_OF_WRITES = FIRST_MARK + "receipt|write|"
# The partition of the jobs table that names every result table written to, whichever process declared it.
_TABLES = "results"
_WRITE_MATTERS_FOR = 3600.0
# A run that lost its lease may go on after its job has ended.
_STRAGGLERS = DAY
_BUDGET = 20.0


def of_update(job: str, key: str, number: int) -> str:
    return f"{_OF_JOBS}{job}|{digest(key)}|{number}"


def of_write(now: float, stamp: str) -> str:
    return f"{_OF_WRITES}{layout.sortable(now)}|{stamp}"


async def enrol(engine: Engine, name: str) -> None:
    await engine.table.write(_TABLES, [Write("upmerge", name.lower(), {"name": name})])


async def purge(engine: Engine) -> bool:
    """Remove the receipts that can no longer matter. True if time ran out first."""
    until = engine.monotonic() + _BUDGET
    tables = [row async for row in scan(engine.table, _TABLES, "", None) if "name" in row.fields]
    engine.random.shuffle(tables)
    places = [(table, partition) for table in tables for partition in PARTITIONS]
    return any(await each(places, lambda place: _purge_partition(engine, *place, until), at_once=len(PARTITIONS)))


async def _purge_partition(engine: Engine, enrolled: Entity, partition: str, until: float) -> bool:
    table, now = engine.storage.table(engine.names.results_table(str(enrolled.fields["name"]))), engine.now()
    resumed = cursor = str(enrolled.fields.get(partition, ""))
    stop = of_write(now - _WRITE_MATTERS_FOR, "")
    finished = False
    while not finished and engine.monotonic() < until:
        start = cursor or _OF_JOBS + newest_first(now - _STRAGGLERS)
        rows = await take(table, partition, start, stop, MAX_PAGE, select=[STAMP])
        await _delete(table, partition, await _spent(engine, rows, now))
        finished = len(rows) < MAX_PAGE
        cursor = "" if finished else rows[-1].key + "!"
    if cursor != resumed:
        await engine.table.write(_TABLES, [Write("upmerge", enrolled.key, {partition: cursor})])
    return not finished


async def _spent(engine: Engine, rows: list[Entity], now: float) -> list[str]:
    """A job that has not succeeded may run again, by itself or by hand, for as long as it is stored."""
    old = (row.key for row in rows if row.key.startswith(_OF_JOBS) and row.timestamp < now - _STRAGGLERS)
    jobs = {key: JobId.parse(key.split("|")[2]) for key in old}
    groups: dict[str, list[JobId]] = {}
    for job in jobs.values():
        groups.setdefault(job.group, []).append(job)
    needed = {
        job
        for spans in await each(groups.values(), lambda group: lookup.locate_all(engine, group), at_once=4)
        for job, span in spans.items()
        if span.head.state != "succeeded" or span.head.ended > now - _STRAGGLERS
    }
    of_writes = [row.key for row in rows if row.key.startswith(_OF_WRITES)]
    return [key for key, job in jobs.items() if job not in needed] + of_writes


async def _delete(table: Table, partition: str, keys: list[str]) -> None:
    for at in range(0, len(keys), MAX_WRITES):
        with suppress(Refused):  # They are gone already, or the next pass finds them.
            await table.write(partition, [Write("delete", key) for key in keys[at : at + MAX_WRITES]])
