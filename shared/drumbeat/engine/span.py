"""The span: a row of jobs that share one state. A lone job is a span of one."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from drumbeat.engine import layout, packing
from drumbeat.engine.ids import JobId
from drumbeat.options import ENDED, Priority, State
from drumbeat.storage.ports import Entity, Fields, Value, Write

MOST_JOBS = layout.WIDEST_SPAN
MOST_BYTES = 900_000
# With the span's own row and list entries, this many key rows fill a transaction.
MOST_KEYED_JOBS = 86

# A small span's jobs have a column of their own, so that reading its summary reads all of it.
_FEW_BYTES = 1000
# A head takes a second column if thousands of its jobs are being cancelled and awaited.
SUMMARY_COLUMNS = ("head", "head1", "count", "few")

_END_OF_9999 = 253_402_300_799

Keyed = Literal["", "unique", "key"]
Time = Annotated[float, Meta(ge=0, le=1e12)]


class Context(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    user: str | None = None
    correlation_id: str | None = None
    trace: str | None = None
    key: str | None = None
    tenant: str | None = None  # Only in a span that is `mixed`.


class Error(Struct, frozen=True, array_like=True, gc=False):
    type: str
    text: str
    traceback: str
    attempt: int
    started: Time
    time: Time


class Progress(Struct, frozen=True, array_like=True, gc=False):
    position: int
    percent: float
    message: str | None


class Item(Struct, array_like=True, omit_defaults=True, gc=False):
    """One job. `key_row` names its key row, and `seat` the column there that holds its id."""

    position: int
    args: bytes
    context: Context | None = None
    key_row: str = ""
    seat: str = ""
    result: bytes | None = None
    started: float = 0
    ended: float = 0
    errors: tuple[Error, ...] = ()
    progress: Progress | None = None


class Outcome(Struct, array_like=True, omit_defaults=True, gc=False):
    """How one run of a job ended."""

    position: int
    kind: Literal["succeeded", "failed", "cancelled", "retry", "snooze", "unreadable", "lost"]
    started: float
    ended: float
    result: bytes | None = None
    error: Error | None = None
    delay: float = 0
    progress: Progress | None = None


class RetryRule(Struct, frozen=True, array_like=True):
    attempts: int
    backoff: float
    max_backoff: float
    on: tuple[str, ...]  # Class names, so that reading a row imports nothing.


class Head(Struct, frozen=True, omit_defaults=True):
    """What the jobs of a span share."""

    name: str
    queue: str
    priority: Priority
    state: State
    enqueued: Time
    due: Time

    batch: bool = False
    keyed: Keyed = ""
    tenant: str | None = None
    mixed: bool = False  # Each job names its own tenant.
    retry: RetryRule | None = None
    expires: Time = 0
    fixed_expiry: bool = False  # Otherwise it moves with each job's due time under spacing.
    scheduled_for: Time = 0
    step: Time = 0  # Spacing: a job is due this much later for each position.
    after: str = ""

    attempts: int = 0
    losses: int = 0
    begun: bool = False
    unreadable_since: Time = 0
    ended: Time = 0
    pace: float = 0  # Seconds a job, as last measured.

    # While it waits.
    awaits: str = ""  # A job that must succeed first.
    follows: str = ""  # The run of the same unique job that must end first.
    gate: str = ""
    waits_for: str = ""
    released_from: str = ""
    permits_until: Time = 0
    open_until: Time = 0  # Its enqueuer is busy, and will be adding jobs to it.
    sent: Time = 0
    wake: Time = 0  # When the tick must look at it.

    # While it runs.
    owner: str = ""
    lease: Time = 0
    started: Time = 0
    once: bool = False
    slots: tuple[str, ...] = ()
    outcomes: tuple[Outcome, ...] = ()  # Checkpointed, and not yet split off.
    cancelling: frozenset[int] = frozenset()
    progress: tuple[Progress, ...] = ()

    awaited: frozenset[int] = frozenset()
    listed: bool = False
    stamp: str = ""  # New with each write, to tell whose it was after a lost reply.

    # A later format may add data only here and in arguments, so any version can keep its jobs safe.
    format: int = 1
    extension: bytes = b""

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def is_waiting(self) -> bool:
        return self.state in ("scheduled", "queued")

    def tenant_of(self, item: Item) -> str | None:
        return item.context.tenant if self.mixed and item.context else self.tenant

    def due_of(self, item: Item) -> float:
        return min(self.due + self.step * item.position, _END_OF_9999)

    def expires_of(self, item: Item) -> float:
        return self.expires if self.fixed_expiry or not self.expires else self.expires + self.due_of(item) - self.due

    def unspaced(self, item: Item) -> "Head":
        """With this job's own times."""
        return replace(self, step=0, due=self.due_of(item), expires=self.expires_of(item))


class Piece(NamedTuple):
    """A span to be. `send` asks for a message that wakes a worker for it."""

    head: Head
    items: list[Item]
    send: bool = False


@dataclass(slots=True)
class Span:
    """Its items are in the order of their positions."""

    shard: int
    key: str
    head: Head
    items: list[Item]
    etag: str = ""

    @property
    def group(self) -> str:
        return layout.group_of(self.key)

    def job_id(self, position: int) -> JobId:
        return JobId(self.group, self.shard, position)

    def item(self, position: int) -> Item | None:
        at = bisect_left(self.items, position, key=lambda item: item.position)
        return next((item for item in self.items[at : at + 1] if item.position == position), None)


class Summary(NamedTuple):
    """A span read without its larger columns. `whole` is there if it has none."""

    shard: int
    key: str
    head: Head
    size: int
    etag: str
    whole: Span | None


def head_columns(head: Head) -> dict[str, Value]:
    return {**packing.spread("head", packing.encode(head)), "state": head.state, "listed": head.listed}


def item_columns(head: Head, items: list[Item], packed: bytes) -> dict[str, Value]:
    return {
        "format": head.format,
        "name": head.name,
        "count": len(items),
        "last": layout.padded(items[-1].position),
        **packing.spread("few" if len(packed) <= _FEW_BYTES else "jobs", packed),
    }


def overwriting(original: Span, span: Span, body: Fields | None) -> Write:
    """Each column costs time, so a row that loses no job is sent only those that change."""
    fields, head = {**head_columns(span.head), **(body or {})}, original.head
    if body:
        outgrows_few = "few" not in body and len(span.items) > len(original.items) and _are_few(original.items)
        if outgrows_few or len(span.items) <= len(original.items):
            return Write("replace", span.key, fields, original.etag)
    same = {"state": head.state, "listed": head.listed, "format": head.format, "name": head.name}
    return Write("merge", span.key, {name: v for name, v in fields.items() if same.get(name) != v}, original.etag)


def _are_few(items: list[Item]) -> bool:
    return len(packing.encode(items)) <= _FEW_BYTES


def _read_head(fields: Fields) -> Head:
    return packing.decode(packing.gather("head", fields), Head)


def _read_items(fields: Fields) -> list[Item]:
    items = packing.decode(packing.gather("few" if "few" in fields else "jobs", fields), list[Item])
    if not items:
        raise packing.Unreadable("a span with no jobs")
    return items


def read_span(shard: int, row: Entity) -> Span:
    return Span(shard, row.key, _read_head(row.fields), _read_items(row.fields), row.etag)


def read_summary(shard: int, row: Entity) -> Summary:
    whole = read_span(shard, row) if "few" in row.fields else None
    head = whole.head if whole else _read_head(row.fields)
    if not isinstance(count := row.fields.get("count"), int):
        raise packing.Unreadable("a span with no count")
    return Summary(shard, row.key, head, count, row.etag, whole)
