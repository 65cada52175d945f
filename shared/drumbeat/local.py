"""Local mode: the real engine on storage in memory, with this process as its only worker."""

import asyncio
import logging
import math
import os
from collections import Counter, defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any

from drumbeat.bridge import ENGINE_THREAD
from drumbeat.engine import dispatch, tick
from drumbeat.engine.capacity import Capacity
from drumbeat.engine.core import TICK, Engine
from drumbeat.errors import ConfigurationError
from drumbeat.storage.memory import MemoryQueue, MemoryStorage
from drumbeat.storage.ports import Message
from drumbeat.telemetry import events

if TYPE_CHECKING:
    from drumbeat.app import App

_MOST_A_LANE = 24

log = logging.getLogger("drumbeat")

Lane = tuple[str, str]


def open_local(app: "App") -> Engine:
    if app.host.triggers_made and "WEBSITE_SITE_NAME" in os.environ:
        raise ConfigurationError(
            "DRUMBEAT_MODE=local keeps jobs in one process's memory, which Azure Functions discards at any time. "
            "Remove it from the Function App's settings."
        )
    log.warning("DRUMBEAT_MODE=local: app %s runs in this process's memory, and nothing is durable.", app.name)
    storage = _Storage()
    engine = Engine(storage, app.names, app.catalog)
    # In a context of its own, so that nothing of the first caller's reaches every job.
    ENGINE_THREAD.loop.call_soon_threadsafe(_Worker(engine, storage).start, context=Context())
    return engine


class _Queue(MemoryQueue):
    def __init__(self, account: "_Storage") -> None:
        super().__init__(account)
        self._news = account.news

    async def send(self, text: str, delay: int = 0) -> None:
        await super().send(text, delay)
        self._news.set()


class _Storage(MemoryStorage):
    """Tells of each message as it is sent, so that nothing polls."""

    def __init__(self) -> None:
        super().__init__()
        self.news = asyncio.Event()

    def queue(self, name: str) -> MemoryQueue:
        if name not in self._queues:
            self._queues[name] = _Queue(self)
        return self._queues[name]


class _Worker:
    def __init__(self, engine: Engine, storage: _Storage) -> None:
        self._engine = engine
        self._storage = storage
        self._in_hand: Counter[Lane] = Counter()
        self._capacities: dict[Lane, Capacity] = defaultdict(lambda: Capacity(_MOST_A_LANE))
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        self._spawn(self._keep_ticking())
        self._spawn(self._keep_listening())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _keep_ticking(self) -> None:
        engine = self._engine
        while not engine.stopping:
            next_minute = (engine.now() // TICK + 1) * TICK
            try:
                if report := await tick.tick(engine):
                    events.ticked(report)
            except Exception:
                log.exception("The tick failed. The next one is due within a minute.")
            while 0 < (left := next_minute - engine.now()) <= TICK:
                await asyncio.sleep(left)

    async def _keep_listening(self) -> None:
        engine, news = self._engine, self._storage.news
        while not engine.stopping:
            news.clear()
            next_at = min([await self._take(lane) for lane in engine.catalog.lanes])
            with suppress(TimeoutError):
                async with asyncio.timeout(min(TICK, max(0, next_at - engine.now()))):
                    await news.wait()

    async def _take(self, lane: Lane) -> float:
        """Start the lane's messages that are due. Returns when it next has one, unless it has no room."""
        queue = self._storage.queue(self._engine.names.queue(*lane))
        while room := _MOST_A_LANE - self._in_hand[lane]:
            if (next_at := queue.next_at() or math.inf) > self._engine.now():
                return next_at
            for message in await queue.receive(room, int(TICK)):
                await queue.delete(message)  # There is no other worker to give it to.
                self._in_hand[lane] += 1
                self._spawn(self._handle(lane, message))
        return math.inf

    async def _handle(self, lane: Lane, message: Message) -> None:
        try:
            await dispatch.handle(self._engine, *lane, message.text.encode(), self._capacities[lane])
        except Exception:
            log.exception("A message could not be handled, so the tick will send it again.")
        finally:
            self._in_hand[lane] -= 1
            if self._in_hand[lane] == _MOST_A_LANE - 1:
                self._storage.news.set()
