"""Work that outlives the read that started it, and that an exiting process still finishes."""

import asyncio
import concurrent.futures.thread  # noqa: F401 (Its exit hook, which ends name lookups, must run after ours.)
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from drumbeat.bridge import ENGINE_THREAD

R = TypeVar("R")

_LONGEST_EXIT = 5.0
_LONGEST_DEFERRED = 1.5

_running: set[asyncio.Task[Any]] = set()
_deferred: dict[Callable[[], Coroutine[Any, Any, None]], asyncio.TimerHandle] = {}


def start(work: Coroutine[Any, Any, R]) -> asyncio.Task[R]:
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


def defer(work: Callable[[], Coroutine[Any, Any, None]], delay: float) -> None:
    """Do `work` after `delay`, or at exit if that comes first. Asking again meanwhile adds nothing."""

    def begin() -> None:
        del _deferred[work]
        start(work())

    if work not in _deferred:
        _deferred[work] = asyncio.get_running_loop().call_later(delay, begin)


async def _finish() -> None:
    loop = asyncio.get_running_loop()
    while running := [task for task in _running if task.get_loop() is loop]:
        await asyncio.wait(running)
    if deferred := [asyncio.create_task(work()) for work in _deferred]:
        await asyncio.wait(deferred, timeout=_LONGEST_DEFERRED)


def _at_exit() -> None:
    if any(thread.name == "drumbeat-engine" for thread in threading.enumerate()):
        with suppress(TimeoutError):
            ENGINE_THREAD.submit(_finish()).result(_LONGEST_EXIT)


_parents: list[object] = []


def _after_fork() -> None:
    _parents.append(set(_running))  # Collecting them would disturb connections that the parent still uses.
    _running.clear()
    _deferred.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
# Unlike `atexit`, this runs while threads can still start, and in the children of `multiprocessing` too.
with suppress(RuntimeError):
    threading._register_atexit(_at_exit)  # type: ignore[attr-defined]
