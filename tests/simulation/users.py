"""What enqueuers and an operator do through the public API, and what they were told."""

import asyncio
import math
from contextlib import suppress
from types import SimpleNamespace as Note

from drumbeat import Conflict, Retry, Unavailable
from tests.simulation.app import TIMEOUT, Tokens

TENANTS = ("acme", "bolt")


class Users:
    """Each action is a method. An action that may have taken effect is noted before it is tried."""

    def __init__(self, world, seen):
        self.world, self.seen, self.random = world, seen, world.random
        self.subjects = 0

    def subject(self, count=1):
        self.subjects += count
        return self.subjects - count

    def seconds(self):
        return self.random.choice([0, 0, 0, 0.02, 0.1, 0.4, 2, 20])

    def some_tenant(self):
        return self.random.choice([*TENANTS, None])

    async def act(self, process, action):
        with suppress(Unavailable):
            await getattr(self, action)(process, process.jobs)

    async def send(self, job, *args, **options):
        asked = self.world.now
        handle = await job.using(**options).enqueue.aio(*args)
        if handle.created:
            self.seen.sent[handle.id] = Note(name=job.name, args=args, options=options, asked=asked, at=self.world.now)
        return handle

    def some_job(self, names=None):
        ids = [job for job, sent in self.seen.sent.items() if names is None or sent.name in names]
        return self.random.choice(ids) if ids else None

    async def lone(self, process, jobs):
        options = {
            "delay": self.random.choice([3, 45, 130]),
            "priority": self.random.choice(["high", "low"]),
            "queue": "other",
            "tenant": self.random.choice(TENANTS),
            "user": "zoë",
            "correlation_id": "request-7",
            "expires": self.random.choice([10, 100]),
            "retry": Retry(attempts=2, backoff=0),
        }
        options = {name: value for name, value in options.items() if self.random.random() < 0.25}
        fails = self.random.choice([0, 0, 0, 1, 9])
        await self.send(self.random.choice([jobs.plain, jobs.newer]), self.subject(), self.seconds(), fails, **options)

    async def crowd(self, process, jobs):
        job = self.random.choice([jobs.plain, jobs.once])
        calls = [self.send(job, self.subject(), self.seconds(), 0) for _ in range(5)]
        await asyncio.gather(*calls, return_exceptions=True)

    async def stream(self, process, jobs):
        job = self.random.choice([jobs.plain, jobs.plain, jobs.once])
        for _ in range(12):
            await self.send(job, self.subject(), self.random.choice([0, 0, 0.4]), 0, tenant=self.some_tenant())
            await asyncio.sleep(self.random.choice([0, 0, 0.03]))

    async def keyed_streams(self, process, jobs):
        async def stream():
            for _ in range(6):
                await self.keyed(process, jobs, 40) if keyed else await self.unique(process, jobs, 6)

        keyed = self.random.random() < 0.5
        await asyncio.gather(*(stream() for _ in range(4)), return_exceptions=True)

    async def tenants(self, process, jobs):
        job = self.random.choice([jobs.plain, jobs.windowed])
        calls = [self.send(job, self.subject(), 0, 0, tenant=self.some_tenant()) for _ in range(8)]
        await asyncio.gather(*calls, return_exceptions=True)

    async def slow(self, process, jobs):
        await self.send(jobs.plain, self.subject(), self.random.choice([70, TIMEOUT + 20]), 0, retry=Retry(2, 1))

    async def once(self, process, jobs):
        await self.send(jobs.once, self.subject(), self.seconds(), 0)

    async def unique(self, process, jobs, subjects=2):
        subject, asked = self.random.randrange(subjects), self.world.now
        handle = await self.send(jobs.unique, subject, **self.random.choice([{}, {}, {"priority": "high"}]))
        self.seen.unique_requests.append(Note(subject=subject, asked=asked, job=handle.id))

    async def unique_batch(self, process, jobs):
        await self.fill(jobs.unique, [{"subject": self.random.randrange(6)} for _ in range(6)], jobs)

    async def keyed(self, process, jobs, keys=3):
        key = self.random.randrange(keys)
        handle = await self.send(jobs.once, -1 - key, 0, 0, key=f"order-{key}")
        self.seen.keyed.setdefault(key, set()).add(handle.id)

    async def chained(self, process, jobs):
        if first := self.some_job():
            await self.send(jobs.plain, self.subject(), 0, 0, after=process.app.handle(first))

    async def fill(self, sender, items, jobs, spacing=0):
        asked = self.world.now
        batch = await (sender.using(spacing=spacing) if spacing else sender).enqueue_many.aio(items, then=jobs.report)
        self.seen.batches[batch.id] = Note(name=sender.name, items=items, asked=asked, spacing=spacing, retries=[])

    async def batch(self, process, jobs):
        pace, count = self.random.choice([0, 0.05, 0.5]), self.random.choice([0, 3, 15, 40])
        items = [
            {"subject": self.subject(), "seconds": pace, "fails": self.random.choice([0] * 12 + [1, 9])}
            for _ in range(count)
        ]
        await self.fill(jobs.plain, items, jobs, self.random.choice([0, 0, 8]) if count < 40 else 0)

    async def uneven_batch(self, process, jobs):
        """Its jobs run side by side, and some prove to be long there."""
        items = [
            {"subject": self.subject(), "seconds": self.random.choice([0.05] * 8 + [0.2, 6, TIMEOUT + 20]), "fails": 0}
            for _ in range(20)
        ]
        await self.fill(jobs.plain.using(retry=Retry(2, 1)), items, jobs)

    async def windowed(self, process, jobs):
        sender, pace = jobs.windowed.using(tenant=self.random.choice(TENANTS)), self.random.choice([0, 0.1])
        await self.fill(
            sender, [{"subject": self.subject(), "seconds": pace, "fails": int(n == 2)} for n in range(7)], jobs
        )

    async def snooze(self, process, jobs):
        await self.send(jobs.snoozer, self.subject(), tenant=self.random.choice(TENANTS))

    async def limited(self, process, jobs):
        items = [
            {"subject": self.random.randrange(2), "seconds": self.random.choice([0.1, 0.1, 2, 2, 9, 130])}
            for _ in range(8)
        ]
        await self.fill(jobs.limited, items, jobs)

    async def produce(self, process, jobs):
        await self.send(jobs.producer, self.subject(20))

    async def killer(self, process, jobs):
        if not self.some_job(["killer"]):
            await self.send(jobs.killer, 0)

    async def add(self, process, jobs):
        await asyncio.gather(*(self.send(jobs.adder, self.subject()) for _ in range(3)), return_exceptions=True)

    async def put(self, process, jobs):
        row = await jobs.table.get.aio("by-etag")
        value = Tokens(added=[*(row.value.added if row else []), token := self.subject()])
        self.seen.puts.append(note := Note(token=token, outcome="unknown"))
        await asyncio.sleep(self.random.choice([0, 0, 5]))
        try:
            await jobs.table.put.aio("by-etag", value, **({"etag": row.etag} if row else {}))
            note.outcome = "applied"
        except Conflict:
            note.outcome = "conflict"

    async def read(self, process, jobs):
        for _ in range(4):
            self.seen.reads.append(note := Note(process=process, asked=self.world.now, at=None, read=None))
            with suppress(Exception):
                note.read = await jobs.quote.get.aio(0)
            note.at = self.world.now
            await asyncio.sleep(self.random.choice([0, 1, 6]))

    async def invalidate(self, process, jobs):
        asked = self.world.now
        await jobs.quote.invalidate.aio(0)
        self.seen.invalidations.append((asked, self.world.now))

    async def schedule(self, process, jobs):
        await process.app.schedules.put.aio("put", jobs.minutely.call("put"), cron="20 * * * * *", misfire="all")
        self.seen.schedule_put_at = self.seen.schedule_put_at or self.world.now

    async def cancel(self, process, jobs):
        if job := self.some_job():
            note = self.seen.cancels.setdefault(job, Note(certain_from=math.inf))
            handle = process.app.handle(job)
            if await handle.cancel.aio() and (await handle.info.aio()).state == "cancelled":
                note.certain_from = min(note.certain_from, self.world.now)

    async def retry(self, process, jobs):
        if job := self.some_job(["plain", "renamed", "unique"]):
            self.seen.retries.setdefault(job, []).append(self.world.now)
            await process.app.handle(job).retry.aio()

    async def steer_batch(self, process, jobs):
        if self.seen.batches:
            batch_id = self.random.choice(list(self.seen.batches))
            batch, note = process.app.batch(batch_id), self.seen.batches[batch_id]
            if self.random.random() < 0.3:
                note.cancelled = True
                await batch.cancel.aio()
            else:
                note.retries.append(self.world.now)
                await batch.retry_failed.aio()

    async def pause(self, process, jobs):
        tenant = self.random.choice(TENANTS)
        if all(pause.tenant != tenant for pause in self.seen.pauses):
            self.seen.pauses.append(note := Note(tenant=tenant, since=math.inf, until=math.inf))
            await process.app.pause.aio(tenant=tenant)
            note.since = self.world.now
            await asyncio.sleep(self.random.choice([10, 60]))
            note.until = min(note.until, self.world.now)
            await process.app.resume.aio(tenant=tenant)


ACTIONS = [
    *("lone", "crowd", "stream", "slow", "once", "unique", "unique_batch", "keyed", "keyed_streams", "chained"),
    *("tenants", "batch", "uneven_batch", "windowed", "snooze", "limited", "produce", "killer"),
    *("add", "put", "read", "invalidate", "schedule", "cancel", "retry", "steer_batch", "pause"),
]
