"""Schedules. One write moves a schedule's cursor and records the ids of the jobs that are owed for it,
so any number of tickers may fire it, and any of them may finish what another began.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from drumbeat.cron import Cron
from drumbeat.engine import documents, enqueue, layout, messages, versions
from drumbeat.engine.catalog import DAY, Recurrence
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import TICK, Engine, contained, log
from drumbeat.engine.documents import Document
from drumbeat.engine.ids import digest
from drumbeat.engine.span import Time
from drumbeat.engine.versions import Version
from drumbeat.errors import ConfigurationError, NotFound
from drumbeat.storage.ports import Entity, Write
from drumbeat.storage.reading import past, scan

_PREFIX = "schedule|"
_VERSIONS = _PREFIX + "version|"
# An occurrence found later than this has misfired.
_ON_TIME = TICK + 10
_EARLY_TICK = 10
_MOST_A_WRITE = 20
_FIRING_BUDGET = 15.0
_AWAY_TOO_LONG = 3600.0

parsed = lru_cache(maxsize=4096)(Cron)


class Owed(Struct, frozen=True):
    group: str
    recurrence: Recurrence
    occurrences: tuple[Time, ...]


class Record(Struct, frozen=True, omit_defaults=True):
    id: str
    through: Time  # No occurrence up to this time fires again.
    declared: Recurrence | None = None
    declared_by: str = ""
    orphaned: Time = 0  # Since when no running version has declared it.
    edited: Recurrence | None = None
    paused: bool = False
    removed: bool = False
    last_run: Time = 0
    owed: Owed | None = None

    @property
    def recurrence(self) -> Recurrence | None:
        return None if self.removed or self.orphaned else self.edited or self.declared

    def next_run(self) -> float | None:
        """Raises ConfigurationError if this process cannot read its cron or zone."""
        recurrence = self.recurrence
        return parsed(recurrence.cron, recurrence.tz).after(self.through) if recurrence and not self.paused else None

    def becoming(self, changed: "Record", now: float) -> "Record":
        """New times count from now, so that an edit never fires for the past."""
        old, new = self.edited or self.declared, changed.edited or changed.declared
        same_times = old and new and (old.cron, old.tz) == (new.cron, new.tz)
        if same_times and not (self.paused or self.removed):
            return changed
        return changed if changed == self else replace(changed, through=max(self.through, now))


def _row(schedule: str) -> Document[Record]:
    return Document(layout.CONTROL, _PREFIX + digest(schedule, length=32), Record)


class Stored(NamedTuple):
    rows: dict[str, Entity]
    records: dict[str, Record]
    versions: dict[str, Version]


async def read_all(engine: Engine) -> Stored:
    stored = Stored({}, {}, {})
    async for row in scan(engine.table, layout.CONTROL, _PREFIX, past(_PREFIX)):
        if not row.key.startswith(_VERSIONS):
            if record := documents.read(row, Record):
                stored.rows[record.id], stored.records[record.id] = row, record
        elif version := documents.read(row, Version):
            stored.versions[version.id] = version
    return stored


def _as_declared(engine: Engine, schedule: str, record: Record | None) -> Record | None:
    """A schedule of this code can be seen and steered before any tick has stored it."""
    if (declare := engine.catalog.schedules.get(schedule)) and not (record and record.declared):
        return replace(record or Record(schedule, engine.now()), declared=declare())
    return record


async def visible(engine: Engine) -> list[Record]:
    await engine.storage.sync_clock()
    stored = (await read_all(engine)).records
    records = (_as_declared(engine, name, stored.get(name)) for name in sorted({*stored, *engine.catalog.schedules}))
    return [record for record in records if record and not record.orphaned]


def _missing(schedule: str) -> NotFound:
    return NotFound(f"There is no schedule {schedule!r}. `drumbeat schedules list` shows those that exist.")


async def require(engine: Engine, schedule: str) -> Recurrence:
    record = _as_declared(engine, schedule, await _row(schedule).get(engine))
    if not (record and record.recurrence):
        raise _missing(schedule)
    return record.recurrence


async def steer(engine: Engine, schedule: str, change: Callable[[Record], Record], create: bool = False) -> None:
    await engine.storage.sync_clock()
    now, seen = engine.now(), False

    def steered(old: Record | None) -> Record | None:
        nonlocal seen
        record = _as_declared(engine, schedule, old)
        if create and (record is None or record.orphaned):
            record = Record(schedule, now, owed=record.owed if record else None)
        if record is None:
            if seen:  # This call removed it, and the reply was lost.
                return None
            raise _missing(schedule)
        seen = True
        new = record.becoming(change(record), now)
        return new if new.declared or new.edited or new.owed else None

    if record := await _row(schedule).update(engine, steered):
        await _wake_in_time(engine, [record])


def _due(recurrence: Recurrence, through: float, now: float) -> tuple[list[float], float]:
    """The occurrences to fire, and the new cursor."""
    cron = parsed(recurrence.cron, recurrence.tz)
    occurrence = cron.after(through)
    if occurrence > now:
        return [], through
    if recurrence.misfire != "all" and now - occurrence > _ON_TIME:
        latest = cron.latest(through, now) or occurrence
        return [latest] if recurrence.misfire == "latest" or now - latest < TICK else [], latest
    due: list[float] = []
    while occurrence <= now and len(due) < _MOST_A_WRITE:
        due.append(occurrence)
        occurrence = cron.after(occurrence)
    return due, due[-1]


def _fired(engine: Engine, record: Record, now: float) -> Record:
    recurrence = record.recurrence
    # Only a version that declares a schedule fires it, so it stops with the last of them.
    mine = record.declared is None or record.id in engine.catalog.schedules
    if recurrence is None or record.paused or record.owed or not mine:
        return record
    occurrences, through = _due(recurrence, record.through, now)
    if not occurrences:
        return replace(record, through=through)
    owed = Owed(engine.ids.group(now), recurrence, tuple(occurrences))
    return replace(record, through=through, last_run=occurrences[-1], owed=owed)


def _reconciled(
    schedule: str,
    record: Record | None,
    declared: Recurrence | None,
    me: Version,
    live: list[Version],
    kept_for: float,
) -> Record | None:
    """Of the running versions that declare a schedule, the one that started last has its way."""
    now = me.seen
    if declared:
        record = record or Record(schedule, now)
        if record.orphaned:
            long_gone = now - record.orphaned > _AWAY_TOO_LONG
            record = replace(record, orphaned=0, through=now if long_gone else record.through)
        rivals = (v for v in live if v.id == record.declared_by and (v.since, v.id) > (me.since, me.id))
        if record.declared == declared or any(rivals):
            return record
        # A tick comes just after its minute, and an occurrence of that very minute still counts.
        since = now - 10 if record.declared else now
        return record.becoming(replace(record, declared=declared, declared_by=me.id), since)
    if record is None or record.owed or any(schedule in version.schedules for version in live):
        return record
    if record.declared is None:
        return record if record.edited else None
    return None if 0 < record.orphaned < now - kept_for else replace(record, orphaned=record.orphaned or now)


def _renamed(engine: Engine, schedule: str, declared: Recurrence, stored: Stored) -> Record | None:
    """A job's schedule keeps its cursor, and an operator's pause and times, when the job is renamed."""
    for alias in engine.catalog.names_of(schedule)[1:]:
        if (former := stored.records.get(alias)) and former.declared:
            edited = former.edited and replace(former.edited, request=declared.request)
            return replace(former, id=schedule, edited=edited, owed=None)
    return None


async def _advance(
    engine: Engine,
    schedule: str,
    stored: Stored,
    reconcile: Callable[[Record | None], Record | None],
    until: float,
) -> Record | None:
    document, row, old = _row(schedule), stored.rows.get(schedule), stored.records.get(schedule)
    while True:
        new = reconcile(old)
        if old and new and (owed := old.owed):
            request = owed.recurrence.request
            requests = [replace(request, options=replace(request.options, scheduled_for=at)) for at in owed.occurrences]
            await enqueue.deliver(engine, owed.group, owed.occurrences[-1], requests)
            new = replace(new, owed=None)
        if new and engine.monotonic() < until:
            new = _fired(engine, new, engine.now())
        if new == old:
            return old
        if await document.swap(engine, row, old, new) and not (new and new.owed):
            return new
        row = await engine.table.get(document.partition, document.key)
        old = documents.read(row, Record)


async def fire_due(engine: Engine, ticking: bool = False) -> frozenset[str] | None:
    """Fire what is due. A tick also says that this version is running. Returns `versions.queues_served`."""
    stored, now = await read_all(engine), engine.now()
    until = engine.monotonic() + _FIRING_BUDGET
    declared = {schedule: declare() for schedule, declare in engine.catalog.schedules.items()}
    me = versions.own(engine.catalog, declared, stored.versions, now)
    live = [version for version in stored.versions.values() if version.is_live(now) and version.id != me.id]
    if ticking:
        gone = [
            Write("delete", _VERSIONS + v.id) for v in stored.versions.values() if v.seen < now - DAY and v.id != me.id
        ]
        for write in [Write("upsert", _VERSIONS + me.id, documents.columns(me)), *gone]:
            await engine.table.write(layout.CONTROL, [write])

    async def advance(schedule: str) -> Record | None:
        def reconcile(record: Record | None) -> Record | None:
            kept_for = engine.catalog.failed_retention
            if record is None and ticking and schedule in declared:
                record = _renamed(engine, schedule, declared[schedule], stored)
            return _reconciled(schedule, record, declared.get(schedule), me, live, kept_for) if ticking else record

        try:
            return await _advance(engine, schedule, stored, reconcile, until)
        except ConfigurationError as error:
            log.error("Schedule %r is broken, and does not fire: %s", schedule, error)
            return None

    records = await each(sorted({*stored.records, *declared}), lambda schedule: contained(advance(schedule)))
    if ticking:
        await _wake_in_time(engine, [record for record in records if record])
    return versions.queues_served(me, live)


def next_run(record: Record) -> float | None:
    try:
        return record.next_run()
    except (ValueError, OverflowError):
        return None


async def _wake_in_time(engine: Engine, records: list[Record]) -> None:
    """The tick fires what falls on the minute. An occurrence before the next one gets a message."""
    # By the account's clock a tick may come just before its minute.
    next_tick = ((engine.now() + _EARLY_TICK) // TICK + 1) * TICK
    times = {
        at: record.recurrence.request.options.queue
        for record in records
        if record.recurrence and (at := next_run(record)) and at < next_tick
    }
    for at, queue in sorted(times.items()):
        await messages.send_timed(engine, queue, messages.FireSchedules(at, drumbeat=layout.FORMAT))
