"""How many jobs a process may run at once, which is as many as the messages that its host may hand it.

Each running span has a place. Those that are spare are lent to them, until a newly claimed span wants one.
"""

import asyncio
from collections import deque
from contextlib import suppress

_PATIENCE = 1.5  # Within the turn in which a claimed span's jobs may start.


class Capacity:
    def __init__(self, size: int) -> None:
        self._spare = size
        self._lent = 0
        self._turns: deque[asyncio.Future[None]] = deque()
        # Borrowers watch this from their own threads. One that takes a recall from it stops.
        self.recalls: deque[None] = deque()

    async def take(self) -> bool:
        """False if the places stay lent."""
        self._turns.append(turn := asyncio.get_running_loop().create_future())
        self._serve()
        try:
            if not turn.done():
                await asyncio.wait([turn], timeout=_PATIENCE)
        except BaseException:
            if turn.done():
                self.release()
            raise
        finally:
            if not turn.done():
                self._turns.remove(turn)
                self._serve()
        return turn.done()

    def release(self) -> None:
        self._spare += 1
        self._serve()

    def borrow(self, most: int) -> int:
        count = max(0, min(most, self._spare))
        self._spare -= count
        self._lent += count
        return count

    def give_back(self) -> None:
        self._lent -= 1
        self.release()

    def _serve(self) -> None:
        # With none lent there is always a place: the host knows its own limit best.
        while self._turns and (self._spare > 0 or not self._lent):
            self._spare -= 1
            self._turns.popleft().set_result(None)
        self.recalls.extend([None] * (len(self._turns) - len(self.recalls)))
        with suppress(IndexError):
            while len(self.recalls) > len(self._turns):
                self.recalls.pop()
