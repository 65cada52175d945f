"""How many messages to fetch. While jobs fill this process's one core, more would wait here and not reach another."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress

from drumbeat.engine import load

_LONG = 2.0  # A message that has run longer is not about to make room.
_PUNCTUAL_TIMERS = 5


class Appetite:
    def __init__(self, used: Callable[[], tuple[float, float]] = load.processor_seconds) -> None:
        self._now = asyncio.get_running_loop().time
        self._used = used
        self._began: list[float] = []
        self._one_ended = asyncio.Event()
        self.forget()

    def forget(self) -> None:
        """After a lull, nothing is known of the jobs to come."""
        self._load = load.JobLoad(self._now, self._used)

    def took(self, handling: asyncio.Future[None]) -> None:
        self._began.append(began := self._now())

        def ended(_: object) -> None:
            self._began.remove(began)
            self._one_ended.set()

        handling.add_done_callback(ended)

    async def room(self, most: int) -> int:
        """Waits until there is room for at least one."""
        punctual = 0
        while True:
            self._load.measure()
            if self._load.headroom > 1:
                return max(1, min(most, int(len(self._began) * (self._load.headroom - 1))))
            if not self._began or self._now() > self._began[-1] + _LONG or punctual >= _PUNCTUAL_TIMERS:
                return 1
            punctual = punctual + 1 if await self._wakes_on_time() else 0

    async def _wakes_on_time(self) -> bool:
        """Jobs that hold the GIL make timers late. Those that compute outside it, as NumPy's do, can use more cores."""
        due = self._now() + load.PERIOD
        self._one_ended.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(due):
                await self._one_ended.wait()
        return 0 <= self._now() - due < sys.getswitchinterval() / 2
