"""A limit on messages in hand, shared by all of a process's listeners."""

import asyncio
from bisect import insort
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class _Fetch:
    rank: int
    most: int
    granted: asyncio.Future[int]


class Slots:
    """A freed slot goes to the lowest rank that wants one, and among equals to the earliest."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._fetches: list[_Fetch] = []

    async def fill(self, fetch: Callable[[int], Awaitable[list[T]]], most: int, rank: int) -> list[T]:
        """Wait for room and fetch that many. Each item holds a slot until `release`."""
        turn = _Fetch(rank, most, asyncio.get_running_loop().create_future())
        insort(self._fetches, turn, key=lambda other: other.rank)
        self._grant()
        try:
            room = await turn.granted
            items = await fetch(room)
        finally:
            self._fetches.remove(turn)
        self._free += room - len(items)
        # Not at once, so that a caller who wants more is back in line first.
        asyncio.get_running_loop().call_soon(self._grant)
        return items

    def release(self) -> None:
        self._free += 1
        self._grant()

    def _grant(self) -> None:
        for at, turn in enumerate(self._fetches):
            if turn.granted.done():
                continue
            # Room is kept for lower ranks that are fetching now, since they may come back for more.
            kept = sum(ahead.most for ahead in self._fetches[:at] if ahead.rank < turn.rank)
            if (room := min(turn.most, self._free - kept)) <= 0:
                return
            self._free -= room
            turn.granted.set_result(room)
