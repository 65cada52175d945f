"""All that is known of one job, at one moment."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from drumbeat.codec import display_unknown
from drumbeat.engine.catalog import Catalog, Definition, class_name
from drumbeat.engine.span import Context, Head, Item, RetryRule, Span
from drumbeat.errors import InvalidArgument
from drumbeat.options import MaxRunning, Priority, Retry, State
from drumbeat.times import moment


@dataclass(frozen=True)
class JobError:
    type: str
    text: str
    traceback: str
    time: datetime
    attempt: int
    started: datetime


@dataclass(frozen=True)
class JobInfo:
    """`attempts` includes the one that is running. An option that only code holds is None for an unknown job."""

    id: str
    name: str
    args: dict[str, Any]
    state: State
    attempts: int
    errors: list[JobError]
    progress: float | None
    message: str | None
    due: datetime
    waiting_for: str | None
    enqueued: datetime
    started: datetime | None
    ended: datetime | None
    batch: str | None
    scheduled_for: datetime | None
    queue: str
    priority: Priority
    tenant: str | None
    user: str | None
    correlation_id: str | None
    key: str | None
    after: str | None
    expires: datetime | None
    unique: bool
    retry: Retry | None
    timeout: float | None
    window: tuple[str, ...]
    max_running: MaxRunning | None
    stored_args: bytes = field(repr=False, compare=False)
    stored_result: bytes | None = field(repr=False, compare=False)


def _moment(time: float) -> datetime | None:
    return moment(min(time, 253_402_300_799)) if time else None


def _descendants(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _descendants(child)


@lru_cache(maxsize=256)
def _retry(rule: RetryRule | None) -> Retry | None:
    """`on` holds those of the rule's classes that this process has imported."""
    if rule is None:
        return None
    known = {class_name(kind): kind for kind in _descendants(BaseException)}
    on = tuple(known[name] for name in rule.on if name in known)
    return Retry(rule.attempts, rule.backoff, rule.max_backoff, on[0] if len(on) == 1 else on)


def _arguments(definition: Definition | None, stored: bytes) -> dict[str, Any]:
    try:
        return definition.signature.arguments(stored) if definition else display_unknown(stored)
    except InvalidArgument:
        return display_unknown(stored)


def _waiting_for(head: Head) -> str | None:
    if not head.is_waiting:
        return None
    other = head.awaits or head.follows
    return head.waits_for or (f"job {other}" if other else "its due time" if head.state == "scheduled" else "a worker")


def describe(catalog: Catalog, span: Span, item: Item) -> JobInfo:
    head, context = span.head, item.context or Context()
    definition, running = catalog.jobs.get(head.name), head.state == "running"
    progress = next((p for p in head.progress if p.position == item.position), None) if running else item.progress
    return JobInfo(
        id=str(span.job_id(item.position)),
        name=definition.name if definition else head.name,
        args=_arguments(definition, item.args),
        state=head.state,
        attempts=head.attempts + running,
        errors=[
            JobError(e.type, e.text, e.traceback, moment(e.time), e.attempt, moment(e.started)) for e in item.errors
        ],
        progress=progress.percent if progress else None,
        message=progress.message if progress else None,
        due=_moment(head.due_of(item)) or moment(0),
        waiting_for=_waiting_for(head),
        enqueued=moment(head.enqueued),
        started=_moment(head.started if running else item.started),
        ended=_moment(item.ended or head.ended) if head.has_ended else None,
        batch=span.group if head.batch else None,
        scheduled_for=_moment(head.scheduled_for),
        queue=head.queue,
        priority=head.priority,
        tenant=head.tenant_of(item),
        user=context.user,
        correlation_id=context.correlation_id,
        key=context.key,
        after=head.after or None,
        expires=_moment(head.expires_of(item)),
        unique=head.keyed == "unique",
        retry=_retry(head.retry or (definition.retry if definition else None)),
        timeout=definition.timeout if definition else None,
        window=definition.windows if definition else (),
        max_running=definition.max_running if definition else None,
        stored_args=item.args,
        stored_result=item.result,
    )
