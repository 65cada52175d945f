"""Windows and max_running: a row for each, all in one partition, so that a span takes all or none."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, field

from drumbeat.engine import documents, layout, packing
from drumbeat.engine.catalog import Catalog, Definition
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import digest
from drumbeat.engine.span import Time
from drumbeat.errors import brief
from drumbeat.options import MaxRunning, Window, check_count
from drumbeat.storage.ports import MAX_PAGE, Condition, Refused, Write
from drumbeat.storage.reading import take
from drumbeat.times import seconds

R = TypeVar("R")

# No job starts this close to its window's end, lest its first line run in the next.
_EDGE = 0.05
_GLOBAL = "the global rate"


class Limit(NamedTuple):
    gate: str
    size: int
    per: float  # Zero for max_running.
    label: str


class Holder(Struct, frozen=True, array_like=True):
    shard: int
    key: str
    taken: Time


class Usage(Struct, omit_defaults=True):
    label: str = ""
    size: int = 0
    per: Time = 0
    starts: Time = 0
    used: int = 0
    closed_until: Time = 0
    holders: dict[str, Holder] = field(default_factory=dict)  # By owner.
    waiting: str = ""  # New with each span that is parked, and empty if none is.
    queue: str = ""  # Where the gate's message goes.
    wake: Time = 0  # When that message is for.
    rules: str = ""  # Stands for the limits in the code that last used it, so that a deploy is noticed.
    stamp: str = ""

    def window(self, now: float) -> tuple[float, int]:
        """Its start, and the starts made in it. A worker whose clock is ahead may have begun the next."""
        starts = math.floor(now / self.per) * self.per
        return (self.starts, self.used) if self.starts >= starts else (starts, 0)

    def room(self, now: float) -> int:
        if not self.per:
            return max(0, self.size - len(self.holders))
        starts, used = self.window(now)
        is_open = max(starts, self.closed_until) <= now < starts + self.per - _EDGE
        return max(0, self.size - used) if is_open else 0

    def reopens(self, now: float) -> float:
        starts, _ = self.window(now)
        if self.closed_until > now:
            return self.closed_until
        return starts if starts > now else starts + self.per


class Grant(NamedTuple):
    """`jobs` may start, before `until` if that is set. Any more must wait at `short_of`."""

    jobs: int
    until: float = 0
    short_of: Limit | None = None
    spare_slots: int = 0


def rules_of(catalog: Catalog, definition: Definition) -> list[tuple[str, Window | MaxRunning]]:
    rules: list[tuple[str, Window | MaxRunning]] = [(_GLOBAL, catalog.rate)] if catalog.rate else []
    rules += [(f"window {name!r}", catalog.windows[name]) for name in definition.windows]
    if definition.max_running:
        rules.append((f"max_running of {definition.name}", definition.max_running))
    return rules


def fingerprint(engine: Engine) -> str:
    catalog = engine.catalog
    if (key := ("limits", len(catalog.jobs))) not in engine.parts:
        rules = [
            (job, name, rule.by, getattr(rule, "per", 0), None if callable(rule.limit) else rule.limit)
            for job in sorted(catalog.jobs)
            for name, rule in rules_of(catalog, catalog.jobs[job])
        ]
        engine.parts[key] = digest(rules, length=12)
    return str(engine.parts[key])


def by_value(rule: Window | MaxRunning, tenant: str | None, arguments: dict[str, Any]) -> tuple[Any, str]:
    """The value that divides a limit, and the text by which equal values are known."""
    value: Any = (rule.by == "tenant" and tenant) or arguments.get(rule.by or "")
    return value, str(value.get_secret_value() if hasattr(value, "get_secret_value") else value)


def limit_for(name: str, rule: Window | MaxRunning, tenant: str | None, arguments: dict[str, Any]) -> Limit:
    """This may call a user's function, so it is not for the engine loop."""
    value, text = by_value(rule, tenant, arguments)
    size = rule.limit(value) if callable(rule.limit) else rule.limit
    check_count(size, f"the limit of {name}", least=0)
    per = seconds(rule.per, "per") if isinstance(rule, Window) else 0
    label = f"{name} for {rule.by}={brief(value)}" if rule.by else name
    return Limit(f"{'w' if per else 'm'}.{digest(name, per, text)}", size, per, label)


_Change = tuple[Sequence[str], Callable[[list[Usage]], Any]]


