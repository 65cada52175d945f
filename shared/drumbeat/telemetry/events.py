"""What the engine reports: runs, jobs that end, and ticks."""

import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from drumbeat.telemetry import tracing
from drumbeat.telemetry.logs import JOB_FAILED, JOB_RETRYING, TICK_DONE, Fields, ids_of, log, log_fields, log_traceback
from drumbeat.telemetry.metrics import Instruments, instruments

if TYPE_CHECKING:
    from opentelemetry import trace

    from drumbeat.engine.run import Run
    from drumbeat.engine.span import Error, Item, Outcome, Span
    from drumbeat.engine.tick import Report

# Of jobs that the engine fails together, as when they expire, this many get a line each. The rest share one.
_MOST_VERDICT_LINES = 10
_MOST_TRACEBACKS = 1000
_FRAME = re.compile(r'File ".*", line \d+')

_traced: set[tuple[str, ...]] = set()


class Observer:
    """Traces and times the runs of one strand, which come one at a time."""

    def __init__(self, tracer: "trace.Tracer | None", meters: Instruments | None) -> None:
        self._tracer = tracer
        self._meters = meters
        self._span: trace.Span | None = None

    def began(self, run: "Run") -> None:
        if self._tracer:
            self._span = tracing.begin_run(self._tracer, run)

    def ended(self, run: "Run", outcome: "Outcome") -> None:
        if self._span:
            tracing.end_run(self._span, outcome)
            self._span = None
        if meters := self._meters:
            head = run.execution.head
            labels = {"job": run.name, "queue": head.queue}
            meters.wait.record(max(0, outcome.started - max(head.enqueued, head.due_of(run.item))), labels)
            labels = {**labels, "outcome": outcome.kind}
            meters.duration.record(max(0, run.execution.engine.monotonic() - run.began), labels)
            meters.runs.add(1, labels)


def observer() -> Observer | None:
    """None while nothing listens."""
    tracer, meters = tracing.tracer(), instruments()
    return Observer(tracer, meters) if tracer or meters else None


def retrying(run: "Run", error: "Error") -> None:
    _trace_once(run.execution.head.name, run.id, error)
    log_fields(logging.WARNING, JOB_RETRYING, {**ids_of(run), "error": error.type, "text": error.text})


def jobs_ended(spans: "Sequence[Span]") -> None:
    meters = instruments()
    for span in spans:
        head = span.head
        if meters:
            meters.jobs_ended.add(len(span.items), {"job": head.name, "queue": head.queue, "state": head.state})
        if head.state == "failed" and log.isEnabledFor(logging.ERROR):
            _log_failures(span)


def _log_failures(span: "Span") -> None:
    raised = any(item.errors and item.errors[-1].traceback for item in span.items)
    lines = len(span.items) if raised else _MOST_VERDICT_LINES
    for item in span.items[:lines]:
        if item.errors:
            _trace_once(span.head.name, str(span.job_id(item.position)), item.errors[-1])
        log_fields(logging.ERROR, JOB_FAILED, _failure(span, item, 1))
    if rest := span.items[lines:]:
        log_fields(logging.ERROR, JOB_FAILED, _failure(span, rest[0], len(rest)))


def _trace_once(job: str, job_id: str | None, error: "Error") -> None:
    """A bad deploy fails thousands of jobs at one line, so a process logs each traceback only once."""
    frames = _FRAME.findall(error.traceback)
    if frames and (place := (job, error.type, *frames)) not in _traced and len(_traced) < _MOST_TRACEBACKS:
        _traced.add(place)
        log_traceback({"job_id": job_id, "job": job}, error.traceback)


def _failure(span: "Span", item: "Item", count: int) -> Fields:
    head, error = span.head, item.errors[-1] if item.errors else None
    return {
        "count": count,
        "job_id": str(span.job_id(item.position)),
        "attempt": error.attempt if error else head.attempts,
        "job": head.name,
        "tenant": head.tenant_of(item),
        "correlation_id": item.context.correlation_id if item.context else None,
        "queue": head.queue,
        "batch_id": span.group if head.batch else None,
        "error": error.type if error else None,
        "text": error.text if error else None,
    }


def ticked(report: "Report") -> None:
    waits, since_last = report.longest_waits, report.since_last
    queue = max(waits, key=waits.__getitem__)
    fields = {
        "longest_wait": round(waits[queue], 1),
        "since_last": None if since_last is None else round(since_last, 1),
        "queue": queue if waits[queue] else None,
    }
    log_fields(logging.INFO, TICK_DONE, fields)
    if meters := instruments():
        for name, wait in waits.items():
            meters.backlog_age.set(wait, {"queue": name})
        if since_last is not None:
            meters.tick_age.set(since_last)
