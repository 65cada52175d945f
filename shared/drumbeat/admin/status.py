"""The state of the whole app, in one answer."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import cast

from drumbeat.admin.views import Bucket, CacheUse, History, LimitUse, StateCounts, Status, Tick, Totals, iso
from drumbeat.app import App
from drumbeat.cached import read_counts
from drumbeat.engine import census, limits, pauses, tick
from drumbeat.engine.core import TICK
from drumbeat.engine.ledger import Tally
from drumbeat.options import STATES

_TICK_OVERDUE = 3 * TICK
_LIMITS_SHOWN = 50
_WITHOUT_TICKS = (
    "Schedules, delayed jobs and repairs wait for it. "
    "Check that the Function App's timer function runs, or start `drumbeat worker`."
)


def state_counts(counts: Mapping[str, int]) -> StateCounts:
    return cast(StateCounts, {state: max(0, counts.get(state, 0)) for state in STATES})


def totals(counted: census.Census) -> Totals:
    return {"counts": state_counts(counted.tally.by_state()), "at_least": counted.capped}


def _buckets(events: Mapping[tuple[int, str], int], unit: int, width: int, count: int, now: float) -> list[Bucket]:
    """`events` are by `unit` seconds, and a bucket holds `width` of those."""
    sums: Counter[tuple[int, str]] = Counter()
    for (at, event), jobs in events.items():
        sums[at // width, event] += jobs
    last = int(now // (unit * width))
    return [
        {
            "start": iso(at * unit * width),
            "succeeded": sums[at, "succeeded"],
            "failed": sums[at, "failed"],
            "retried": sums[at, "retried"],
            "cancelled": sums[at, "cancelled"],
        }
        for at in range(last - count + 1, last + 1)
    ]


def _history(tally: Tally, now: float) -> History:
    return {
        "minutes": _buckets(tally.minutes, 60, 1, 60, now),
        "hours": _buckets(tally.hours, 3600, 1, 24, now),
        "days": _buckets(tally.hours, 3600, 24, 30, now),
    }


def _limit_use(usage: limits.Usage, now: float) -> LimitUse:
    return {
        "label": usage.label,
        "limit": usage.size,
        "per": usage.per or None,
        "used": usage.window(now)[1] if usage.per else len(usage.holders),
        "waiting": bool(usage.waiting),
        "closed_until": iso(usage.closed_until) if usage.closed_until > now else None,
    }


def _cache_use(name: str, reads: Mapping[str, int]) -> CacheUse:
    return {"name": name, "fresh": reads.get("fresh", 0), "stale": reads.get("stale", 0), "miss": reads.get("miss", 0)}


def _tick(record: tick.Record | None, now: float) -> Tick:
    if not (record and record.finished):
        return {"last": None, "age": None, "overdue": True}
    age = max(0, now - record.finished)
    return {"last": iso(record.finished), "age": age, "overdue": age > _TICK_OVERDUE}


def _warnings(last: Tick) -> list[str]:
    if last["age"] is None:
        return [f"No tick has ever run. {_WITHOUT_TICKS}"]
    return [f"No tick has run for {last['age'] // 60:,.0f} minutes. {_WITHOUT_TICKS}"] if last["overdue"] else []


async def read_status(app: App) -> Status:
    engine, catalog = app.engine, app.catalog
    counted, record, paused, usages, reads = await asyncio.gather(
        census.count(engine), tick.ROW.get(engine), pauses.read(engine), limits.in_use(engine), read_counts(engine)
    )
    await census.add_waits(engine, counted)
    now = engine.now()
    by_job: dict[str, Counter[str]] = defaultdict(Counter, {name: Counter() for name in app.jobs})
    by_queue: dict[str, Counter[str]] = defaultdict(Counter, {name: Counter() for name in catalog.queues})
    for (name, queue, state), jobs in counted.tally.jobs.items():
        by_job[catalog.names_of(name)[0]][state] += jobs
        by_queue[queue][state] += jobs
    used = sorted(
        (_limit_use(usage, now) for usage in usages if usage.label),
        key=lambda use: (not use["waiting"], -use["used"] / max(1, use["limit"]), use["label"]),
    )
    last_tick = _tick(record, now)
    return {
        "app": app.name,
        "namespace": engine.names.namespace,
        "now": iso(now),
        **totals(counted),
        "tick": last_tick,
        "warnings": _warnings(last_tick),
        "jobs": [
            {"name": name, "declared": name in app.jobs, "paused": ("job", name) in paused, "counts": state_counts(n)}
            for name, n in sorted(by_job.items(), key=lambda job: (-job[1]["failed"], job[0]))
        ],
        "queues": [
            {
                "name": name,
                "paused": ("queue", name) in paused,
                "counts": state_counts(counts),
                "oldest_wait": now - counted.due_since[name] if name in counted.due_since else None,
            }
            for name, counts in by_queue.items()
        ],
        "paused": [{"kind": kind, "name": name} for kind, name in sorted(paused)],
        "limits": used[:_LIMITS_SHOWN],
        "history": _history(counted.tally, now),
        "caches": [_cache_use(name, reads.get(name, {})) for name in sorted({*app.caches, *reads})],
    }
