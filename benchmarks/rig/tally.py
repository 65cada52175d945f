"""What the jobs themselves record, in a file that all processes map: how often each ran, and when it last started.

Reading it costs no request, so waiting for the jobs does not slow them.
"""

import functools
import mmap
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

SETTING = "BENCH_TALLY"
_STALLED_AFTER = 90


class WrongResult(Exception):
    pass


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WrongResult(f"{what}: found {found!r:.200}, expected {expected!r:.200}.")


class Tally:
    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self._runs = mmap.mmap(file.fileno(), 0)
        self._capacity = len(self._runs) // 9
        self.starts = memoryview(self._runs)[self._capacity :].cast("d")

    @classmethod
    def create(cls, path: Path, capacity: int = 2**25) -> "Tally":
        with path.open("wb") as file:
            file.truncate(9 * capacity)  # Sparse: a byte and a double for each job.
        return cls(path)

    def mark(self, n: int) -> int:
        self.starts[n] = time.time()
        self._runs[n] = runs = self._runs[n] + 1
        return runs

    def started(self, count: int) -> int:
        return count - self._runs[:count].count(0)

    def wait(self, count: int, runs: Callable[[int], int] | None = None) -> None:
        """Until each of jobs 0 to `count` has started: once, or `runs(n)` times."""
        first, stalled_at = 0, time.monotonic() + _STALLED_AFTER
        while (waiting := self._first_waiting(first, count, runs)) >= 0:
            if waiting > first:
                first, stalled_at = waiting, time.monotonic() + _STALLED_AFTER
            elif time.monotonic() > stalled_at:
                raise WrongResult(f"Job {first} has not run after {_STALLED_AFTER} s.")
            time.sleep(0.005)

    def _first_waiting(self, first: int, count: int, runs: Callable[[int], int] | None) -> int:
        if runs is None:
            return self._runs.find(b"\0", first, count)
        return next((n for n in range(first, count) if self._runs[n] < runs(n)), -1)

    def settle(self, count: int, runs: Callable[[int], int] | None = None) -> None:
        """Check that none ran more or less often than it should, and start afresh."""
        wrong = [n for n, found in enumerate(self._runs[:count]) if found != (runs(n) if runs else 1)]
        check("Jobs that ran too often or too seldom", wrong, [])
        self._runs[:count] = bytes(count)


@functools.cache
def shared() -> Tally:
    return Tally(Path(os.environ[SETTING]))


def answer(n: int) -> int:
    return 2 * n + 1


def check_answers(results: Iterable[int], count: int) -> None:
    check("Results", list(results), [answer(n) for n in range(count)])


def trivial(n: int) -> int:
    shared().mark(n)
    return answer(n)


def flaky_runs(n: int) -> int:
    return 2 if n % 10 == 0 else 1


def flaky(n: int) -> int:
    if shared().mark(n) < flaky_runs(n):
        raise ConnectionError("One job in ten fails once.")
    return answer(n)
