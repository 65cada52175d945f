"""How many jobs a process may run at once, which is as many as the messages that its host may hand it.

Each message takes a place. Places that have no message are lent to running spans, until a message wants one.
"""

import asyncio
from collections import deque
from contextlib import suppress

_PATIENCE = 3.0


class Capacity:
    def __init__(self, size: int) -> None:
        self._spare = size
        self._lent = 0
        # Borrowers watch this from their own threads, and stop after their current job.
        self.wanted: deque[asyncio.Future[None]] = deque()

    async def take(self) -> bool:
        """False if the places stay lent. With none lent there is always one: the host knows its own limit best."""
        if self._spare > 0 or not self._lent:
            self._spare -= 1
            return True
        self.wanted.append(turn := asyncio.get_running_loop().create_future())
        try:
            await asyncio.wait([turn], timeout=_PATIENCE)
        except BaseException:
            if turn.done():
                self.release()
            raise
        finally:
            with suppress(ValueError):
                self.wanted.remove(turn)
        return turn.done()

    def release(self) -> None:
        self._spare += 1
        while self.wanted and (self._spare > 0 or not self._lent):
            self._spare -= 1
            self.wanted.popleft().set_result(None)

    def borrow(self, most: int) -> int:
        count = max(0, min(most, self._spare))
        self._spare -= count
        self._lent += count
        return count

    def give_back(self) -> None:
        self._lent -= 1
        self.release()
