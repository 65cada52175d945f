"""Requests that arrive while a write is in flight leave together in the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Generic, TypeVar

from drumbeat.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")

Flush = Callable[[list[T]], Awaitable[Sequence[R | Exception]]]

# Waiting a whole write would cost the first to come as much as it saves the last.
_SHARE_OF_A_WRITE = 0.75
_LONGEST_GATHERING = 0.02
_MOST_MISSES = 6  # Each doubles the number of writes until the next try.


class _Line(Generic[T, R]):
    """The requests of one kind that have not left yet."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[T, float, asyncio.Future[R]]] = deque()
        self._expected = 0
        self._all_here = asyncio.Event()

    def join(self, request: T, weight: float) -> asyncio.Future[R]:
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self.waiting.append((request, weight, answer))
        if len(self.waiting) == self._expected:
            self._all_here.set()
        return answer

    def take(self, capacity: float) -> tuple[list[T], list[asyncio.Future[R]]]:
        requests, answers, load = [], [], 0.0
        while self.waiting and load < capacity:
            request, weight, answer = self.waiting.popleft()
            if not answer.done():
                requests.append(request)
                answers.append(answer)
                load += weight
        return requests, answers

    async def grows_by(self, more: int, within: float) -> bool:
        self._expected = len(self.waiting) + more
        self._all_here.clear()
        try:
            async with asyncio.timeout(within):
                return await self._all_here.wait()
        except TimeoutError:
            return False


class GroupCommit(Generic[T, R]):
    """Left alone, callers in loops fall into two groups that take turns, so each call lasts two writes.

    With `gathers`, the next write waits a moment for those just answered, for as long as they do come back.
    A caller that is alone never waits.
    """

    def __init__(self, capacity: float, gathers: bool = False) -> None:
        self._capacity = capacity
        self._gathers = gathers
        self._lines: dict[Hashable, _Line[T, R]] = {}
        self._writers: set[asyncio.Task[None]] = set()
        self._misses = 0
        self._writes_until_next_try = 0

    async def submit(self, kind: Hashable, request: T, flush: Flush[T, R], weight: float = 1) -> R:
        """`flush` answers each request of a group, with a result or an error to raise."""
        if kind not in self._lines:
            self._lines[kind] = _Line()
            writer = asyncio.create_task(self._write_all(kind, flush))
            self._writers.add(writer)
            writer.add_done_callback(self._writers.discard)
        return await self._lines[kind].join(request, weight)

    async def _write_all(self, kind: Hashable, flush: Flush[T, R]) -> None:
        line, now = self._lines[kind], asyncio.get_running_loop().time
        try:
            while line.waiting:
                requests, answers = line.take(self._capacity)
                all_left, began = not line.waiting, now()
                results: Sequence[R | BaseException]
                try:
                    results = await flush(requests) if requests else []
                except (asyncio.CancelledError, GeneratorExit):
                    raise
                except BaseException as failure:
                    if isinstance(failure, Unavailable):  # Those behind would only wait as long again.
                        answers += line.take(float("inf"))[1]
                    results = [failure] * len(answers)
                _answer(answers, results)
                if self._gathers and all_left and answers and len(answers) + len(line.waiting) > 1:
                    await self._gather(line, len(answers), now() - began)
        finally:
            del self._lines[kind]

    async def _gather(self, line: _Line[T, R], answered: int, write_took: float) -> None:
        if self._writes_until_next_try:
            self._writes_until_next_try -= 1
        elif await line.grows_by(answered, min(write_took * _SHARE_OF_A_WRITE, _LONGEST_GATHERING)):
            self._misses = max(0, self._misses - 1)
        else:
            self._writes_until_next_try = 2**self._misses - 1
            self._misses = min(self._misses + 1, _MOST_MISSES)


def _answer(answers: list[asyncio.Future[R]], results: Sequence[R | BaseException]) -> None:
    for answer, result in zip(answers, results, strict=True):
        if answer.done():
            continue
        if isinstance(result, BaseException):
            answer.set_exception(result)
        else:
            answer.set_result(result)
