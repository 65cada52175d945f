"""A result table, as its users see it."""

import inspect
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar, copy_context
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from drumbeat import telemetry
from drumbeat.bridge import dual, dual_stream, on_engine, pages_on_engine
from drumbeat.context import JobContext, current_job
from drumbeat.engine.core import Engine, log
from drumbeat.errors import ConfigurationError, Conflict, InvalidArgument, brief
from drumbeat.results import columns, keys, puts, receipts, updates
from drumbeat.results.columns import Cells, Layout
from drumbeat.results.store import SUPERSEDED, store_of
from drumbeat.row import Row
from drumbeat.storage.names import check_results_name
from drumbeat.storage.ports import ANY_ETAG, Entity
from drumbeat.times import moment

if TYPE_CHECKING:
    from drumbeat.app import App

T = TypeVar("T")

_KEYS_SHOWN = 5
_changing = ContextVar("drumbeat_changing", default=False)
_counting = threading.Lock()


class ResultTable(Generic[T]):
    """Rows of one model, by key. No write replaces what its caller has not seen, unless it is forced."""

    def __init__(self, app: "App", name: str, model: type[T]) -> None:
        check_results_name(name)
        self.app = app
        self.name = name
        self.model = model
        self._layout = Layout(name, model)
        self.codec = self._layout.codec

    def __repr__(self) -> str:
        return f"<ResultTable {self.name}>"

    @dual
    async def get(self, key: str) -> Row[T] | None:
        keys.check(key)
        row = await on_engine(_get(self.app.engine, self.name, key))
        return self._read(key, row) if row else None

    @dual_stream
    async def items(self, prefix: str = "", *, after: str | None = None) -> AsyncIterator[list[tuple[str, Row[T]]]]:
        """Each key that starts with `prefix`, and its row, in key order. `after` goes on from a key."""
        keys.check(prefix, "prefix=")
        if after is not None:
            keys.check(after, "after=")
            if after > prefix and not after.startswith(prefix):
                return
        async for page in pages_on_engine(_pages(self.app.engine, self.name, prefix, after)):
            yield [(key, self._read(key, row)) for key, row in page]

    @dual
    async def put(self, key: str, value: T, *, etag: str | None = None, force: bool = False) -> Row[T]:
        """Create a row. With `etag`, replace that version of it. With `force`, replace whatever is there."""
        keys.check(key)
        return (await self._put({key: value}, {} if etag is None else {key: etag}, force))[key]

    @dual
    async def put_many(
        self, values: Mapping[str, T], *, etags: Mapping[str, str] | None = None, force: bool = False
    ) -> dict[str, Row[T]]:
        """`put`, key by key. All that can be written are, and then `Conflict.keys` lists the others."""
        if not isinstance(values, Mapping) or not isinstance(etags or {}, Mapping):
            raise InvalidArgument("put_many takes its values, and any etags, as mappings by key. Pass a dict.")
        if strays := [key for key in etags or () if key not in values]:
            raise InvalidArgument(f"etags= names {brief(strays[0])}, which has no value. Give it one, or drop it.")
        return await self._put(values, etags or {}, force)

    @dual
    async def update(self, key: str, change: Callable[[T | None], T]) -> Row[T]:
        """Store `change(old)`, where `old` is None for a new row. It is called again if another writer wins.

        A job's n-th update of a key is applied once, however often the job runs. A repeat returns the row as it is.
        """
        keys.check(key)
        if not callable(change) or inspect.iscoroutinefunction(change):
            raise InvalidArgument("update takes a plain function from the old value to the new. Pass a def or lambda.")
        if _changing.get():
            raise ConfigurationError("update's function may run several times, so it cannot call update. Move it out.")
        job, context = current_job(), copy_context()
        context.run(_changing.set, True)
        receipt = receipts.of_update(job.id, key, _count(job, self.name, key)) if job.id else ""
        request = updates.Update(lambda old: context.run(self._change, key, change, old), receipt)
        engine = self.app.engine
        answer = await on_engine(updates.update(engine, self.name, key, request))
        if isinstance(answer, updates.Raised):
            raise answer.error
        if isinstance(answer, updates.Applied):
            return _row(answer.value, answer.row)
        # The row may have been deleted since the update that this one repeats.
        return self._read(key, answer.row) if answer.row else Row(change(None), SUPERSEDED, moment(engine.now()))

    @dual
    async def delete(self, key: str, *, etag: str | None = None) -> bool:
        """True if there was a row. With `etag`, Conflict unless the row is still that version."""
        keys.check(key)
        if etag is not None:
            _check_etag(etag)
        deleted = await on_engine(puts.delete(self.app.engine, self.name, key, etag))
        if etag is not None and not deleted:
            raise self._conflict([key], "changed since it was read. Read it again.")
        return deleted

    async def _put(self, values: Mapping[str, T], etags: Mapping[str, str], force: bool) -> dict[str, Row[T]]:
        if not isinstance(force, bool):
            raise InvalidArgument(f"force={brief(force)} will not do. Pass True or False.")
        if force and etags:
            raise InvalidArgument("force=True would ignore the ETag. Pass only one of them.")
        for etag in etags.values():
            _check_etag(etag)
        job = current_job()
        wanted = {key: self._prepared(key, value, etags.get(key), force, job) for key, value in values.items()}
        if not wanted:
            return {}
        written = await on_engine(puts.put(self.app.engine, self.name, wanted, force, job.id))
        if force:
            self._report_forced(list(written), job)
        if refused := [key for key in wanted if key not in written]:
            what = "changed since it was read. Read it again" if etags else "exists already. Pass its etag="
            others = " Every other key was written." if written else ""
            raise self._conflict(refused, f"{what}, or use update(), or force=True.{others}")
        return {key: _row(value, written[key]) for key, value in values.items()}

    def _prepared(self, key: str, value: T, etag: str | None, force: bool, job: JobContext) -> puts.Put:
        keys.check(key)
        try:
            fields = columns.to_fields(key, self._layout.cells(value))
        except InvalidArgument as error:
            raise InvalidArgument(f"Key {key!r}: {error}") from None
        creates = job.id is not None and etag is None and not force
        return puts.Put(fields, etag, creates and _count(job, f"{self.name} created", key) == 1)

    def _change(self, key: str, change: Callable[[T | None], T], old: Cells | None) -> tuple[T, Cells]:
        value = change(None if old is None else self._value(key, old))
        return value, self._layout.changed(old or {}, value)

    def _read(self, key: str, row: Entity) -> Row[T]:
        return _row(self._value(key, columns.to_cells(row.fields)), row)

    def _value(self, key: str, cells: Cells) -> T:
        try:
            return self._layout.value(cells)
        except InvalidArgument as error:
            raise InvalidArgument(f"Key {key!r}: {error}") from None

    def _conflict(self, refused: list[str], what: str) -> Conflict:
        for _ in refused:
            telemetry.conflict(self.name)
        each = "each of " if len(refused) > 1 else ""
        return Conflict(f"In result table {self.name!r}, {each}{_listed(refused)} {what}", refused)

    def _report_forced(self, forced: list[str], job: JobContext) -> None:
        for _ in forced:
            telemetry.forced_write(self.name)
        by = f"job {job.name} ({job.id})" if job.id else "code outside a job"
        log.warning(
            "Forced write to result table %s by %s: %s", self.name, by, _listed(forced), extra={"job_id": job.id}
        )


