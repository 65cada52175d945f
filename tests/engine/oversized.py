"""Run by test_bad_input.py: inputs that would take gigabytes or hours if they were worked through."""

import resource
from itertools import count
from typing import Any

from drumbeat import App, DrumbeatError
from drumbeat.testing import harness

jobs = App("test")


@jobs.job(unique=True)
def take(value: Any): ...


@jobs.job
def plain(value: Any = None): ...


huge = "🥁" * 25_000_000
exponential: list = ["x"]
for _ in range(60):
    exponential = [exponential, exponential]
deep: list = []
for _ in range(100_000):
    deep = [deep]
circular: list = []
circular.append(circular)

with harness(jobs):
    plain.enqueue()
    with open("/proc/self/status") as status:
        used = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmData"))
    resource.setrlimit(resource.RLIMIT_DATA, (used + 60_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    for attempt in [
        lambda: take.enqueue(huge),
        lambda: take.enqueue([huge] * 1000),
        lambda: take.enqueue(exponential),
        lambda: take.enqueue(deep),
        lambda: take.enqueue(circular),
        lambda: take.enqueue(count()),
        lambda: take.enqueue(range(10**12)),
        lambda: take.enqueue(1 << 80_000_000),
        lambda: take.enqueue_many({"value": huge} for _ in count()),
        lambda: plain.using(key=huge),
        lambda: plain.using(priority=huge),
        lambda: jobs.handle(huge),
        lambda: jobs.find(text=huge),
        lambda: jobs.schedules.put("s", plain.call(), cron=huge),
    ]:
        try:
            attempt()
        except DrumbeatError as error:
            print("refused" if len(str(error)) < 1000 else "long-winded")
        except MemoryError:
            print(f"out-of-memory-at-line-{attempt.__code__.co_firstlineno}")
