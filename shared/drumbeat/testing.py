"""A test harness: the real engine, on storage in memory and a clock that the test moves."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from msgspec.structs import replace

from drumbeat.app import App
from drumbeat.bridge import dual, on_engine
from drumbeat.engine import dispatch, lookup, outlook, repair, tick
from drumbeat.engine.commit import commit
from drumbeat.engine.core import TICK, Engine, Tuning
from drumbeat.engine.ids import JobId
from drumbeat.engine.span import MOST_JOBS, Piece
from drumbeat.errors import Unavailable
from drumbeat.hosting import Lane
from drumbeat.options import PRIORITIES
from drumbeat.storage.memory import MemoryStorage
from drumbeat.storage.ports import Message
from drumbeat.storage.retrying import RetryingStorage
from drumbeat.times import Duration, epoch, moment, seconds

# Messages run one after another, so that a test sees the same order each time, unless one takes this long.
_PATIENCE = 0.25
_MOST_AT_ONCE = 24
_INVISIBLE_FOR = 600


class Harness:
    def __init__(self, app: App, start: datetime | None, raise_errors: bool) -> None:
        self._app = app
        self._now = float(int(time.time())) if start is None else epoch(start, "start")
        self._skipped = 0.0
        self._ticked: tuple[float, int] | None = None
        self._raise_errors = raise_errors
        self._errors: list[BaseException] = []
        self._crashed: set[JobId] | None = None
        self._lost: list[JobId] = []
        self.storage = MemoryStorage(lambda: self._now)
        self.engine = Engine(
            RetryingStorage(self.storage, pauses=(0,) * 6),
            app.names,
            app.catalog,
            # Real time counts too, so that a job's timeout works as it does in production.
            monotonic=lambda: time.monotonic() + self._skipped,
            tuning=Tuning(clock_runs=False, after_run=self._after_run),
        )

    @property
    def now(self) -> datetime:
        return moment(self._now)

    @property
    def requests(self) -> Counter[str]:
        """Storage requests by kind, such as "table.get" and "queue.send"."""
        return self.storage.requests

    @dual
    async def drain(self, *, crash: bool = False) -> None:
        """Run all that is due now. `crash=True` loses each job's worker once, after its body, so it runs twice."""
        self._crashed = set() if crash else None
        self.engine.tuning.most_claimed = 1 if crash else MOST_JOBS
        try:
            await on_engine(self._drain())
        finally:
            self._crashed, self.engine.tuning.most_claimed = None, MOST_JOBS

    @dual
    async def advance(self, duration: Duration) -> None:
        """Let time pass, ticking and running. Idle stretches are skipped."""
        await on_engine(self._advance(self._now + seconds(duration, "duration")))

    def outage(self, duration: Duration) -> None:
        """Let time pass with nothing running."""
        if self._ticked and self._ticked[1] != len(self._app.catalog.schedules):
            self.tick()  # A schedule declared inside the block was running before the outage too.
        self._move_to(self._now + seconds(duration, "duration"))

    @contextmanager
    def storage_down(self) -> Iterator[None]:
        self.storage.down = True
        try:
            yield
        finally:
            self.storage.down = False

    @dual
    async def tick(self) -> None:
        """One tick, as the timer function does it."""
        await on_engine(self._tick())

    def _move_to(self, when: float) -> None:
        self._skipped += max(0, when - self._now)
        self._now = max(self._now, when)

    def _after_run(self, job: JobId, error: BaseException | None) -> bool:
        if self._crashed is not None and job not in self._crashed:
            self._crashed.add(job)
            self._lost.append(job)
            return True
        if error and self._raise_errors:
            self._errors.append(error)
        return False

    async def _tick(self) -> None:
        with suppress(Unavailable):
            await tick.tick(self.engine)
            self._ticked = self._now, len(self._app.catalog.schedules)

    async def _drain(self) -> None:
        if self._ticked != (self._now, len(self._app.catalog.schedules)):
            await self._tick()
        await self._run_messages()

    async def _advance(self, until: float) -> None:
        await self._drain()
        while not self.storage.down:
            next_tick = await self._next_tick()
            next_message = min(self.storage.queue(lane.name).next_at() or math.inf for lane in self._app.host.lanes)
            if (when := min(next_tick, next_message)) > until:
                break
            self._move_to(when)
            if when == next_tick:
                await self._tick()
            await self._run_messages()
        self._move_to(until)
        await self._drain()

    async def _next_tick(self) -> float:
        counted = self.requests.copy()
        work = await outlook.next_tick_work(self.engine)
        self.requests.clear()
        self.requests.update(counted)
        return work if work == math.inf else TICK * max(math.ceil(work / TICK), self._now // TICK + 1)

    async def _run_messages(self) -> None:
        lanes = sorted(self._app.host.lanes, key=lambda lane: PRIORITIES.index(lane.priority))
        in_hand: dict[Lane, deque[Message]] = {lane: deque() for lane in lanes}
        running: set[asyncio.Task[None]] = set()
        while True:
            go_on = len(running) < _MOST_AT_ONCE and not self._errors
            if go_on and (lane := await self._next_lane(in_hand)):
                running.add(asyncio.create_task(self._handle(lane, in_hand[lane].popleft())))
            if not running:
                break
            done, running = await asyncio.wait(running, timeout=_PATIENCE)
            for task in done:
                task.result()
        for lane, messages in in_hand.items():
            for message in messages:
                with suppress(Unavailable):
                    await self.engine.queue(lane.queue, lane.priority).extend(message, 0)
        if self._errors:
            error, self._errors = self._errors[0], []
            raise error

    async def _next_lane(self, in_hand: dict[Lane, deque[Message]]) -> Lane | None:
        for lane, messages in in_hand.items():
            if not messages and (self.storage.queue(lane.name).next_at() or math.inf) <= self._now:
                with suppress(Unavailable):
                    messages += await self.engine.queue(lane.queue, lane.priority).receive(32, _INVISIBLE_FOR)
            if messages:
                return lane
        return None

    async def _handle(self, lane: Lane, message: Message) -> None:
        with suppress(Unavailable):
            await dispatch.handle(self.engine, lane.queue, lane.priority, message.text.encode())
            while self._lost:
                await self._repair(self._lost.pop())
            await self.engine.queue(lane.queue, lane.priority).delete(message)

    async def _repair(self, job: JobId) -> None:
        """As the tick would once the lease had run out, but with no time passing."""
        span = await lookup.require(self.engine, job)
        lapsed = await commit(self.engine, span, [Piece(replace(span.head, lease=self._now), span.items)])
        await repair.reclaim(self.engine, lapsed.written[-1] if lapsed.complete else None, self._now)


@contextmanager
def harness(app: App, *, start: datetime | None = None, raise_errors: bool = False) -> Iterator[Harness]:
    """Within the block, every thread and loop that uses `app` uses the harness."""
    running, outer = Harness(app, start, raise_errors), app.stand_in
    app.stand_in = running.engine
    try:
        running.tick()
        running.requests.clear()
        yield running
    finally:
        app.stand_in = outer