async def change(engine: Engine, gates: Sequence[str], apply: Callable[[list[Usage]], R]) -> R:
    """Let `apply` alter these gates' records. A process's changes share reads and a transaction."""

    async def flush(changes: list[_Change]) -> list[Any]:
        names = list(dict.fromkeys(gate for gates, _ in changes for gate in gates))
        stamp, results = engine.ids.token(), []
        for conflicts in count(1):
            rows = await each(names, lambda gate: engine.table.get(layout.LIMITS, gate))
            usages = {gate: documents.read(row, Usage) or Usage() for gate, row in zip(names, rows, strict=True)}
            if any(usage.stamp == stamp for usage in usages.values()):
                break
            before = {gate: packing.encode(usage) for gate, usage in usages.items()}
            results = [apply([usages[gate] for gate in gates]) for gates, apply in changes]
            writes = []
            for row, (gate, usage) in zip(rows, usages.items(), strict=True):
                if packing.encode(usage) != before[gate]:
                    usage.stamp = stamp
                    fields = {**documents.columns(usage), "idle": layout.sortable(_idle_from(usage))}
                    writes.append(documents.write(gate, row, fields))
            with suppress(Refused):
                if writes:
                    await engine.table.write(layout.LIMITS, writes)
                break
            await engine.back_off(conflicts)
        return results

    result: R = await engine.limit_changes.submit(None, (gates, apply), flush, len(gates))
    return result


def _idle_from(usage: Usage) -> float:
    return 1e12 if usage.holders or usage.waiting else max(usage.starts + usage.per, usage.closed_until)


async def acquire(
    engine: Engine, limits: Sequence[Limit], wanted: int, paid_until: float, owner: str, holder: Holder
) -> Grant:
    """Take a slot of each max_running, and permits from each window unless the span has them already."""
    rules = fingerprint(engine)

    def apply(usages: list[Usage]) -> Grant:
        now = engine.now()
        # Permits from a worker whose clock is ahead may be for a window that has not begun here.
        shortest = min((limit.per for limit in limits if limit.per), default=0)
        paid = 0 < paid_until - now <= shortest - _EDGE / 2
        rooms = []
        for limit, usage in zip(limits, usages, strict=True):
            usage.label, usage.size, usage.per = limit.label, limit.size, limit.per
            usage.rules = rules
            if not limit.per:
                rooms.append(wanted if usage.room(now) or owner in usage.holders else 0)
            else:
                rooms.append(wanted if paid and usage.closed_until <= now else min(wanted, usage.room(now)))
        jobs = min(rooms)
        # Of equally tight limits the last is the narrowest, and waiting there delays no other job.
        short_of = [limit for limit, room in zip(limits, rooms, strict=True) if room == jobs][-1]
        if not jobs:
            return Grant(0, short_of=short_of)
        ends, spare = [paid_until] if paid else [], 0
        for usage in usages:
            if not usage.per:
                usage.holders[owner] = holder
                spare = usage.room(now)
            elif not paid:
                usage.starts, used = usage.window(now)
                usage.used = used + jobs
                ends.append(usage.starts + usage.per - _EDGE)
        return Grant(jobs, min(ends, default=0), short_of if jobs < wanted else None, spare)

    return await change(engine, [limit.gate for limit in limits], apply)


async def release(engine: Engine, gate: str, owner: str) -> bool:
    """Give up a slot, and say whether anything waits for it."""

    def apply(usages: list[Usage]) -> bool:
        usages[0].holders.pop(owner, None)
        return bool(usages[0].waiting)

    return await change(engine, [gate], apply)


def closable(limits: Sequence[Limit]) -> list[str]:
    """The windows that a job's 429 closes: its own, or else the global one."""
    windows = [limit for limit in limits if limit.per]
    return [limit.gate for limit in [w for w in windows if not w.label.startswith(_GLOBAL)] or windows]


async def close(engine: Engine, gates: Sequence[str], until: float) -> None:
    def apply(usages: list[Usage]) -> None:
        for usage in usages:
            usage.closed_until = max(usage.closed_until, until)

    await change(engine, gates, apply)


async def in_use(engine: Engine, most: int = 200) -> list[Usage]:
    rows = await take(engine.table, layout.LIMITS, "a", None, most)
    return [usage for row in rows if (usage := documents.read(row, Usage))]


async def purge_idle(engine: Engine) -> None:
    idle: list[Condition] = [("idle", "le", layout.sortable(engine.now() - 3600))]
    rows = await take(engine.table, layout.LIMITS, "a", None, 5 * MAX_PAGE, select=["idle"], where=idle)

    async def delete(write: Write) -> None:
        with suppress(Refused):  # It is in use again.
            await engine.table.write(layout.LIMITS, [write])

    await each([Write("delete", row.key, etag=row.etag) for row in rows], delete)
