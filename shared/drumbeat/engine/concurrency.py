"""Doing several things at once on the engine loop."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def each(subjects: Iterable[T], action: Callable[[T], Awaitable[R]], at_once: int = 16) -> list[R]:
    """Results in order. After a failure no more is begun, and it is raised once the rest have ended."""
    todo = deque(enumerate(subjects))
    if len(todo) == 1:
        return [await action(todo[0][1])]
    results: dict[int, R] = {}
    failures: list[Exception] = []

    async def work() -> None:
        while todo and not failures:
            number, subject = todo.popleft()
            try:
                results[number] = await action(subject)
            except Exception as failure:
                failures.append(failure)

    await asyncio.gather(*(work() for _ in range(min(at_once, len(todo)))))
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(results))]
