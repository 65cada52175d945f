"""Processes that share a storage account and a virtual clock, each on an event loop that can be frozen or killed."""

import asyncio
import math
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from drumbeat import bridge
from drumbeat.engine.core import Engine, Tuning
from drumbeat.storage.memory import MemoryStorage
from drumbeat.storage.ports import Transient
from drumbeat.storage.retrying import RetryingStorage

EPOCH = 1_799_020_800.0  # A Monday's midnight.


class _NoSelector:
    def select(self, timeout):
        return ()


class _Loop(asyncio.BaseEventLoop):
    def __init__(self, process):
        super().__init__()
        self._process = process
        self._selector = _NoSelector()
        self._clock_resolution = 1e-6

    def time(self):
        return self._process.world.elapsed

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def call_exception_handler(self, context):
        if self._process.alive and "exception" in context and "never retrieved" not in context["message"]:
            self._process.world.crashes.append(context["exception"])

    def next_event(self):
        return self.time() if self._ready else self._scheduled[0].when() if self._scheduled else math.inf


class _OwnLoop:
    loop = property(lambda _: asyncio.get_running_loop())


class _Inline:
    def run(self, work):
        done = asyncio.get_running_loop().create_future()
        done.set_result(work())
        return done

    def run_async(self, work):
        return asyncio.ensure_future(work)

    async def recover(self):
        pass


class _Remote:
    """A table or a queue, reached over a network by a process that may die or freeze around any call."""

    def __init__(self, process, target):
        self._process, self._target = process, target

    def __getattr__(self, name):
        process, method = self._process, getattr(self._target, name)

        async def call(*args, **kwargs):
            await process.travel()
            if process.cut_off_until > process.world.now:
                raise Transient("The network is down.")
            try:
                return await method(*args, **kwargs)
            finally:
                if process.alive:
                    await process.travel()

        setattr(self, name, call)
        return call


class _View:
    def __init__(self, process):
        self._process = process

    def table(self, name):
        return _Remote(self._process, self._process.world.storage.table(name))

    def queue(self, name):
        return _Remote(self._process, self._process.world.storage.queue(name))

    def now(self):
        return self._process.world.now + self._process.skew

    async def sync_clock(self):
        pass


@dataclass
class Hazards:
    """Chances for each storage call, and the clocks' spread."""

    kill: float = 0
    freeze: float = 0
    skew: float = 0


class Process:
    def __init__(self, world, role, make_app):
        self.world, self.role = world, role
        self.name = f"{role}-{len(world.everyone)}"
        self.alive, self.killed_at = True, math.inf
        self.frozen_until = self.cut_off_until = 0.0
        self.stalls = []  # When it was frozen or cut off: (from, until).
        self.skew = world.random.uniform(-world.hazards.skew, world.hazards.skew)
        self.loop = _Loop(self)
        self.tasks = set()
        self.app = make_app(self)
        self.engine = self.app.stand_in = Engine(
            RetryingStorage(_View(self)),
            self.app.names,
            self.app.catalog,
            random=Random(world.random.random()),
            monotonic=self.loop.time,
            executor=_Inline(),
            tuning=Tuning(processor_seconds=lambda: (0, 0)),
        )
        world.processes.append(self)
        world.everyone.append(self)

    async def travel(self):
        random, hazards = self.world.random, self.world.hazards
        if self.role != "judge":
            chance = random.random()
            if chance < hazards.kill:
                self.kill()
            elif chance < hazards.kill + hazards.freeze:
                self.freeze(random.choice([2, 20, 70, 150]))
        await asyncio.sleep(random.uniform(0.001, 0.006))

    def spawn(self, work):
        def finished(task):
            self.tasks.discard(task)
            if not task.cancelled() and task.exception():
                self.world.crashes.append(task.exception())

        task = self.loop.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(finished)
        return task

    def kill(self):
        if self.alive:
            self.alive, self.killed_at = False, self.world.now
            self.world.processes.remove(self)
            self.loop._ready, self.dropped = _Void(), self.loop._ready

    def freeze(self, seconds):
        self.frozen_until = self.world.elapsed + seconds
        self.stalls.append((self.world.now, self.world.now + seconds))

    def cut_off(self, seconds):
        self.cut_off_until = self.world.now + seconds
        self.stalls.append((self.world.now, self.cut_off_until))

    def stalled_between(self, start, end):
        return any(began <= end and start <= ended for began, ended in self.stalls)


class _Void(list):
    """Stands in for a dead loop's ready callbacks, the rest of its current turn included."""

    _cancelled = True

    def append(self, handle):
        pass

    def popleft(self):
        return self


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self.elapsed = 0.0
        self.hazards = Hazards()
        self.storage = MemoryStorage(lambda: self.now)
        self.processes, self.everyone = [], []
        self.crashes = []  # Errors that escaped the engine.

    @property
    def now(self):
        return EPOCH + self.elapsed

    def run(self, seconds, done=lambda: False):
        until = self.elapsed + seconds
        while not done() and not self.crashes:
            when, chosen = until, None
            for process in self.processes:
                if (at := max(process.loop.next_event(), process.frozen_until)) < when:
                    when, chosen = at, process
            self.elapsed = max(self.elapsed, when)
            if chosen is None:
                return
            asyncio._set_running_loop(chosen.loop)
            try:
                chosen.loop._run_once()
            finally:
                asyncio._set_running_loop(None)
        if self.crashes:
            raise self.crashes[0]

    def finish(self, process, work):
        task = process.spawn(work)
        self.run(3600, task.done)
        return task.result()


@contextmanager
def simulated(seed):
    """The public API then runs on whichever process calls it, in place of the engine's thread."""
    world = World(seed)
    with (
        patch.object(bridge, "ENGINE_THREAD", _OwnLoop()),
        patch("drumbeat.cached.function.time", SimpleNamespace(monotonic=lambda: world.elapsed)),
    ):
        try:
            yield world
        finally:
            for process in world.everyone:
                process.kill()
                process.loop._closed = True
                process.loop._check_closed = lambda: None
