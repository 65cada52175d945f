"""The app that is measured. Every job records its run in the tally, and returns an answer that can be checked."""

import time
from collections.abc import Iterator

from benchmarks.rig import tally
from drumbeat import App, Retry

jobs = App("bench")

trivial = jobs.job(tally.trivial)
unique = jobs.job(name="unique", unique=True)(tally.trivial)
flaky = jobs.job(retry=Retry(backoff=0))(tally.flaky)


@jobs.producer(unique)
def produce(count: int) -> Iterator[dict[str, int]]:
    for n in range(count):
        yield {"n": n}


@jobs.job
def wait(n: int, seconds: float) -> int:
    answer = tally.trivial(n)
    time.sleep(seconds)
    return answer


@jobs.job
def compute(n: int, steps: int) -> int:
    answer = tally.trivial(n)
    spin(steps)
    return answer


def spin(steps: int) -> int:
    return sum(step * step % 7 for step in range(steps))
