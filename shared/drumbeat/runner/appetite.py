"""How many messages to fetch. While jobs fill this process's one core, more would wait here and not reach another."""

import asyncio
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from drumbeat.engine import load

_LONG = 2.0  # A message that has run longer is not about to make room.
_LONGEST_CLAIM = 0.2
_LONGEST_BUSY = 0.5
_GLIMPSE = 0.002
_PUNCTUAL_TIMERS = 5


class Appetite:
    def __init__(
        self,
        jobs_are_running: Callable[[], bool],
        when_full: Callable[[], None],
        used: Callable[[], tuple[float, float]] = load.processor_seconds,
    ) -> None:
        self._jobs_are_running = jobs_are_running
        self._when_full = when_full
        self._used = used
        self._now = asyncio.get_running_loop().time
        self._began: list[float] = []
        self._one_ended = asyncio.Event()
        self._load: load.JobLoad | None = None
        self._lull_ended = self._now()

    def took(self, handlings: Iterable[asyncio.Future[None]], after_a_lull: bool = False) -> None:
        now = self._now()
        if after_a_lull:  # Nothing is known of the jobs to come.
            self._load, self._lull_ended = None, now

        def ended(_: object) -> None:
            self._began.remove(now)
            self._one_ended.set()

        for handling in handlings:
            self._began.append(now)
            handling.add_done_callback(ended)

    async def room(self, most: int) -> int:
        """Waits until there is room for at least one."""
        punctual = 0
        while not (room := int(max(1, len(self._began)) * max(0, (headroom := self._headroom()) - 1))):
            if not self._began or self._now() > self._began[-1] + _LONG or punctual >= _PUNCTUAL_TIMERS:
                return 1
            if headroom:
                self._when_full()
            on_time = await self._wakes_on_time(load.PERIOD if headroom else load.PERIOD / 4)
            punctual = punctual + 1 if headroom and on_time else 0
        # Storage's own work can fill the core too, as when a producer here is filling a batch.
        until = self._now() + _LONGEST_BUSY
        while self._began and self._is_busy() and self._now() < until:
            if await self._wakes_on_time(_GLIMPSE):
                break
        return min(most, room)

    def _is_busy(self) -> bool:
        """Late timers alone do not show it, since some systems' always are."""
        return self._headroom() > 0 and self._load is not None and self._load.is_busy

    def _headroom(self) -> float:
        if self._load:
            self._load.measure()
            return self._load.headroom
        # A message that is still being claimed would look like one whose jobs wait.
        if self._jobs_are_running() or self._now() > self._lull_ended + _LONGEST_CLAIM:
            self._load = load.JobLoad(self._now, self._used)
        return 0

    async def _wakes_on_time(self, pause: float) -> bool:
        """Jobs that hold the GIL make timers late. Those that compute outside it, as NumPy's do, can use more cores."""
        due = self._now() + pause
        self._one_ended.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(due):
                await self._one_ended.wait()
        return 0 <= self._now() - due < sys.getswitchinterval() / 2
