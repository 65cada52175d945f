"""The tick. Safety never rests on its lease, which only saves doing the same work twice."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from drumbeat.engine import foreign, gates, layout, ledger, limits, pauses, repair, retention, schedules
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import TICK, Engine, contained
from drumbeat.engine.documents import Document
from drumbeat.engine.glance import Glance
from drumbeat.engine.ids import SHARDS
from drumbeat.engine.span import Time
from drumbeat.engine.sweep import sweep
from drumbeat.storage.ports import MAX_WRITES
from drumbeat.storage.reading import past, take

_LEASE = TICK - 10
_STEP_BUDGET = 7.0
_POISON_QUEUES_A_TICK = 3
_LIMITS_A_TICK = 200
_AWAITED_A_TICK = 3
_HOUR = 3600.0


class Record(Struct, frozen=True, omit_defaults=True):
    owner: str = ""
    lease: Time = 0
    finished: Time = 0
    ticks: int = 0
    awaited_cursor: str = ""
    gate_cursor: str = ""
    hourly_at: Time = 0


class Report(NamedTuple):
    since_last: float | None
    longest_waits: dict[str, float]  # By queue.


ROW = Document(layout.CONTROL, "tick", Record)


async def _fold(glance: Glance, until: float) -> None:
    deltas = await glance.take(layout.DELTAS, past(layout.DELTAS), MAX_WRITES)
    while deltas:
        await ledger.fold(glance.engine, glance.shard, deltas)
        if len(deltas) < MAX_WRITES // 2 or glance.engine.monotonic() > until:
            return
        deltas = await take(glance.engine.table, glance.partition, layout.DELTAS, past(layout.DELTAS), MAX_WRITES)


async def _attend_gates(engine: Engine, glances: list[Glance], start: str, stop: str, most: int) -> str:
    """Look at some of the gates that have waiters, and return where the next tick goes on."""
    found = await each(glances, lambda glance: glance.lists(start, stop, 1 + most // 50))
    resume = min((resume for _, resume in found if resume), default="")
    waited_at = sorted({in_list for heads, _ in found for in_list in heads if not resume or in_list < resume})
    chosen = [in_list[len(layout.GATES) : -1] for in_list in waited_at[:most]]
    await each(chosen, lambda gate: contained(gates.attend(engine, gate)), at_once=8)
    return waited_at[most] if len(waited_at) > most else resume


async def _collect_poison(engine: Engine, ticks: int, until: float) -> None:
    lanes = engine.catalog.lanes
    for turn in range(min(len(lanes), _POISON_QUEUES_A_TICK)):
        lane = lanes[(ticks * _POISON_QUEUES_A_TICK + turn) % len(lanes)]
        while await foreign.collect_poison(engine, *lane) and engine.monotonic() < until:
            pass


async def _work(engine: Engine, record: Record, fronts: repair.QueueFronts) -> Record:
    glances = await each(SHARDS, partial(Glance.at, engine))
    steps: list[Callable[[Glance, float], Awaitable[None]]] = [
        repair.wake_due,
        repair.reclaim_expired,
        lambda glance, until: repair.resend_lost(glance, fronts, until),
        lambda glance, until: sweep(glance, fronts, until),
        _fold,
        retention.purge_ripe,
    ]
    until = engine.monotonic()
    for step in steps:
        until = max(until, engine.monotonic() - _STEP_BUDGET / 2) + _STEP_BUDGET  # Unused time passes on.
        await each([partial(step, glance, until) for glance in glances], lambda work: contained(work()))
    await pauses.read(engine)
    # Awaited jobs may be many for a long time, and have a backstop of their own, so they get few looks.
    others, end = past(layout.GATES + "a"), past(layout.GATES)
    awaited = await _attend_gates(engine, glances, record.awaited_cursor or layout.GATES, others, _AWAITED_A_TICK)
    cursor = await _attend_gates(engine, glances, record.gate_cursor or others, end, _LIMITS_A_TICK)
    record = replace(record, awaited_cursor=awaited, gate_cursor=cursor)
    await contained(_collect_poison(engine, record.ticks, engine.monotonic() + _STEP_BUDGET))
    if abs(engine.now() - record.hourly_at) >= _HOUR:
        chores = (limits.purge_idle, foreign.purge_old, *engine.catalog.hourly)
        if not any([await contained(chore(engine)) for chore in chores]):
            record = replace(record, hourly_at=engine.now())
    return record


async def tick(engine: Engine) -> Report | None:
    """None if another process holds the lease."""
    await engine.storage.sync_clock()
    # Every version fires its own schedules, whichever of them holds the lease.
    served = await contained(schedules.fire_due(engine, ticking=True))
    owner, now = engine.ids.token(), engine.now()

    def leased(old: Record | None) -> Record:
        held = old is not None and now < old.lease < now + 2 * _LEASE
        return old if old and held else replace(old or Record(), owner=owner, lease=now + _LEASE)

    record = await ROW.update(engine, leased)
    if record is None or record.owner != owner:
        return None
    fronts = repair.QueueFronts(engine, served)
    done = replace(await _work(engine, record, fronts), owner="", lease=0, ticks=record.ticks + 1)
    await ROW.update(engine, lambda old: replace(done, finished=engine.now()) if old == record else old)
    return Report(now - record.finished if record.finished else None, fronts.longest_waits())
