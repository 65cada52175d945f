"""The timer function's listener."""

import logging
from collections.abc import Awaitable, Callable

from azure.functions.timer import TimerRequest

from drumbeat.runner.shift import Shift

TimerFunction = Callable[[TimerRequest], Awaitable[None]]

log = logging.getLogger(__name__)


class Timer:
    """Ticks at once, and then at the start of each minute. Ticks never overlap."""

    def __init__(self, function: TimerFunction, shift: Shift, now: Callable[[], float]) -> None:
        self._function = function
        self._shift = shift
        self._now = now
        self.has_ticked = False

    async def listen(self) -> None:
        while not self._shift.ended:
            next_minute = (self._now() // 60 + 1) * 60
            try:
                await self._shift.insist(lambda: self._function(TimerRequest()))
            except Exception:
                log.exception("The tick failed. The next one is due within a minute.")
            self.has_ticked = True
            # A sleep can end early by the account's clock, and that clock can be set back.
            while 0 < (left := next_minute - self._now()) <= 61 and not self._shift.ended:
                await self._shift.rest(left)
