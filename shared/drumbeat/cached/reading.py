"""Reading a cached value, and asking for its refresh. Everything here belongs to the engine loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Literal, NamedTuple

from drumbeat.cached import background, stored
from drumbeat.engine import keys, layout, transitions
from drumbeat.engine.catalog import Request
from drumbeat.engine.core import Engine, log
from drumbeat.engine.enqueue import Target
from drumbeat.engine.grouping import GroupCommit
from drumbeat.engine.ids import JobId, home_shard
from drumbeat.engine.lone import enqueue
from drumbeat.engine.span import Item
from drumbeat.errors import Unavailable
from drumbeat.storage.ports import Entity, Refused, Rejected, Write

Status = Literal["fresh", "stale", "miss"]

# After a refresh has failed for good, reads ask for no other for this long.
BACK_OFF = 60.0

_OUTDATED = "outdated"  # The runs that were seated at the last `invalidate`.
_MOST_TRIES = 3  # The next read asks again.
_WARN_EVERY = 60.0
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Policy:
    name: str
    ttl: float
    max_age: float
    deadline: float


class Wanted(NamedTuple):
    policy: Policy
    key: str
    request: Callable[[], Request]


class Sighting(NamedTuple):
    status: Status
    value: bytes = b""
    age: float | None = None


MISS = Sighting("miss")


class Reader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # A read never joins a request that has left, which may have been answered before an `invalidate`.
        self._reads: GroupCommit[None, Sighting] = GroupCommit(capacity=math.inf)
        self._asking: set[str] = set()
        self._replaced_at: dict[str, float] = {}
        self._warned_at = -math.inf

    async def read(self, wanted: Wanted) -> Sighting:
        return await self._reads.submit(wanted.key, None, partial(self._read_for, wanted))

    async def replace_unreadable(self, wanted: Wanted) -> None:
        """Seldom, since during a deploy the old version may write the same again."""
        now = self._engine.now()
        if now - self._replaced_at.get(wanted.key, -math.inf) >= BACK_OFF:
            if len(self._replaced_at) >= _MOST_REMEMBERED:
                self._replaced_at.clear()
            self._replaced_at[wanted.key] = now
            await self._start_asking(wanted, None, unreadable=True)

    async def _read_for(self, wanted: Wanted, readers: list[None]) -> list[Sighting]:
        try:
            row = await keys.read(self._engine, wanted.key)
        except (Unavailable, Rejected) as error:
            self._warn(wanted, error)
            return [MISS] * len(readers)
        sighting = self._sighting(wanted.policy, row)
        if sighting.status != "fresh" and self._may_ask(row):
            await self._start_asking(wanted, row)
        return [sighting] * len(readers)

    def _sighting(self, policy: Policy, row: Entity | None) -> Sighting:
        if not (value := stored.current(row)) or (age := max(0.0, self._engine.now() - value.began)) > policy.max_age:
            return MISS
        return Sighting("fresh" if age < policy.ttl else "stale", bytes(value.value), age)

    def _may_ask(self, row: Entity | None) -> bool:
        if row is None:
            return True
        if isinstance(failed := row.fields.get("failed"), float | int) and self._engine.now() < failed + BACK_OFF:
            return False
        outdated = str(row.fields.get(_OUTDATED, "")).split()
        return all(job in outdated for seat in keys.SEATS if (job := row.fields.get(seat)))

    async def _start_asking(self, wanted: Wanted, row: Entity | None, unreadable: bool = False) -> None:
        if wanted.key not in self._asking:
            self._asking.add(wanted.key)
            asking = background.start(self._ask(wanted, row, unreadable))
            if not self._engine.tuning.clock_runs:  # A test's next step must find the job.
                await asking

    async def _ask(self, wanted: Wanted, row: Entity | None, unreadable: bool) -> None:
        engine = self._engine
        try:
            if unreadable and not self._may_ask(row := await keys.read(engine, wanted.key)):
                return
            for _ in range(_MOST_TRIES):
                if await _add_refresh(engine, wanted.request(), row):
                    break
                row = await keys.read(engine, wanted.key)
                if self._sighting(wanted.policy, row).status == "fresh" or not self._may_ask(row):
                    break
        except (Unavailable, Rejected) as error:
            self._warn(wanted, error)
        finally:
            self._asking.discard(wanted.key)

    def _warn(self, wanted: Wanted, error: Exception) -> None:
        if (now := self._engine.monotonic()) > self._warned_at + _WARN_EVERY:
            self._warned_at = now
            log.warning("Cached reads of %s go on without storage: %s", wanted.policy.name, error)


def reader_of(engine: Engine) -> Reader:
    reader: Reader = engine.parts.get(Reader) or engine.parts.setdefault(Reader, Reader(engine))
    return reader


async def _add_refresh(engine: Engine, request: Request, row: Entity | None) -> bool:
    """Only if the key row is still as it was read, so that readers who saw the same add one job between them."""
    key = request.key_row
    shard = home_shard(key)
    if keys.holders(row):  # Its value will be void, if it has begun. A unique job's own rules tell.
        await enqueue(engine, request)
        await engine.table.write(layout.partition(shard), [Write("upmerge", key, {_OUTDATED: ""})])
        return True
    await engine.storage.sync_clock()
    now, seat = engine.now(), keys.SEATS[0]
    target = Target(engine, engine.ids.group(now), now)
    piece = transitions.waiting(target.head(request.options, now), [Item(0, request.args, key_row=key, seat=seat)], now)
    guard = keys.take_seat(key, row, seat, JobId(target.group, shard, 0))
    return bool(await target.insert(shard, [piece], {0: guard}))


async def invalidate(engine: Engine, key: str) -> None:
    for conflicts in count(1):
        if (row := await keys.read(engine, key)) is None:  # No value, and no run to void.
            return
        # By ETag, so that a write that is sent twice cannot bring an earlier epoch back.
        seated = " ".join(map(str, keys.holders(row).values()))
        change = Write("merge", key, {stored.EPOCH: engine.ids.token(), _OUTDATED: seated, "failed": 0.0}, row.etag)
        try:
            await engine.table.write(layout.partition(home_shard(key)), [change])
        except Refused:
            await engine.back_off(conflicts)
        else:
            return


async def epoch(engine: Engine, key: str) -> str:
    return stored.epoch_of(await engine.table.get(layout.partition(home_shard(key)), key, [stored.EPOCH]))
