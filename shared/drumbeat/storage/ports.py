"""What the engine asks of a storage account. Times are seconds since the epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol
from uuid import UUID

# An int is stored as Int32 where it fits, otherwise as Int64, and always reads back as an int.
Value = str | int | float | bool | bytes | datetime | UUID
Fields = Mapping[str, Value]

ANY_ETAG = "*"
MAX_WRITES = 100
MAX_PAGE = 1000
MAX_BINARY = 64 * 1024
MAX_ENTITY = 1024 * 1024
MAX_TRANSACTION = 4 * 1024 * 1024  # As sent, so binary values count in base64.
MAX_MESSAGE = 64 * 1024


class Transient(Exception):
    """The request failed in a way that may pass. A write may or may not have been applied."""


class Rejected(Exception):
    """The request breaks one of the service's limits, and always will. Nothing was applied."""


class Refused(Exception):
    """A write's condition did not hold, so nothing in its transaction was applied.

    It does not prove that someone else won: an earlier try of the same write may have landed.
    """


@dataclass(slots=True)
class Entity:
    key: str
    fields: dict[str, Value]
    etag: str
    timestamp: float


@dataclass(slots=True)
class Write:
    """One change to one row.

    `insert` is refused if the row exists. `replace`, `merge` and `delete` are refused if it is missing
    or `etag` is stale; `ANY_ETAG` matches any row that exists. `upsert` replaces or creates,
    and `upmerge` merges or creates, with no condition.
    """

    kind: Literal["insert", "replace", "merge", "delete", "upsert", "upmerge"]
    key: str
    fields: Fields = field(default_factory=dict)
    etag: str = ANY_ETAG


@dataclass(slots=True)
class Page:
    """Rows in key order. It may be short or empty before the end: only `more is None` means the end."""

    rows: list[Entity]
    more: object | None


# (column, comparison, value). A row that lacks the column does not match.
Condition = tuple[str, Literal["eq", "ge", "le"], str | bool | datetime]
WRITTEN = "Timestamp"  # In a condition, when the row was last written.


class Table(Protocol):
    """A table, created by the first write to it. Until then it reads as empty."""

    async def get(self, partition: str, key: str, select: Sequence[str] | None = None) -> Entity | None: ...

    async def write(self, partition: str, writes: Sequence[Write]) -> list[str]:
        """Apply all or none, and return each row's new ETag ("" for a delete).

        One write is a plain request, and several are a transaction. A lone `delete` of a missing row
        succeeds, because the SDK hides that answer.
        """

    async def query(
        self,
        partition: str,
        start: str,
        stop: str | None,
        *,
        limit: int = MAX_PAGE,
        select: Sequence[str] | None = None,
        where: Sequence[Condition] = (),
        more: object | None = None,
    ) -> Page:
        """One request for rows with `start <= key < stop`. Pass a page's `more` to go on from it."""


@dataclass(slots=True)
class Message:
    id: str
    text: str
    inserted: float
    dequeue_count: int
    receipt: str  # Empty for a peeked message.


class Queue(Protocol):
    """A queue, created by the first send to it. Until then it reads as empty. Text goes as it is."""

    async def send(self, text: str, delay: int = 0) -> None:
        """Add a message that never expires."""

    async def receive(self, count: int, invisible_for: int) -> list[Message]: ...

    async def extend(self, message: Message, invisible_for: int) -> bool:
        """Hide the message anew and renew `message.receipt`. False if it is gone or the receipt is stale."""

    async def delete(self, message: Message) -> None:
        """A message that is gone, or whose receipt is stale, is left alone."""

    async def peek(self, count: int) -> list[Message]: ...

    async def count(self) -> int:
        """Approximate, and includes delayed messages and those being handled."""


class Storage(Protocol):
    """An account. Each call on its tables and queues is a single try; `retrying.py` adds patience."""

    def table(self, name: str) -> Table: ...

    def queue(self, name: str) -> Queue: ...

    def now(self) -> float:
        """The account's clock, to within a second. Any thread may call this, and it is cheap."""

    async def sync_clock(self) -> None:
        """Make `now` trustworthy. Costs a request only at first, and after the local clock jumps."""

    async def close(self) -> None: ...
