"""Streaming requests into a batch, in bounded memory, while the caller's thread is still making them."""

import asyncio
from bisect import bisect_left
from collections import Counter, deque

from msgspec.structs import replace

from drumbeat.context import JobContext
from drumbeat.engine import batches, control, enqueue, layout, lookup
from drumbeat.engine.catalog import Options, Request
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import SHARDS, JobId, digest, home_shard
from drumbeat.engine.span import MOST_JOBS
from drumbeat.errors import Conflict
from drumbeat.storage.ports import Write
from drumbeat.storage.reading import past

_BYTES_A_FLUSH = 4_000_000
_FLUSHES_AT_ONCE = 4
_LINGER = 1.0
_HEARTBEAT = 5.0


class Filler:
    """`add` is for the caller's thread. All else is for the engine loop."""

    def __init__(self, engine: Engine, options: Options, producer: JobContext | None) -> None:
        self._engine = engine
        self._options = options
        self._producer = producer
        self._token = engine.ids.token()
        self._buffer: deque[tuple[int, Request]] = deque()
        self._bytes = 0
        self._position = -1
        self._taken: set[int] = set()
        self._flushed_at = engine.monotonic()
        self._skipped = 0
        self._shards: set[int] = set()
        self._already_in: Counter[str] = Counter()
        self._flushes: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None
        self._record: batches.Record | None = None
        self._beat_at = 0.0
        self._beating = asyncio.Lock()
        self._sealing = asyncio.Event()
        self.cancelled = False

    async def name_batch(self) -> str:
        await self._engine.storage.sync_clock()
        await enqueue.check_awaited(self._engine, self._options)
        now = self._engine.now()
        self.batch = (
            JobId.parse(self._producer.id or "").produced_batch if self._producer else self._engine.ids.group(now)
        )
        return self.batch

    async def begin(self, then: Request | None) -> bool:
        """False if an earlier run of this producer has filled the whole batch."""
        now = self._engine.now()
        self._blank = batches.Record(self._options.name, now, now, then, (self._producer and self._producer.id) or "")
        if self._producer and not await self._take_over():
            return False
        self._pump = asyncio.create_task(self._keep_moving())
        return True

    def add(self, request: Request) -> bool:
        """True when it is time to `flush`."""
        self._position += 1
        if self._taken:
            identity = self._identity(request.options.name, request.options.tenant, request.args)
            if self._already_in[identity]:
                self._already_in[identity] -= 1
                return False
            # An item that an earlier run missed gets its own place, unless the input's order has changed.
            while self._position in self._taken:
                self._position += 1
        self._buffer.append((self._position, request))
        self._bytes += len(request.args)
        return self._bytes > _BYTES_A_FLUSH or len(self._buffer) >= MOST_JOBS or self._failure is not None

    async def flush(self) -> None:
        """Start writing what has been added, and wait only if too much is in flight."""
        # The first is waited for: beside a caller that keeps the processor, it would take many times as long.
        most = _FLUSHES_AT_ONCE if self._record else 0
        self._start_flushes()
        while len(self._flushes) > most:
            await asyncio.wait(self._flushes, return_when=asyncio.FIRST_COMPLETED)
        if self._failure:
            raise self._failure

    async def seal(self, error: str = "") -> bool:
        """Store the rest and close the batch. After an error of any kind, call it with that error.

        False if the error came before anything was stored.
        """
        self._sealing.set()
        await asyncio.shield(self._pump)
        self._start_flushes()
        if self._flushes:
            await asyncio.wait(self._flushes)
        if self._failure and not error:
            raise self._failure
        if error and self._record is None:
            return False
        await self._close(error and f"The batch is incomplete, because its input stopped. {error}"[:2000])
        return True

    async def _close(self, error: str) -> None:
        def sealed(old: batches.Record | None) -> batches.Record:
            record = old or replace(self._blank, filler=self._token)
            if record.filler != self._token:
                return record
            why = "The batch is incomplete: it was cancelled while being filled." if record.cancelled else error
            shards = tuple(SHARDS if error else sorted(self._shards))
            record = record.released(self._engine.now(), self._token)
            return replace(record, filler="", skipped=self._skipped, error=why, shards=shards, finished=0)

        record = await batches.row(self.batch).update(self._engine, sealed)
        if self._producer:
            await self._remove_fences(self._token)
        if record and record.cancelled:
            await control.cancel_batch(self._engine, self.batch)
        await batches.finish_if_done(self._engine, self.batch, min(self._shards, default=None))

    def _start_flushes(self) -> None:
        self._bytes, self._flushed_at = 0, self._engine.monotonic()
        if self._failure or self.cancelled:
            return
        added = [self._buffer.popleft() for _ in range(len(self._buffer))]
        while added:
            fit = bisect_left(added, added[0][0] + layout.WIDEST_SPAN, key=lambda placed: placed[0])
            task = asyncio.create_task(self._store(dict(added[:fit])))
            added = added[fit:]
            self._flushes.add(task)
            task.add_done_callback(self._flushes.discard)

    async def _store(self, requests: dict[int, Request]) -> None:
        try:
            for options in {request.options for request in requests.values() if request.options.after} - {
                self._options
            }:
                await enqueue.check_awaited(self._engine, options)
            record = await self._beat()
            fence = layout.fence_key(self.batch, self._token) if self._producer else ""
            target = enqueue.Target(self._engine, self.batch, record.created, batch=True, fence=fence)
            answers = await enqueue.store(target, requests)
            if len(answers) < len(requests):
                self._shards.update(map(target.shard_of, (min(requests), max(requests))))
            for answer in answers.values():
                if isinstance(answer, Conflict):
                    raise answer
                self._skipped += not answer.created
                self._shards.add(answer.job.shard if answer.created else home_shard(self.batch))
        except Exception as failure:
            self._failure = self._failure or failure

    async def _keep_moving(self) -> None:
        """A slow input's jobs do not wait for it, and its batch is not given up for dead."""
        while not (self._failure or (self._producer and self._producer.stop_requested)):
            try:
                await asyncio.wait_for(self._sealing.wait(), _LINGER)
                return
            except TimeoutError:
                if self._engine.monotonic() - self._flushed_at >= _LINGER / 2 and len(self._flushes) < _FLUSHES_AT_ONCE:
                    self._start_flushes()
            try:
                if self._record:
                    await self._beat()
            except Exception as failure:
                self._failure = failure

    async def _beat(self) -> batches.Record:
        def alive(old: batches.Record | None) -> batches.Record:
            record = old or self._blank
            if self._record is None and old and (old.cancelled or not (old.filler or old.error)):
                return old
            if self._record and old and old.filler != self._token:
                raise enqueue.Superseded("Another run of this producer has taken over its batch.")
            fences = tuple(dict.fromkeys((*record.fences, self._token))) if self._producer else ()
            record = record.released(now := self._engine.now(), record.filler).held(self._token, now)
            return replace(
                record, filler=self._token, fences=fences, skipped=self._skipped,
                shards=tuple(SHARDS), error="", finished=0,
            )  # fmt: skip

        async with self._beating:
            if self._record is None or self._engine.monotonic() - self._beat_at > _HEARTBEAT:
                self._beat_at = self._engine.monotonic()
                self._record = await batches.row(self.batch).update(self._engine, alive)
            assert self._record
            self.cancelled = self._record.cancelled
            return self._record

    async def _take_over(self) -> bool:
        """Fence out earlier runs of this producer, then learn what they put in the batch."""
        table, fence = self._engine.table, layout.fence_key(self.batch, self._token)
        # The fences exist before the row names them, so whoever takes over next does remove them.
        await each(SHARDS, lambda shard: table.write(layout.partition(shard), [Write("upsert", fence)]))
        record = await self._beat()
        if record.filler != self._token:
            await self._remove_fences(self._token)
            return False
        earlier = [token for token in record.fences if token != self._token]
        for token in earlier:
            await self._remove_fences(token)
        prefix = layout.group_spans(self.batch)

        async def read(shard: int) -> None:
            async for span in lookup.scan_spans(self._engine, shard, prefix, past(prefix)):
                head, items = span.head, [item for item in span.items if item.position not in self._taken]
                self._taken.update(item.position for item in items)
                self._already_in.update(self._identity(head.name, head.tenant_of(item), item.args) for item in items)
                self._shards.add(shard)

        if earlier:
            await each(SHARDS, read)
        return True

    async def _remove_fences(self, token: str) -> None:
        table, fence = self._engine.table, layout.fence_key(self.batch, token)
        await each(SHARDS, lambda shard: table.write(layout.partition(shard), [Write("delete", fence)]))

    def _identity(self, name: str, tenant: str | None, args: bytes) -> str:
        # A name that this version does not know is what another version calls the producer's job.
        jobs = self._engine.catalog.jobs
        definition = jobs.get(name) or jobs[self._options.name]
        return digest(definition.name, tenant, definition.signature.identity(args))
