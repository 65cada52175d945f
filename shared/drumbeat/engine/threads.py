"""Where users' code runs: never on the engine loop, so that no job can hold up a heartbeat."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from drumbeat.bridge import LoopThread, settle

R = TypeVar("R")

_IDLE_SECONDS = 60
_STUCK_SECONDS = 1


class Executor(Protocol):
    def run(self, work: Callable[[], R]) -> asyncio.Future[R]: ...

    def run_async(self, work: Coroutine[Any, Any, None]) -> asyncio.Future[None]: ...

    async def recover(self) -> None:
        """An `async def` job ignored its cancellation. See that it holds up no later job."""


class Threads:
    """Daemon threads, as many as are needed: a job that never returns costs one thread, and no more."""

    def __init__(self) -> None:
        self._jobs_loop = LoopThread("drumbeat-async-jobs")
        self._idle: list[SimpleQueue[tuple[Callable[[], Any], Future[Any]]]] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._idle.clear)

    def run(self, work: Callable[[], R]) -> asyncio.Future[R]:
        done: Future[R] = Future()
        done.set_running_or_notify_cancel()
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="drumbeat-job", daemon=True).start()
        inbox.put((work, done))
        return asyncio.wrap_future(done)

    def run_async(self, work: Coroutine[Any, Any, None]) -> asyncio.Future[None]:
        return asyncio.wrap_future(self._jobs_loop.submit(work))

    async def recover(self) -> None:
        loop = self._jobs_loop.loop
        answered, _ = await asyncio.wait([self.run_async(asyncio.sleep(0))], timeout=_STUCK_SECONDS)
        if not answered and loop is self._jobs_loop.loop:
            self._jobs_loop.replace()

    def _serve(self, inbox: SimpleQueue[tuple[Callable[[], Any], Future[Any]]]) -> None:
        while True:
            try:
                work, done = inbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                try:
                    self._idle.remove(inbox)
                except ValueError:
                    continue  # It was handed work just now.
                return
            settle(done, work)
            del work, done
            self._idle.append(inbox)


THREADS = Threads()
