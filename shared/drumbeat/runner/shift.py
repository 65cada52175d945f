"""What a worker's listeners and timer share: the call to stop, and patience with storage."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from drumbeat.errors import Unavailable
from drumbeat.runner.siblings import HEEDED_FOR, Siblings

R = TypeVar("R")

_RETRY_AFTER = 1.0
_REMIND_AFTER = 60.0

log = logging.getLogger(__name__)


class Shift:
    """One run of a worker, from its start to its stop. It belongs to one event loop."""

    def __init__(self, siblings: Siblings | None = None) -> None:
        self._siblings = siblings
        self._ended = asyncio.Event()
        self._quiet_until = -math.inf
        self._complained = False

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def end(self) -> None:
        self._ended.set()

    async def rest(self, seconds: float) -> None:
        """Sleep, but not past the end of the shift."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ended.wait()

    def call_siblings(self, queue: str) -> None:
        if self._siblings:
            self._siblings.call(queue)

    async def rest_unless_called(self, queue: str, seconds: float) -> None:
        while self._siblings and seconds > HEEDED_FOR:
            await self.rest(HEEDED_FOR)
            seconds = 0 if self.ended or self._siblings.are_calling(queue) else seconds - HEEDED_FOR
        await self.rest(seconds)

    async def insist(self, request: Callable[[], Awaitable[R]]) -> R | None:
        """Repeat a request until storage answers. None if the shift ends first."""
        while True:
            try:
                answer = await request()
            except Unavailable as error:
                self.complain(error)
                if self.ended:
                    return None
                await self.rest(_RETRY_AFTER)
            else:
                if self._complained:
                    self._complained = False
                    log.info("Storage is answering again.")
                return answer

    def complain(self, error: Unavailable) -> None:
        """An outage is logged once a minute, however many requests it fails."""
        now = asyncio.get_running_loop().time()
        if now > self._quiet_until:
            self._quiet_until, self._complained = now + _REMIND_AFTER, True
            log.warning("Waiting for storage: %s", error)
