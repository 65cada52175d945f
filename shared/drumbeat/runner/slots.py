"""A limit on messages in hand, shared by all of a process's listeners."""

import asyncio
import heapq
from itertools import count


class Slots:
    """A freed slot goes to the waiter of the lowest rank, and among equals to the earliest."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: list[tuple[int, int, int, asyncio.Future[int]]] = []
        self._arrivals = count()

    async def take(self, most: int, rank: int) -> int:
        """Wait for at least one slot, and return how many were taken."""
        granted: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (rank, next(self._arrivals), most, granted))
        self.give(0)
        return await granted

    def give(self, slots: int) -> None:
        self._free += slots
        while self._free and self._waiting:
            _, _, most, granted = heapq.heappop(self._waiting)
            if not granted.cancelled():
                taken = min(most, self._free)
                self._free -= taken
                granted.set_result(taken)
