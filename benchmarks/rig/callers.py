"""Sixteen callers at once, as a busy web process has."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

R = TypeVar("R")

CALLERS = 16


async def in_tasks(call: Callable[[int], Awaitable[R]], count: int) -> list[R]:
    """`call(n)` for each n below `count`. The results are in order."""
    numbers, results = iter(range(count)), {}

    async def caller() -> None:
        for n in numbers:
            results[n] = await call(n)

    await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return [results[n] for n in range(count)]


def in_threads(call: Callable[[int], R], count: int, callers: int = CALLERS) -> list[R]:
    with ThreadPoolExecutor(callers) as threads:
        return list(threads.map(call, range(count)))
