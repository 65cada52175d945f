"""The simulated application, in two versions, and the record that its jobs keep of themselves."""

import asyncio
import math
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

from pydantic import BaseModel

from drumbeat import App, MaxRunning, Retry, Snooze, Window, current_job

WINDOW, PER = 3, 10
RATE = 25
MOST_RUNNING = 2
ATTEMPTS = 3
TIMEOUT = 100
PRODUCED = 12
DEADLINE = 1
RETRY = Retry(attempts=ATTEMPTS, backoff=4, max_backoff=20)


@dataclass
class Run:
    number: int
    job: str
    name: str
    subject: object
    process: object
    attempt: int
    context: tuple
    scheduled_for: float | None
    start: float
    clock: float  # The account's clock, as its process had it.
    stale: bool  # It was told to stop before its first line.
    end: float = math.inf
    outcome: str = ""
    stopped: bool = False

    @property
    def counts_until(self):
        """Code past its lease does not count against a limit, from when its process stalled."""
        stalls = [began for began, ended in self.process.stalls if began <= self.end and ended >= self.start]
        lapsed = self.stopped or self.end == math.inf
        return min(self.end, self.process.killed_at, *(stalls if lapsed else ()))


@dataclass
class Observed:
    runs: list = field(default_factory=list)
    sent: dict = field(default_factory=dict)  # By job id: what the caller asked for.
    unique_requests: list = field(default_factory=list)
    keyed: dict = field(default_factory=dict)
    batches: dict = field(default_factory=dict)
    cancels: dict = field(default_factory=dict)
    retries: dict = field(default_factory=dict)
    pauses: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    invalidations: list = field(default_factory=list)
    puts: list = field(default_factory=list)
    schedule_put_at: float | None = None


class Tokens(BaseModel):
    added: list[int]


def make_app(process, seen, *, version, rate, recurring):
    world = process.world
    jobs = App(
        "sim",
        queues=["other"],
        rate=Window(RATE, per=1) if rate else None,
        windows={"crm": Window(WINDOW, per=PER, by="tenant")},
        retention=7200,
        failed_retention=14400,
    )
    table = jobs.results("Tokens", Tokens)

    @asynccontextmanager
    async def observed(name, subject):
        job = current_job()
        run = Run(
            number=len(seen.runs),
            job=job.id,
            name=name,
            subject=subject,
            process=process,
            attempt=job.attempt,
            context=(job.tenant, job.user, job.correlation_id),
            scheduled_for=job.scheduled_for and job.scheduled_for.timestamp(),
            start=world.now,
            clock=process.engine.now(),
            stale=job.stop_requested,
        )
        seen.runs.append(run)
        outcome = "raised"
        try:
            yield run
            outcome = "returned"
        except Snooze:
            outcome = "snoozed"
            raise
        finally:
            if process.alive:
                run.end, run.outcome, run.stopped = world.now, outcome, job.stop_requested

    def worker(name, /, **options):
        async def work(subject: int, seconds: float = 0, fails: int = 0) -> int:
            async with observed(name, subject) as run:
                current_job().progress(40, "working")
                await asyncio.sleep(seconds)
                if run.attempt <= fails:
                    raise ValueError("bad row")
                return run.number

        return jobs.job(**{"name": name, "retry": RETRY, "timeout": TIMEOUT, **options})(work)

    @jobs.job(unique=True, retry=RETRY, timeout=TIMEOUT)
    async def unique(subject: int) -> int:
        async with observed("unique", subject) as run:
            await asyncio.sleep(world.random.choice([0, 0.1, 3, 20]))
            if world.random.random() < 0.2:
                raise ValueError("bad luck")
            return run.number

    @jobs.job(retry=RETRY, max_running=MaxRunning(MOST_RUNNING, by="subject"))
    async def limited(subject: int, seconds: float) -> int:
        async with observed("limited", subject) as run:
            await asyncio.sleep(seconds)
            return run.number

    @jobs.job(retry=RETRY, window="crm")
    async def snoozer(subject: int) -> int:
        async with observed("snoozer", subject) as run:
            if sum(earlier.job == run.job for earlier in seen.runs) < 3:
                raise Snooze(7, window=subject % 2 == 0)
            return run.number

    @jobs.job(retry=RETRY)
    async def killer(subject: int) -> None:
        async with observed("killer", subject):
            process.kill()
            await asyncio.sleep(1)

    @jobs.job(retry=Retry(attempts=10, backoff=1, max_backoff=10))
    async def adder(subject: int) -> int:
        async with observed("adder", subject) as run:
            await table.update.aio("row", lambda old: Tokens(added=[*(old.added if old else []), subject]))
            await asyncio.sleep(0.5)
            if run.attempt == 1 and subject % 3 == 0:
                raise ValueError("after the update")
            return run.number

    @jobs.job(retry=RETRY)
    async def report(batch_id: str) -> int:
        async with observed("report", batch_id) as run:
            return run.number

    @jobs.job(cron="* * * * *" if recurring else None, misfire="all")
    async def minutely(subject: str = "declared") -> int:
        async with observed("minutely", subject) as run:
            return run.number

    @jobs.cached(ttl=15, fallback=-1, deadline=DEADLINE)
    async def quote(subject: int) -> int:
        async with observed("quote", subject) as run:
            await asyncio.sleep(2)
            return run.number

    plain = worker("plain") if version == 1 else worker("plain", name="renamed", aliases=["plain"])

    @jobs.producer(plain, then=report, retry=Retry(attempts=10, backoff=1, max_backoff=10))
    async def producer(subject: int):
        async with observed("producer", subject):
            numbers = list(range(subject, subject + PRODUCED))
            world.random.shuffle(numbers)
            for number in numbers:
                yield {"subject": number}
                await asyncio.sleep(0.6)

    process.jobs = SimpleNamespace(
        plain=plain,
        once=worker("once", retry=Retry(attempts=1)),
        windowed=worker("windowed", window="crm"),
        newer=worker("newer") if version == 2 else plain,
        unique=unique,
        limited=limited,
        snoozer=snoozer,
        killer=killer,
        adder=adder,
        report=report,
        minutely=minutely,
        producer=producer,
        quote=quote,
        table=table,
    )
    return jobs
