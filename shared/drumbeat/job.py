"""Jobs, and the ways to send them."""

import functools
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, Unpack

from drumbeat import bulk, using
from drumbeat.batch import Batch
from drumbeat.bridge import dual, on_engine
from drumbeat.context import JobContext, current_job
from drumbeat.engine import keys, layout
from drumbeat.engine.catalog import Definition, Request
from drumbeat.engine.lone import enqueue
from drumbeat.errors import ConfigurationError, InvalidArgument, brief
from drumbeat.handle import Handle
from drumbeat.row import Row
from drumbeat.telemetry import tracing
from drumbeat.times import moment
from drumbeat.using import CallOptions, Template

if TYPE_CHECKING:
    from drumbeat.app import App

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

_BATCH_ONLY = "spreads a batch over time. Use it with enqueue_many."


class Call(Generic[R]):
    """A checked call that has not been sent: for `enqueue_many` and `schedules.put`."""

    __slots__ = ("encoded", "sender")

    def __init__(self, sender: "Sender[..., R]", encoded: bytes) -> None:
        self.sender = sender
        self.encoded = encoded

    def __repr__(self) -> str:
        return f"<Call of {self.sender.name}>"

    @dual
    async def enqueue(self) -> Handle[R]:
        return await self.sender._send(self.encoded)


Items = Iterable[Mapping[str, Any] | Call[R]] | AsyncIterable[Mapping[str, Any] | Call[R]]


class Sender(Generic[P, R]):
    """A job with the options of `using()`."""

    def __init__(self, app: "App", definition: Definition, options: Mapping[str, Any]) -> None:
        self.app = app
        self.definition = definition
        self.options = options

    @property
    def name(self) -> str:
        return self.definition.name

    def __repr__(self) -> str:
        return f"<Job {self.name}>"

    def using(self, **options: Unpack[CallOptions]) -> "Sender[P, R]":
        chosen = using.combined(self.definition, self.options, using.checked(self.app.catalog, options))
        return Sender(self.app, self.definition, chosen)

    def call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        using.refuse(self.options, ("spacing",), _BATCH_ONLY)
        return Call(self, self.definition.signature.encode(args, kwargs))

    @dual
    async def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Returns once the job is stored. Otherwise raises Unavailable within 10 s."""
        using.refuse(self.options, ("spacing",), _BATCH_ONLY)
        return await self._send(self.definition.signature.encode(args, kwargs))

    @dual
    async def enqueue_many(self, items: Items[R], *, then: "Sender[[str], Any] | None" = None) -> Batch[R]:
        """Stream dicts of arguments, or calls, into a batch. `then(batch_id)` runs when none is unfinished."""
        return Batch(self.app, await self._fill(items, then))

    @dual
    async def latest(self, /, *args: P.args, **kwargs: P.kwargs) -> Row[R] | None:
        """The last result of a unique job for these arguments, which outlives the job's history."""
        definition = self.definition
        if not definition.unique:
            raise ConfigurationError(f"Only a unique job keeps its latest result. Give {self.name!r} unique=True.")
        using.refuse(self.options, tuple(self.options.keys() - {"tenant"}), "means nothing to latest(). Drop it.")
        identity = definition.signature.identity(definition.signature.encode(args, kwargs))
        tenant = self.options.get("tenant", current_job().tenant)
        for name in (definition.name, *definition.aliases):
            row = await on_engine(keys.read(self.app.engine, layout.unique_key(name, tenant, identity)))
            if row and (last := keys.last_result(row)):
                return Row(definition.signature.decode_result(last.encoded), row.etag, moment(last.ended))
        return None

    def _template(self, parent: JobContext, trace: str | None = None) -> Template:
        return Template.of(self.definition, self.options, parent, trace)

    def _sending(self) -> AbstractContextManager[tracing.Sending]:
        return tracing.sending(self.name, self.options.get("queue", self.definition.queue))

    async def _send(self, encoded: bytes) -> Handle[R]:
        with self._sending() as sending:
            request = self._template(current_job(), sending.traceparent).request(encoded)
            job, created, span = await on_engine(enqueue(self.app.engine, request))
            sending.stored("job_id", job)
        return Handle(self.app, job, created, span)

    async def _fill(
        self, items: Items[R], then: "Sender[[str], Any] | None", producer: JobContext | None = None
    ) -> str:
        check_fillable(self)
        with self._sending() as sending:
            template = self._template(current_job(), sending.traceparent)
            to_request = self._reader(template, sending.traceparent)
            closing = None if then is None else self._closing(then, sending.traceparent)
            batch = await bulk.fill(self.app.engine, template.options, items, to_request, closing, producer)
            sending.stored("batch_id", batch)
        return batch

    def _reader(self, template: Template, trace: str | None) -> Callable[[Any], Request]:
        parent, encode = current_job(), self.definition.signature.encode_named
        last: tuple[Sender[..., Any], Template] = self, template

        def to_request(item: Any) -> Request:
            nonlocal last
            if type(item) is dict or isinstance(item, Mapping):
                return template.request(encode(item))
            if not isinstance(item, Call):
                raise InvalidArgument(
                    f"A value of type {type(item).__name__} is not a job's arguments. "
                    f"Pass a dict by parameter name, or {self.name}.call(...)."
                )
            if (sender := item.sender) is not last[0]:
                check_same_app(self.app, sender)
                options = using.combined(sender.definition, self.options, sender.options)
                last = sender, Template.of(sender.definition, options, parent, trace)
            return last[1].request(item.encoded)

        return to_request

    def _closing(self, then: "Sender[[str], Any]", trace: str | None) -> Callable[[str], Request]:
        check_then(self.app, then)
        inherited = {name: self.options[name] for name in using.INHERITED if name in self.options}
        template = Template.of(then.definition, {**inherited, **then.options}, current_job(), trace)
        return lambda batch: template.request(then.definition.signature.encode((batch,), {}))


def check_same_app(app: "App", job: object, option: str = "The job") -> None:
    if not isinstance(job, Sender):
        raise ConfigurationError(f"{option} is {brief(job)}, which is not a job. Declare it with @jobs.job.")
    if job.app is not app:
        raise ConfigurationError(f"Job {job.name!r} belongs to the app {job.app.name!r}. Declare it on {app.name!r}.")


def check_fillable(job: Sender[..., Any]) -> None:
    using.refuse(job.options, ("key",), "names one job. Give each call its own: job.using(key=...).call(...).")


def check_then(app: "App", then: "Sender[[str], Any]") -> None:
    check_same_app(app, then, "then=")
    using.refuse(
        then.options, ("key", "spacing", "after"), "does not apply to then=, which may run more than once. Drop it."
    )
    try:
        then.definition.signature.encode(("0",), {})
    except InvalidArgument as error:
        raise InvalidArgument(f"then= needs a job that takes the batch's id, as a str. {error}") from None


class Declared(Sender[P, R]):
    """What a decorator returns. It stands in for the function, which can still be called as it is."""

    def __init__(self, app: "App", definition: Definition, function: Callable[P, Any]) -> None:
        super().__init__(app, definition, {})
        self._function = function
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]


class Job(Declared[P, R]):
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._function(*args, **kwargs)
        return result


class AsyncJob(Declared[P, R]):
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        running: Coroutine[Any, Any, R] = self._function(*args, **kwargs)
        return running


class Producer(Declared[P, str]):
    """A job that fills a batch from a generator. Its result is the batch's id."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._function(*args, **kwargs)
