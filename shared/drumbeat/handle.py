"""A handle on one job."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from drumbeat.bridge import dual, on_engine
from drumbeat.engine import control, watching
from drumbeat.engine.catalog import Catalog
from drumbeat.engine.ids import JobId
from drumbeat.engine.polling import poll, time_limit, timed_out
from drumbeat.engine.span import Item, Span
from drumbeat.errors import Expired, Incompatible, JobCancelled, JobFailed, WorkerLost
from drumbeat.info import JobInfo, describe
from drumbeat.times import Duration

if TYPE_CHECKING:
    from drumbeat.app import App

R = TypeVar("R", covariant=True)

_FAILURES = {kind.__name__: kind for kind in (WorkerLost, Incompatible, Expired)}


def decode_result(catalog: Catalog, name: str, stored: bytes) -> Any:
    """Plain JSON if this app does not declare the job."""
    definition = catalog.jobs.get(name)
    return definition.signature.decode_result(stored) if definition else msgspec.json.decode(stored)


class Handle(Generic[R]):
    """`created` is False if the call was merged into a job that was there already."""

    __slots__ = ("_app", "_job", "_seen_in", "created")

    def __init__(self, app: "App", job: JobId, created: bool = False, seen_in: str = "") -> None:
        self._app = app
        self._job = job
        self._seen_in = seen_in
        self.created = created

    @property
    def id(self) -> str:
        return str(self._job)

    def __repr__(self) -> str:
        return f"<Handle {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other._job == self._job

    def __hash__(self) -> int:
        return hash(self._job)

    async def _read(self) -> tuple[Span, Item]:
        span = await watching.read(self._app.engine, self._job, self._seen_in)
        self._seen_in = span.key
        item = span.item(self._job.position)
        assert item
        return span, item

    @dual
    async def info(self) -> JobInfo:
        return describe(self._app.catalog, *await on_engine(self._read()))

    @dual
    async def result(self, timeout: Duration | None = None) -> R:
        """Wait for the job to end. Raises JobFailed, JobCancelled or TimeoutError."""
        limit = time_limit(self._app.engine, timeout)
        span, item = await on_engine(poll(self._read, lambda read: read[0].head.has_ended, limit))
        head, job = span.head, f"Job {span.head.name} ({self.id})"
        if head.state == "succeeded":
            value: R = decode_result(self._app.catalog, head.name, item.result or b"null")
            return value
        if head.state == "cancelled":
            reasons = [error.text for error in item.errors[-1:] if error.type == "JobCancelled"]
            raise JobCancelled(" ".join([f"{job} was cancelled.", *reasons]))
        if head.state == "failed":
            error = item.errors[-1]
            kind = _FAILURES.get(error.type, JobFailed)
            raise kind(f"{job} failed: {error.type}: {error.text}", error.type, error.text, error.traceback)
        waits = f", waiting for {head.waits_for}" if head.waits_for else ""
        raise timed_out(self._app.engine, f"{job} is still {head.state} after {limit:g} s{waits}.")

    @dual
    async def cancel(self) -> bool:
        """A waiting job never starts, and a running one is told to stop. False if it had already ended."""
        return await on_engine(control.cancel(self._app.engine, self._job))

    @dual
    async def retry(self) -> bool:
        """Run a failed or cancelled job again. False if it is neither, or its unique twin is waiting to run."""
        return await on_engine(control.retry(self._app.engine, self._job))