async def _get(engine: Engine, table: str, key: str) -> Entity | None:
    return await store_of(engine, table).get(key)


async def _pages(engine: Engine, table: str, prefix: str, after: str | None) -> AsyncIterator[list[tuple[str, Entity]]]:
    async for page in store_of(engine, table).pages(prefix, after):
        yield page


def _row(value: T, row: Entity) -> Row[T]:
    at, by = row.fields.get(columns.FORCED_AT), row.fields.get(columns.FORCED_BY)
    return Row(
        value, row.etag, moment(row.timestamp), at if isinstance(at, datetime) else None, str(by) if by else None
    )


def _count(job: JobContext, table: str, key: str) -> int:
    with _counting:  # A job may write from several threads.
        job.writes[table, key] += 1
        return job.writes[table, key]


def _check_etag(etag: Any) -> None:
    if not isinstance(etag, str) or etag in ("", ANY_ETAG):
        raise InvalidArgument(f"etag={brief(etag)} names no version. Pass a row's .etag; to overwrite, use force=True.")


def _listed(some: list[str]) -> str:
    rest = f" and {len(some) - _KEYS_SHOWN:,} more" if len(some) > _KEYS_SHOWN else ""
    return ", ".join(map(repr, some[:_KEYS_SHOWN])) + rest
