"""The shapes of the admin API's answers. Times are ISO 8601 in UTC, and durations are seconds."""

from datetime import UTC, datetime
from typing import Any, Literal, TypedDict, overload

from drumbeat.options import Misfire, Priority, State
from drumbeat.times import moment


@overload
def iso(time: datetime | float) -> str: ...
@overload
def iso(time: None) -> None: ...
def iso(time: datetime | float | None) -> str | None:
    if time is None:
        return None
    exact = time.astimezone(UTC) if isinstance(time, datetime) else moment(time)
    return exact.isoformat().replace("+00:00", "Z")


class StateCounts(TypedDict):
    scheduled: int
    queued: int
    running: int
    succeeded: int
    failed: int
    cancelled: int


class Totals(TypedDict):
    """With `at_least`, more jobs arrived in the last few minutes than were counted."""

    counts: StateCounts
    at_least: bool


class JobCounts(TypedDict):
    name: str
    declared: bool
    paused: bool
    counts: StateCounts


class QueueStatus(TypedDict):
    """`oldest_wait` is the age of the oldest job that is due and has not started."""

    name: str
    paused: bool
    counts: StateCounts
    oldest_wait: float | None


class Tick(TypedDict):
    last: str | None
    age: float | None
    overdue: bool


class Pause(TypedDict):
    kind: str
    name: str


class LimitUse(TypedDict):
    """`per` is a window's length, and None for a `max_running`."""

    label: str
    limit: int
    per: float | None
    used: int
    waiting: bool
    closed_until: str | None


class Bucket(TypedDict):
    start: str
    succeeded: int
    failed: int
    retried: int
    cancelled: int


class History(TypedDict):
    """Oldest first: the last 60 minutes, 24 hours and 30 days."""

    minutes: list[Bucket]
    hours: list[Bucket]
    days: list[Bucket]


class CacheUse(TypedDict):
    """Reads in the last 24 hours."""

    name: str
    fresh: int
    stale: int
    miss: int


class Status(Totals):
    app: str
    namespace: str
    now: str
    tick: Tick
    jobs: list[JobCounts]
    queues: list[QueueStatus]
    paused: list[Pause]
    limits: list[LimitUse]
    history: History
    caches: list[CacheUse]
    warnings: list[str]


class ErrorBrief(TypedDict):
    type: str
    text: str


class JobRow(TypedDict):
    """`error` is the last one, unless the job went on to succeed."""

    id: str
    name: str
    state: State
    args: dict[str, Any]
    attempts: int
    max_attempts: int | None
    error: ErrorBrief | None
    progress: float | None
    message: str | None
    waiting_for: str | None
    queue: str
    priority: Priority
    tenant: str | None
    correlation_id: str | None
    batch: str | None
    enqueued: str
    due: str
    started: str | None
    ended: str | None
    can_retry: bool
    can_cancel: bool


class Attempt(ErrorBrief):
    attempt: int
    traceback: str
    started: str
    time: str


class JobDetail(JobRow):
    """`result` means something only once the job has succeeded. `stopping` is a cancel that has yet to land."""

    result: Any
    errors: list[Attempt]
    cause: str | None
    stopping: bool
    declared: bool
    user: str | None
    key: str | None
    after: str | None
    waits_for_job: str | None
    produced_batch: str | None
    scheduled_for: str | None
    expires: str | None
    unique: bool
    timeout: float | None
    windows: list[str]
    max_running: int | None


class Searched(TypedDict):
    """`cursor` is None at the end. `looked_back_to` is set if the search stopped early, at jobs enqueued then."""

    cursor: str | None
    looked_back_to: str | None


class JobPage(Searched):
    jobs: list[JobRow]


class Cause(TypedDict):
    """Failures of one job with one error, numbers and quoted values aside. `text` and `example` are the latest."""

    cause: str
    name: str
    type: str
    text: str
    count: int
    first: str
    last: str
    example: str


class Failures(Searched):
    causes: list[Cause]


class Outcome(TypedDict):
    """How many jobs were changed or, in a dry run, would be. Pass `as_of` as `until` to leave later jobs alone."""

    count: int
    at_least: bool
    dry_run: bool
    as_of: str


class ParameterSpec(TypedDict):
    """`default` and `choices` are as one would type them."""

    name: str
    type: str
    required: bool
    default: str | None
    choices: list[str]
    secret: bool
    gathers: Literal["args", "kwargs"] | None


class JobSpec(TypedDict):
    name: str
    summary: str
    queue: str
    priority: Priority
    unique: bool
    parameters: list[ParameterSpec]


class Problem(TypedDict):
    row: int
    column: str | None
    message: str


class Enqueued(TypedDict):
    """One row makes a `job`, and any other number a `batch`. `skipped` rows were merged into jobs that were there."""

    name: str
    job: str | None
    batch: str | None
    count: int
    skipped: int
    dry_run: bool


class BatchView(TypedDict):
    id: str
    name: str
    state: Literal["filling", "running", "finished", "incomplete"]
    counts: StateCounts
    total: int
    ended: int
    skipped: int
    created: str
    finished: str | None
    error: str | None
    then: str | None
    producer: str | None


class BatchPage(TypedDict):
    batches: list[BatchView]
    cursor: str | None


class ScheduleView(TypedDict):
    id: str
    job: str
    args: dict[str, Any]
    cron: str
    tz: str
    misfire: Misfire
    description: str
    next_runs: list[str]
    last_run: str | None
    paused: bool
    declared: bool
    edited: bool
    removed: bool
    error: str | None


class ResultTable(TypedDict):
    name: str
    model: str


class ResultRow(TypedDict):
    """`forced_at` is the last write that did not check what it replaced. `error` says why one is unreadable."""

    key: str
    value: Any
    error: str | None
    etag: str
    updated_at: str
    forced: bool
    forced_at: str | None
    forced_by: str | None


class ResultPage(TypedDict):
    rows: list[ResultRow]
    cursor: str | None


class KeptMessage(TypedDict):
    id: str
    kind: Literal["foreign", "poisoned"]
    queue: str
    priority: str
    time: str
    body: str
