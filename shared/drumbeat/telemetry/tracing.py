"""The OpenTelemetry spans of an enqueue and of a run, joined by the traceparent that a job carries."""

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from drumbeat.telemetry.logs import ids_of

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

    from drumbeat.engine.run import Run
    from drumbeat.engine.span import Outcome


@functools.cache
def _tracer_of(provider: "TracerProvider") -> "Tracer | None":
    # The API's own providers, the stand-in for one not yet set included, record nothing.
    return None if type(provider).__module__ == "opentelemetry.trace" else provider.get_tracer("drumbeat")


def tracer() -> "Tracer | None":
    """None while nothing listens."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry.trace import get_tracer_provider

    return _tracer_of(get_tracer_provider())


def _messaging(operation: str, queue: str) -> dict[str, str]:
    return {"messaging.system": "drumbeat", "messaging.operation.type": operation, "messaging.destination.name": queue}


class Sending:
    """An enqueue in progress. `traceparent` is for its jobs to carry."""

    def __init__(self, span: "Span | None" = None, traceparent: str | None = None) -> None:
        self._span = span
        self.traceparent = traceparent

    def stored(self, kind: str, identifier: object) -> None:
        if self._span:
            self._span.set_attribute(f"drumbeat.{kind}", str(identifier))


_UNTRACED = nullcontext(Sending())


def sending(job: str, queue: str) -> AbstractContextManager[Sending]:
    return _sending(listener, job, queue) if (listener := tracer()) else _UNTRACED


@contextmanager
def _sending(listener: "Tracer", job: str, queue: str) -> Iterator[Sending]:
    from opentelemetry.trace import SpanKind
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    attributes = _messaging("send", queue) | {"drumbeat.job": job}
    with listener.start_as_current_span(f"enqueue {job}", kind=SpanKind.PRODUCER, attributes=attributes) as span:
        carrier: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(carrier)
        yield Sending(span, carrier.get("traceparent"))


def begin_run(listener: "Tracer", run: "Run") -> "Span":
    """The span stays current to the end of the job's own context, so there is nothing to detach."""
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    head, traceparent = run.execution.head, run.item.context and run.item.context.trace
    sender = TraceContextTextMapPropagator().extract({"traceparent": traceparent or ""})
    enqueue = trace.get_current_span(sender).get_span_context()
    ids = {f"drumbeat.{name}": value for name, value in ids_of(run).items() if value is not None}
    span = listener.start_span(
        f"run {run.name}",
        # A batch may hold a million jobs, which is too many for one trace.
        context=context.Context() if head.batch else sender,
        kind=trace.SpanKind.CONSUMER,
        attributes={**_messaging("process", head.queue), **ids},
        links=[trace.Link(enqueue)] if enqueue.is_valid else [],
    )
    context.attach(trace.set_span_in_context(span))
    return span


def end_run(span: "Span", outcome: "Outcome") -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("drumbeat.outcome", outcome.kind)
    if error := outcome.error:
        span.set_attribute("error.type", error.type)
        span.set_status(StatusCode.ERROR, error.type)
        span.add_event(
            "exception",
            {"exception.type": error.type, "exception.message": error.text, "exception.stacktrace": error.traceback},
        )
    span.end()
