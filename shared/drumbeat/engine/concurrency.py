"""Doing several things at once on the engine loop."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from drumbeat.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")

Flush = Callable[[list[T]], Awaitable[Sequence[R | Exception]]]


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


class GroupCommit(Generic[T, R]):
    """Requests that arrive while a write is in flight leave together in the next. Nothing waits on a timer."""

    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._waiting: dict[Hashable, deque[tuple[T, float, asyncio.Future[R]]]] = {}
        self._writers: set[asyncio.Task[None]] = set()

    async def submit(self, kind: Hashable, request: T, flush: Flush[T, R], weight: float = 1) -> R:
        """`flush` answers each request of a group, with a result or an error to raise."""
        loop = asyncio.get_running_loop()
        if kind not in self._waiting:
            self._waiting[kind] = deque()
            writer = loop.create_task(self._write_all(kind, flush))
            self._writers.add(writer)
            writer.add_done_callback(self._writers.discard)
        answer: asyncio.Future[R] = loop.create_future()
        self._waiting[kind].append((request, weight, answer))
        return await answer

    async def _write_all(self, kind: Hashable, flush: Flush[T, R]) -> None:
        waiting = self._waiting[kind]
        try:
            while waiting:
                requests, answers, load = [], [], 0.0
                while waiting and load < self._capacity:
                    request, weight, answer = waiting.popleft()
                    if not answer.done():
                        requests.append(request)
                        answers.append(answer)
                        load += weight
                results: Sequence[R | BaseException]
                try:
                    results = await flush(requests) if requests else []
                except (asyncio.CancelledError, GeneratorExit):
                    raise
                except BaseException as failure:
                    if isinstance(failure, Unavailable):  # Those behind would only wait as long again.
                        answers += [answer for _, _, answer in waiting]
                        waiting.clear()
                    results = [failure] * len(answers)
                for answer, result in zip(answers, results, strict=True):
                    if answer.done():
                        continue
                    if isinstance(result, BaseException):
                        answer.set_exception(result)
                    else:
                        answer.set_result(result)
        finally:
            del self._waiting[kind]
