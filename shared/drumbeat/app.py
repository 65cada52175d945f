"""The app: the jobs that it declares, and the way to everything that it has stored."""

import functools
import inspect
import os
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from drumbeat import declaring
from drumbeat.batch import Batch
from drumbeat.bridge import block, dual, on_engine
from drumbeat.cached import CachedFunction
from drumbeat.cached import declaring as caching
from drumbeat.connecting import open_engine
from drumbeat.context import current_job
from drumbeat.declaring import DEFAULT_QUEUE, LONGEST_NAME, JobOptions
from drumbeat.engine import control, pauses
from drumbeat.engine.catalog import Catalog, Definition
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import JobId, is_group
from drumbeat.engine.search import Filter
from drumbeat.errors import ConfigurationError, NotFound, brief
from drumbeat.finding import Found
from drumbeat.handle import Handle
from drumbeat.hosting import Host
from drumbeat.job import AsyncJob, Declared, Items, Job, Producer, Sender, check_fillable, check_same_app, check_then
from drumbeat.options import STATES, State, Window, check_choice, check_count, check_text, suggestion
from drumbeat.results import ResultTable, receipts
from drumbeat.schedules import Schedules, recurrence_of
from drumbeat.settings import DEFAULT_CONNECTION, setting
from drumbeat.storage.names import Names
from drumbeat.times import Duration, epoch, seconds

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F")

AnyJob = Sender[..., Any]


class _JobDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncJob[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, R], /) -> Job[P, R]: ...


