"""The app that is measured. Every job records its run in the tally, and returns an answer that can be checked."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel

from benchmarks.rig import tally
from drumbeat import App, Permanent, Retry, Window

WINDOW = 200

jobs = App("bench", windows={"second": Window(WINDOW, per=1), "narrow": Window(10, per=10)})

trivial = jobs.job(tally.trivial)
unique = jobs.job(name="unique", unique=True)(tally.trivial)
flaky = jobs.job(retry=Retry(backoff=0))(tally.flaky)
windowed = jobs.job(name="windowed", window="second")(tally.trivial)
gated = jobs.job(name="gated", window="narrow")(tally.trivial)


@dataclass
class Reading:
    count: int
    text: str = ""


readings = jobs.results("Readings", Reading)


@jobs.cached(ttl=3600, deadline=30)
def quote(n: int) -> int:
    return tally.trivial(n)


@jobs.job
def carry(n: int, text: str, refuse_once: bool = False) -> int:
    if tally.shared().mark(n) == 1 and refuse_once:
        raise Permanent("It works when it is retried by hand.")
    return n + len(text)


class Order(BaseModel):
    customer: str
    items: list[str]
    placed: datetime


@jobs.job
def with_dict(n: int, order: dict) -> int:
    return tally.trivial(n)


@jobs.job
def with_model(n: int, order: Order) -> int:
    return tally.trivial(n)


@jobs.job
async def awaited(n: int) -> int:
    return tally.trivial(n)


@jobs.job(unique=True)
def carry_once(n: int, text: str) -> int:
    return n + len(text)


@jobs.cached(ttl=3600, deadline=30)
def echo(text: str) -> str:
    return text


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
