"""A handle on jobs that were enqueued together."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Generic, TypeVar

from drumbeat.bridge import dual, dual_stream, on_engine, pages_on_engine
from drumbeat.engine import batches, control, ledger, lookup
from drumbeat.engine.core import Engine
from drumbeat.engine.polling import poll, time_limit, timed_out
from drumbeat.engine.search import Filter
from drumbeat.finding import Found
from drumbeat.handle import Handle, decode_result
from drumbeat.options import STATES
from drumbeat.times import Duration, moment

if TYPE_CHECKING:
    from drumbeat.app import App

R = TypeVar("R", covariant=True)


@dataclass(frozen=True)
class Counts:
    """`total` is the sum of the states. `skipped` calls were merged into other jobs, and are not waited for."""

    scheduled: int = 0
    queued: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    total: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class BatchInfo:
    """A batch with an `error` is incomplete, and never `finished`."""

    id: str
    name: str
    created: datetime
    counts: Counts
    filling: bool
    finished: datetime | None
    error: str | None
    then: str | None
    producer: str | None


async def describe_batch(engine: Engine, batch: str, record: batches.Record) -> BatchInfo:
    states = (await ledger.total(engine, batch, record.shards)).by_state()
    error = record.error_at(engine.now())
    return BatchInfo(
        id=batch,
        name=record.name,
        created=moment(record.created),
        counts=Counts(**{state: states[state] for state in STATES}, total=states.total(), skipped=record.skipped),
        filling=bool(record.filler) and not error,
        finished=moment(record.finished) if record.is_finished and not error else None,
        error=error or None,
        then=record.then.options.name if record.then else None,
        producer=record.producer or None,
    )


class Batch(Generic[R]):
    def __init__(self, app: "App", batch_id: str) -> None:
        self._app = app
        self.id = batch_id

    def __repr__(self) -> str:
        return f"<Batch {self.id}>"

    async def _record(self) -> batches.Record:
        return await batches.require(self._app.engine, self.id)

    async def _info(self, record: batches.Record | None = None) -> BatchInfo:
        return await describe_batch(self._app.engine, self.id, record or await self._record())

    @dual
    async def info(self) -> BatchInfo:
        return await on_engine(self._info())

    @dual
    async def counts(self) -> Counts:
        return (await on_engine(self._info())).counts

    @property
    def error(self) -> str | None:
        """Why the batch is incomplete, or None. This reads storage: in async code, use `info.aio()`."""
        return self.info().error

    @dual
    async def wait(self, timeout: Duration | None = None) -> Counts:
        """Wait until no job is unfinished, and return the counts. Raises TimeoutError."""
        limit = time_limit(self._app.engine, timeout)
        record = await on_engine(poll(self._record, lambda record: record.is_finished, limit))
        counts = (await on_engine(self._info(record))).counts
        if not record.is_finished:
            left = counts.scheduled + counts.queued + counts.running
            raise timed_out(
                self._app.engine,
                f"Batch {self.id} still has {left:,} of {counts.total:,} jobs unfinished after {limit:g} s.",
            )
        return counts

    @dual_stream
    async def results(self) -> AsyncIterator[list[R]]:
        """The values of the jobs that have succeeded, in input order."""
        catalog = self._app.catalog
        async for page in pages_on_engine(lookup.in_input_order(batches.succeeded(self._app.engine, self.id))):
            yield [decode_result(catalog, span.head.name, item.result or b"null") for span, item in page]

    @dual_stream
    async def failures(self) -> AsyncIterator[list[Handle[R]]]:
        await on_engine(self._record())
        async for page in Found(self._app, Filter(batch=self.id, states=("failed",))).handles.pages():
            yield page

    @dual
    async def retry_failed(self) -> int:
        """Run the failed jobs again, and return how many. Calling it twice retries each once."""
        await on_engine(self._record())
        return await on_engine(control.retry_all(self._app.engine, Filter(batch=self.id), None))

    @dual
    async def cancel(self) -> int:
        """Cancel the jobs that have not ended, and return how many."""
        return await on_engine(control.cancel_batch(self._app.engine, self.id))
