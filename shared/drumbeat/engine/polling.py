"""Waiting for something in storage to change."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from drumbeat.engine.core import Engine
from drumbeat.errors import Unavailable
from drumbeat.storage.ports import Transient
from drumbeat.times import Duration, seconds

T = TypeVar("T")

_LONGEST_PAUSE = 1.0
_UNDER_A_HARNESS = 10.0


def time_limit(engine: Engine, timeout: Duration | None) -> float | None:
    """Under a test harness nothing runs by itself, so a wait with no timeout would hang the test."""
    if timeout is None:
        return None if engine.tuning.clock_runs else _UNDER_A_HARNESS
    return seconds(timeout, "timeout")


def timed_out(engine: Engine, message: str) -> TimeoutError:
    hint = "" if engine.tuning.clock_runs else " Under the harness, jobs run only in drain() and advance()."
    return TimeoutError(message + hint)


async def poll(read: Callable[[], Awaitable[T]], is_done: Callable[[T], bool], timeout: float | None) -> T:
    """The last reading, done or not. The pause grows with the wait, so it adds at most a fifth to it."""
    now = asyncio.get_running_loop().time
    began = now()
    reading = await read()
    while not is_done(reading):
        waited = now() - began
        if timeout is not None and waited >= timeout:
            break
        pause = min(_LONGEST_PAUSE, max(0.01, waited / 5))
        await asyncio.sleep(pause if timeout is None else min(pause, timeout - waited))
        try:
            async with asyncio.timeout_at(None if timeout is None else began + timeout + _LONGEST_PAUSE):
                reading = await read()
        except TimeoutError:
            break
        except Unavailable as error:
            if not isinstance(error.__cause__, Transient):  # An outage is waited out, but not a refusal.
                raise
    return reading
