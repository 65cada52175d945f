"""The engine's surroundings and its per-process state. Everything here belongs to the engine loop."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

from drumbeat.engine import load
from drumbeat.engine.catalog import Catalog
from drumbeat.engine.grouping import GroupCommit
from drumbeat.engine.ids import IdMaker, JobId
from drumbeat.engine.span import MOST_JOBS, Span
from drumbeat.engine.threads import THREADS, Executor
from drumbeat.errors import Unavailable
from drumbeat.storage.names import Names
from drumbeat.storage.ports import Queue, Storage

R = TypeVar("R")

log = logging.getLogger("drumbeat")

LEASE = 60.0
TICK = 60.0
# A span due within this gets its message now. It is longer than a tick, so that a late tick delays nothing.
HORIZON = 90.0
# How long the tick keeps looking for spans that a plain insert left off the lists.
OVERLAP = 120.0


async def contained(work: Awaitable[R]) -> R | None:
    """For a part of the tick, whose fault, such as a damaged row, must stop no other."""
    try:
        return await work
    except Unavailable:
        raise
    except Exception:
        log.exception("A part of the tick failed. The others go on.")
        return None


@dataclass
class Tuning:
    """What a test harness changes."""

    # False when sleeping does not move the account's clock.
    clock_runs: bool = True
    most_claimed: int = MOST_JOBS
    processor_seconds: Callable[[], tuple[float, float]] = load.processor_seconds
    # Told of each run's end, with what it raised. Returning True loses the worker there and then.
    after_run: Callable[[JobId, BaseException | None], bool] | None = None


@dataclass(eq=False)
class Engine:
    storage: Storage
    names: Names
    catalog: Catalog
    random: Random = field(default_factory=Random)
    monotonic: Callable[[], float] = time.monotonic
    executor: Executor = THREADS
    tuning: Tuning = field(default_factory=Tuning)

    def __post_init__(self) -> None:
        self.now = self.storage.now
        self.table = self.storage.table(self.names.jobs_table)
        self.ids = IdMaker(self.random)
        self.stopping = False
        self.enqueues: GroupCommit[Any, Any] = GroupCommit(capacity=1000, gathers=True)
        self.transactions: GroupCommit[Any, Any] = GroupCommit(capacity=30)
        self.batch_checks: GroupCommit[None, None] = GroupCommit(capacity=float("inf"))
        self.span_reads: GroupCommit[None, Span | None] = GroupCommit(capacity=float("inf"))
        self.limit_changes: GroupCommit[Any, Any] = GroupCommit(capacity=64)
        self.pauses: tuple[float, frozenset[tuple[str, str]]] | None = None
        self.pause_reads: GroupCommit[None, frozenset[tuple[str, str]]] = GroupCommit(capacity=float("inf"))
        self.paces: dict[str, float] = {}
        self.nudges: dict[str, Callable[[], None]] = {}  # By owner: makes a run re-read its row.
        self.suspect = asyncio.Lock()
        self.naps = 0
        self.unfolded: Counter[int] = Counter()
        self.parts: dict[Hashable, Any] = {}  # What the layers above keep for each engine.
        self._queues: dict[str, Queue] = {}

    def queue(self, queue: str, priority: str, suffix: str = "") -> Queue:
        key = f"{priority}{suffix}:{queue}"
        if key not in self._queues:
            self._queues[key] = self.storage.queue(self.names.queue(queue, priority) + suffix)
        return self._queues[key]

    async def back_off(self, conflicts: int) -> None:
        """Let whoever keeps winning a race for a row get out of the way."""
        if conflicts > 1:
            await asyncio.sleep(self.random.uniform(0, min(0.5, 0.005 * 2 ** min(conflicts, 10))))