class App:
    """Making one does no I/O: storage is first reached by the first call that needs it."""

    def __init__(
        self,
        name: str,
        *,
        connection: str = DEFAULT_CONNECTION,
        queues: Sequence[str] = (),
        rate: Window | None = None,
        windows: Mapping[str, Window] | None = None,
        retention: Duration = timedelta(days=7),
        failed_retention: Duration = timedelta(days=30),
    ) -> None:
        check_text(name, "name", LONGEST_NAME)
        check_text(connection, "connection")
        if "=" in connection:
            raise ConfigurationError(
                "connection= takes the name of a setting. Put the connection string in that setting."
            )
        if not isinstance(windows or {}, Mapping):
            raise ConfigurationError('windows= takes windows by name, as in {"smtp": Window(20, per=60)}.')
        for window in (*(windows or {}).values(), *(() if rate is None else (rate,))):
            if not isinstance(window, Window):
                raise ConfigurationError(f"{brief(window)} is not a Window. Pass one, such as Window(20, per=60).")
        self.name = name
        self.catalog = Catalog(
            retention=seconds(retention, "retention", positive=True),
            failed_retention=seconds(failed_retention, "failed_retention", positive=True),
            rate=rate,
            windows=dict(windows or {}),
            queues=list(declaring.names((DEFAULT_QUEUE, *declaring.names(queues, "queues")), "queues")),
            hourly=[receipts.purge],
        )
        self.host = Host(self, connection)
        self.schedules = Schedules(self)
        self.jobs: dict[str, Declared[..., Any]] = {}
        self.result_tables: dict[str, ResultTable[Any]] = {}
        self.caches: dict[str, CachedFunction[..., Any]] = {}
        self.stand_in: Engine | None = None  # A test harness's.
        self._engines: dict[int, Engine] = {}
        self._opening: dict[int, threading.Lock] = {}

    def __repr__(self) -> str:
        return f"<App {self.name}>"

    @property
    def names(self) -> Names:
        return Names(setting("DRUMBEAT_NAMESPACE") or self.name)

    @property
    def engine(self) -> Engine:
        """One for each process, since a forked child cannot use its parent's connections."""
        pid = os.getpid()
        if engine := self.stand_in or self._engines.get(pid):
            return engine
        with self._opening.setdefault(pid, threading.Lock()):  # In local mode, a second would fire every schedule too.
            return self._engines.get(pid) or self._engines.setdefault(pid, open_engine(self))

    @overload
    def job(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncJob[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def job(self, function: Callable[P, R], /) -> Job[P, R]: ...
    @overload
    def job(self, /, **options: Unpack[JobOptions]) -> _JobDecorator: ...
    def job(self, function: Callable[..., Any] | None = None, /, **options: Unpack[JobOptions]) -> Any:
        """Declare a job: `@jobs.job`, or `@jobs.job(...)` with options."""

        def declare(function: Callable[..., Any]) -> Declared[..., Any]:
            definition = declaring.define(self.catalog, function, function, options)
            job: Declared[..., Any] = (AsyncJob if definition.is_async else Job)(self, definition, function)
            self.register(job, options)
            return job

        return declare if function is None else declare(function)

    def producer(
        self,
        job: Sender[..., R],
        /,
        *,
        spacing: Duration | None = None,
        then: Sender[[str], Any] | None = None,
        **options: Unpack[JobOptions],
    ) -> Callable[[Callable[P, Items[R]]], Producer[P]]:
        """Declare a generator as a job that fills a batch of `job`. After a crash it goes on with the same batch."""
        check_same_app(self, job, "A producer's first argument")
        check_fillable(job)
        if then is not None:
            check_then(self, then)
        target = job.using(spacing=spacing)

        def declare(generate: Callable[P, Items[R]]) -> Producer[P]:
            async def produce(*args: Any, **kwargs: Any) -> str:
                items = generate(*args, **kwargs)
                return await target._fill(await items if inspect.isawaitable(items) else items, then, current_job())

            is_async = inspect.isasyncgenfunction(generate) or declaring.is_async(generate)
            body = produce if is_async else lambda *args, **kwargs: block(produce(*args, **kwargs))
            producer = Producer(self, declaring.define(self.catalog, generate, body, options, str), generate)
            self.register(producer, options)
            return producer

        return declare

    def results(self, name: str, model: type[R]) -> ResultTable[R]:
        """Declare a result table whose rows hold a pydantic model or a dataclass."""
        table = ResultTable(self, name, model)
        for other in list(self.result_tables):
            if other != name and other.lower() == name.lower():
                raise ConfigurationError(f"Azure takes {name!r} and {other!r} for one table. Rename one of them.")
        self.result_tables[name] = table
        return table

    @overload
    def cached(
        self, *, ttl: Duration, max_age: Duration | None = None, deadline: Duration = 1, **options: Unpack[JobOptions]
    ) -> caching.CachedDecorator[None]: ...
    @overload
    def cached(
        self,
        *,
        ttl: Duration,
        fallback: F,
        max_age: Duration | None = None,
        deadline: Duration = 1,
        **options: Unpack[JobOptions],
    ) -> caching.CachedDecorator[F]: ...
    def cached(self, *, ttl: Any, fallback: Any = None, max_age: Any = None, deadline: Any = 1, **options: Any) -> Any:
        """Declare a function whose `.get()` reads its last result, and has a job refresh one older than `ttl`."""
        return caching.decorator(self, ttl, fallback, max_age, deadline, options)

    def register(self, job: Declared[..., Any], options: JobOptions) -> None:
        definition, catalog = job.definition, self.catalog
        if definition.queue not in catalog.queues:
            if self.host.triggers_made:
                raise ConfigurationError(
                    f"The queue {definition.queue!r} would have no trigger, since the triggers are made already. "
                    f"Declare {job.name!r} before calling function_app() or blueprint()."
                )
            catalog.queues.append(definition.queue)
        catalog.jobs.update(dict.fromkeys((definition.name, *definition.aliases), definition))
        self.jobs[definition.name] = job
        if cron := options.get("cron"):
            tz, misfire = options.get("tz") or "UTC", options.get("misfire") or "latest"
            catalog.schedules[job.name] = functools.cache(lambda: recurrence_of(job.call(), cron, tz, misfire))

    def definition(self, job: str | AnyJob) -> Definition:
        if isinstance(job, Sender):
            return job.definition
        if job not in self.catalog.jobs:
            raise NotFound(f"The app declares no job {job!r}. {suggestion(job, self.jobs)}")
        return self.catalog.jobs[job]

    def handle(self, job_id: str) -> Handle[Any]:
        return Handle(self, JobId.parse(job_id))

    def batch(self, batch_id: str) -> Batch[Any]:
        if not is_group(batch_id):
            raise NotFound(f"{brief(batch_id)} is not a batch id. Pass a batch's .id.")
        return Batch(self, batch_id)

    def find(
        self,
        *,
        job: str | AnyJob | None = None,
        state: State | Sequence[State] | None = None,
        queue: str | None = None,
        tenant: str | None = None,
        correlation_id: str | None = None,
        batch: str | Batch[Any] | None = None,
        text: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> Found:
        """`text` searches arguments and errors, ignoring case. `since` and `until` go by when a job was enqueued."""
        name = job.name if isinstance(job, Sender) else job
        texts = {
            "job": name,
            "queue": queue,
            "tenant": tenant,
            "correlation_id": correlation_id,
            "text": text,
        }
        for option, value in texts.items():
            if value is not None:
                check_text(value, option)
        states: Any = () if state is None else (state,) if isinstance(state, str) or not state else tuple(state)
        for one in states:
            check_choice(one, "state", STATES)
        if limit is not None:
            check_count(limit, "limit")
        wanted = Filter(
            names=self.catalog.names_of(name) if name else (),
            states=states,
            queue=queue,
            tenant=tenant,
            correlation_id=correlation_id,
            batch=None if batch is None else (batch if isinstance(batch, Batch) else self.batch(batch)).id,
            text=text and text.casefold(),
            since=None if since is None else epoch(since, "since"),
            until=None if until is None else epoch(until, "until"),
        )
        return Found(self, wanted, limit)

    @dual
    async def pause(
        self, *, queue: str | None = None, job: str | AnyJob | None = None, tenant: str | None = None
    ) -> None:
        """Start no more of these jobs, from within 5 s. Enqueues are still accepted, and running jobs finish."""
        kind, name = _one_of(queue, job, tenant)
        await on_engine(control.pause(self.engine, [self._pausable(kind, name)]))

    @dual
    async def resume(
        self, *, queue: str | None = None, job: str | AnyJob | None = None, tenant: str | None = None
    ) -> None:
        kind, name = _one_of(queue, job, tenant)
        names = self.catalog.names_of(name) if kind == "job" else (name,)
        if (kind, name) not in await on_engine(pauses.read(self.engine)):
            self._pausable(kind, name)  # A misspelt name would leave the real one paused, unnoticed.
        await on_engine(control.resume(self.engine, [(kind, name) for name in names]))

    def _pausable(self, kind: str, name: str) -> pauses.Pause:
        if kind == "queue" and name not in self.catalog.queues:
            raise NotFound(f"The app has no queue {name!r}. {suggestion(name, self.catalog.queues)}")
        return kind, self.definition(name).name if kind == "job" else name

    @dual
    async def paused(self) -> list[tuple[str, str]]:
        """What is paused: "queue", "job" or "tenant", with its name."""
        return sorted(await on_engine(pauses.read(self.engine)))


def _one_of(queue: str | None, job: str | AnyJob | None, tenant: str | None) -> pauses.Pause:
    given = {"queue": queue, "job": job.name if isinstance(job, Sender) else job, "tenant": tenant}
    chosen = [(kind, name) for kind, name in given.items() if name is not None]
    if len(chosen) != 1:
        raise ConfigurationError("Name exactly one of queue, job and tenant.")
    check_text(chosen[0][1], chosen[0][0])
    return chosen[0]
