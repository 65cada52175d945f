"""The mixed jobs. Each records its start and its end."""

import asyncio
import os
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

from drumbeat import App, Permanent, Retry, current_job
from drumbeat.engine.core import LEASE
from tests.chaos import journal

WAVE = 1000
DELAY = 5
jobs = App("chaos")


@dataclass
class Total:
    count: int


totals = jobs.results("Totals", Total)


@contextmanager
def recorded(n):
    job = current_job()
    run = {"job": job.name, "n": n, "attempt": job.attempt, "claim": job.execution.head.owner}
    journal.write("start", **run, stopped=job.stop_requested)
    try:
        yield job
    finally:
        journal.write("end", **run)


def sleeper(name, seconds, **options):
    def sleep(n: int) -> int:
        with recorded(n):
            time.sleep(seconds)
        return n

    return jobs.job(name=name, **options)(sleep)


plain = sleeper("plain", 0.005)
slow = sleeper("slow", 1.5)
delayed = sleeper("delayed", 0)
urgent = sleeper("urgent", 0.005, priority="high")
unique = sleeper("unique", 0.005, unique=True)
limited = sleeper("limited", 0.005, max_running=3)
once = sleeper("once", 0.2, retry=Retry(attempts=1))
lone = sleeper("lone", 0.05)


@jobs.job
async def awaiting(n: int) -> int:
    with recorded(n):
        await asyncio.sleep(0.005)
    return n


@jobs.job(retry=Retry(backoff=1))
def flaky(n: int) -> int:
    with recorded(n) as job:
        if job.attempt == 1:
            raise ConnectionError("The first attempt fails.")
    return n


@jobs.job
def doomed(n: int) -> int:
    with recorded(n):
        raise Permanent("It never works.")


@jobs.job(retry=Retry(attempts=20, backoff=1, max_backoff=5))  # Its update may meet an outage.
def counted(n: int) -> int:
    with recorded(n):
        totals.update(str(n % 3), lambda old: Total(old.count + 1 if old else 1))
    return n


@jobs.job
def closing(batch_id: str) -> None:
    with recorded(batch_id):
        pass


_SHARES = {awaiting: 150, unique: 80, flaky: 50, delayed: 50, urgent: 30, counted: 10, doomed: 10, limited: 10}
_SHARES |= {once: 4, slow: 4}
MIX = [job for job, share in _SHARES.items() for _ in range(share)]
MIX += [plain] * (WAVE - len(MIX))


def wave_of(wave):
    return enumerate(MIX, wave * WAVE)


@jobs.producer(plain, then=closing, retry=Retry(attempts=20, backoff=1, max_backoff=5))
def produce(wave: int):
    later = delayed.using(delay=DELAY)
    for n, job in wave_of(wave):
        yield (later if job is delayed else job).call(n)


@jobs.job
def exits(n: int) -> None:
    with recorded(n):
        journal.write("kill", victim=os.getpid())
        os._exit(1)


@jobs.job(retry=Retry(attempts=2, backoff=0))
def raises_exit(n: int) -> None:
    with recorded(n):
        raise SystemExit(3)


@jobs.job(retry=Retry(attempts=2, backoff=0), timeout=2)
def never_returns(n: int) -> None:
    with recorded(n):
        threading.Event().wait()


@jobs.job
async def blocks_its_loop(n: int) -> None:
    with recorded(n):
        time.sleep(LEASE + 5)
