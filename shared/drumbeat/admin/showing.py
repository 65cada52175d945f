"""A stored job as plain data, with its secrets masked."""

from typing import Any

from drumbeat.admin.causes import cause_of
from drumbeat.admin.views import JobDetail, JobRow, iso
from drumbeat.app import App
from drumbeat.codec import MASK, display_unknown
from drumbeat.engine.span import Item, Span
from drumbeat.info import JobInfo, describe
from drumbeat.job import Producer


def _row(app: App, info: JobInfo) -> JobRow:
    definition = app.catalog.jobs.get(info.name)
    error = info.errors[-1] if info.errors and info.state != "succeeded" else None
    return {
        "id": info.id,
        "name": info.name,
        "state": info.state,
        "args": (definition.signature.display if definition else display_unknown)(info.stored_args),
        "attempts": info.attempts,
        "max_attempts": info.retry.attempts if info.retry else None,
        "error": {"type": error.type, "text": error.text} if error else None,
        "progress": info.progress,
        "message": info.message,
        "waiting_for": info.waiting_for,
        "queue": info.queue,
        "priority": info.priority,
        "tenant": info.tenant,
        "correlation_id": info.correlation_id,
        "batch": info.batch,
        "enqueued": iso(info.enqueued),
        "due": iso(info.due),
        "started": iso(info.started),
        "ended": iso(info.ended),
        "can_retry": info.state in ("failed", "cancelled"),
        "can_cancel": info.ended is None,
    }


def job_row(app: App, span: Span, item: Item) -> JobRow:
    return _row(app, describe(app.catalog, span, item))


def _result(app: App, info: JobInfo) -> Any:
    if info.state != "succeeded" or not info.stored_result:
        return None
    definition = app.catalog.jobs.get(info.name)
    # Only the job's annotation says which parts of a result are secret.
    return definition.signature.display_result(info.stored_result) if definition else MASK


def job_detail(app: App, span: Span, item: Item) -> JobDetail:
    info, head = describe(app.catalog, span, item), span.head
    has_produced = isinstance(app.jobs.get(info.name), Producer) and info.state == "succeeded"
    return {
        **_row(app, info),
        "result": _result(app, info),
        "errors": [
            {
                "attempt": error.attempt,
                "type": error.type,
                "text": error.text,
                "traceback": error.traceback,
                "started": iso(error.started),
                "time": iso(error.time),
            }
            for error in info.errors
        ],
        "cause": cause_of(head.name, item.errors[-1]) if info.state == "failed" and item.errors else None,
        "stopping": info.state == "running" and item.position in head.cancelling,
        "declared": info.name in app.catalog.jobs,
        "user": info.user,
        "key": info.key,
        "after": info.after,
        "waits_for_job": (head.awaits or head.follows or None) if head.is_waiting else None,
        "produced_batch": span.job_id(item.position).produced_batch if has_produced else None,
        "scheduled_for": iso(info.scheduled_for),
        "expires": iso(info.expires),
        "unique": info.unique,
        "timeout": info.timeout,
        "windows": list(info.window),
        "max_running": info.max_running.limit if info.max_running else None,
    }
