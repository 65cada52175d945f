"""A storage account in memory, as hostile as Azure is entitled to be. It belongs to one event loop."""

import asyncio
import base64
import operator
import time
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from heapq import heappop, heappush
from random import Random
from typing import Any, TypeVar, cast
from uuid import UUID

from drumbeat.storage import limits
from drumbeat.storage.ports import (
    ANY_ETAG,
    MAX_PAGE,
    WRITTEN,
    Condition,
    Entity,
    Message,
    Page,
    Refused,
    Transient,
    Value,
    Write,
)
from drumbeat.times import moment

R = TypeVar("R")

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ge": operator.ge,
    "le": operator.le,
}


@dataclass
class Faults:
    """The chance of each fault, per request that it can strike."""

    random: Random = field(default_factory=Random)
    empty_pages: float = 0.0
    short_pages: float = 0.0
    throttling: float = 0.0  # Not applied, then Transient.
    lost_replies: float = 0.0  # Applied, then Transient.
    repeated_messages: float = 0.0
    reordered_messages: float = 0.0
    lost_messages: float = 0.0

    def strikes(self, chance: float) -> bool:
        return chance > 0 and self.random.random() < chance


class MemoryStorage:
    def __init__(self, clock: Callable[[], float] = time.time, faults: Faults | None = None) -> None:
        self.faults = faults or Faults()
        self.down = False
        self.requests: Counter[str] = Counter()
        self.rows_read = 0
        self._clock = clock
        self._serial = 0
        self._tables: dict[str, MemoryTable] = {}
        self._queues: dict[str, MemoryQueue] = {}

    def table(self, name: str) -> "MemoryTable":
        if (folded := name.lower()) not in self._tables:
            limits.check_table_name(name)
            self._tables[folded] = MemoryTable(self)
        return self._tables[folded]

    def queue(self, name: str) -> "MemoryQueue":
        if name not in self._queues:
            limits.check_queue_name(name)
            self._queues[name] = MemoryQueue(self)
        return self._queues[name]

    def now(self) -> float:
        return self._clock()

    async def sync_clock(self) -> None:
        """The injected clock is the account's own."""

    async def close(self) -> None:
        """Nothing is held open."""

    def dump(self) -> dict[str, Any]:
        """Every row and message, as data that JSON can hold."""
        return {
            "serial": self._serial,
            "tables": {name: rows for name, table in self._tables.items() if (rows := table.dump())},
            "queues": {name: held for name, queue in self._queues.items() if (held := queue.dump())},
        }

    def load(self, dumped: dict[str, Any]) -> None:
        """Replace every row and message with those of a dump."""
        self._serial = max(self._serial, dumped["serial"])
        for name in {*self._tables, *dumped["tables"]}:
            self.table(name).load(dumped["tables"].get(name, []))
        for name in {*self._queues, *dumped["queues"]}:
            self.queue(name).load(dumped["queues"].get(name, []))

    def _next_serial(self) -> int:
        self._serial += 1
        return self._serial

    async def _request(self, kind: str, apply: Callable[..., R], *args: Any) -> R:
        self.requests[kind] += 1
        await asyncio.sleep(0)  # Other tasks get their turn, as they would over a network.
        faults = self.faults
        if self.down:
            raise Transient("Storage is down.")
        if faults.strikes(faults.throttling):
            raise Transient("Storage is busy.")
        reply = apply(*args)
        if faults.strikes(faults.lost_replies):
            raise Transient("Storage's reply was lost.")
        return reply


@dataclass(slots=True)
class _Partition:
    keys: list[str] = field(default_factory=list)
    rows: dict[str, Entity] = field(default_factory=dict)

    def put(self, row: Entity) -> None:
        if row.key not in self.rows:
            insort(self.keys, row.key, key=_utf16)
        self.rows[row.key] = row

    def remove(self, key: str) -> None:
        if self.rows.pop(key, None):
            del self.keys[self.position(key)]

    def position(self, key: str) -> int:
        return bisect_left(self.keys, _utf16(key), key=_utf16)


class MemoryTable:
    def __init__(self, account: MemoryStorage) -> None:
        self._account = account
        self._partitions: dict[str, _Partition] = {}

    async def get(self, partition: str, key: str, select: Sequence[str] | None = None) -> Entity | None:
        limits.check_key(partition)
        limits.check_key(key)
        return await self._account._request("table.get", self._get, partition, key, select)

    async def write(self, partition: str, writes: Sequence[Write]) -> list[str]:
        if not writes:
            return []
        limits.check_writes(partition, writes)
        kind = writes[0].kind if len(writes) == 1 else "transact"
        return await self._account._request(f"table.{kind}", self._write, partition, writes)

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
        limits.check_query(limit, where)
        start = start if more is None else cast(tuple[str], more)[0]
        return await self._account._request("table.query", self._query, partition, start, stop, limit, select, where)

    def dump(self) -> list[dict[str, Any]]:
        return [
            {
                "partition": name,
                "key": row.key,
                "fields": {column: _dumped(value) for column, value in row.fields.items()},
                "etag": row.etag,
                "timestamp": row.timestamp,
            }
            for name, partition in sorted(self._partitions.items())
            for row in map(partition.rows.__getitem__, partition.keys)
        ]

    def load(self, rows: list[dict[str, Any]]) -> None:
        self._partitions = {}
        for row in rows:
            fields = {column: _loaded(value) for column, value in row["fields"].items()}
            self._partition(row["partition"]).put(Entity(row["key"], fields, row["etag"], row["timestamp"]))

    def _partition(self, name: str) -> _Partition:
        if name not in self._partitions:
            self._partitions[name] = _Partition()
        return self._partitions[name]

    def _get(self, partition: str, key: str, select: Sequence[str] | None) -> Entity | None:
        row = self._partition(partition).rows.get(key)
        return row and _copy(row, select)

    def _write(self, name: str, writes: Sequence[Write]) -> list[str]:
        partition = self._partition(name)
        if len(writes) == 1 and writes[0].kind == "delete" and writes[0].key not in partition.rows:
            return [""]
        outcomes = [self._outcome(name, write, partition.rows.get(write.key)) for write in writes]
        for write, row in zip(writes, outcomes, strict=True):
            if row:
                partition.put(row)
            else:
                partition.remove(write.key)
        return [row.etag if row else "" for row in outcomes]

    def _outcome(self, partition: str, write: Write, old: Entity | None) -> Entity | None:
        if write.kind == "insert":
            if old:
                raise Refused("The row exists.")
        elif write.kind not in ("upsert", "upmerge") and not (old and write.etag in (ANY_ETAG, old.etag)):
            raise Refused("The row has changed." if old else "The row is missing.")
        if write.kind == "delete":
            return None
        fields = {
            name: value.astimezone(UTC) if isinstance(value, datetime) else value
            for name, value in write.fields.items()
        }
        if old and write.kind in ("merge", "upmerge"):
            fields = old.fields | fields
            limits.check_row(partition, write.key, fields)
        return Entity(write.key, fields, f'W/"{self._account._next_serial()}"', self._account.now())

    def _query(
        self,
        name: str,
        start: str,
        stop: str | None,
        limit: int,
        select: Sequence[str] | None,
        where: Sequence[Condition],
    ) -> Page:
        faults = self._account.faults
        if faults.strikes(faults.empty_pages):
            return Page([], (start,))
        if faults.strikes(faults.short_pages):
            limit = faults.random.randint(1, faults.random.choice((min(limit, 3), limit)))
        partition = self._partition(name)
        first = at = partition.position(start)
        end = len(partition.keys) if stop is None else partition.position(stop)
        rows: list[Entity] = []
        while at < end and len(rows) < limit:
            row = partition.rows[partition.keys[at]]
            if not where or all(_holds(condition, row) for condition in where):
                rows.append(_copy(row, select))
            at += 1
        self._account.rows_read += at - first
        return Page(rows, (partition.keys[at],) if at < end else None)


@dataclass(slots=True)
class _Held:
    id: str
    text: str
    inserted: float
    visible_at: float = 0.0
    dequeue_count: int = 0
    receipt: int = 0


class MemoryQueue:
    def __init__(self, account: MemoryStorage) -> None:
        self._account = account
        self._held: dict[str, _Held] = {}
        # (visible_at, receipt, id). An entry whose receipt is stale is dropped when it reaches the top.
        self._heap: list[tuple[float, int, str]] = []

    async def send(self, text: str, delay: int = 0) -> None:
        limits.check_message(text, delay)
        await self._account._request("queue.send", self._send, text, delay)

    async def receive(self, count: int, invisible_for: int) -> list[Message]:
        limits.check_message_count(count)
        limits.check_delay(invisible_for, least=1)
        return await self._account._request("queue.receive", self._receive, count, invisible_for)

    async def extend(self, message: Message, invisible_for: int) -> bool:
        limits.check_delay(invisible_for)
        receipt = await self._account._request("queue.extend", self._extend, message, invisible_for)
        message.receipt = receipt or message.receipt
        return receipt is not None

    async def delete(self, message: Message) -> None:
        await self._account._request("queue.delete", self._delete, message)

    async def peek(self, count: int) -> list[Message]:
        limits.check_message_count(count)
        return await self._account._request("queue.peek", self._peek, count)

    async def count(self) -> int:
        return await self._account._request("queue.count", lambda: len(self._held))

    def next_at(self) -> float | None:
        while self._heap:
            visible_at, receipt, id = self._heap[0]
            if (held := self._held.get(id)) and held.receipt == receipt:
                return visible_at
            heappop(self._heap)
        return None

    def dump(self) -> list[dict[str, Any]]:
        return [{name: getattr(held, name) for name in _Held.__slots__} for held in self._held.values()]

    def load(self, messages: list[dict[str, Any]]) -> None:
        self._held = {message["id"]: _Held(**message) for message in messages}
        self._heap = sorted((held.visible_at, held.receipt, held.id) for held in self._held.values())

    def _send(self, text: str, delay: int) -> None:
        faults = self._account.faults
        if faults.strikes(faults.lost_messages):
            return
        for _ in range(1 + faults.strikes(faults.repeated_messages)):
            held = _Held(f"m{self._account._next_serial()}", text, self._account.now())
            self._held[held.id] = held
            self._hide(held, delay)

    def _receive(self, count: int, invisible_for: int) -> list[Message]:
        chosen = self._visible(count)
        for held in chosen:
            held.dequeue_count += 1
            self._hide(held, invisible_for)
        return [Message(m.id, m.text, m.inserted, m.dequeue_count, str(m.receipt)) for m in chosen]

    def _peek(self, count: int) -> list[Message]:
        return [Message(m.id, m.text, m.inserted, m.dequeue_count, "") for m in self._visible(count)]

    def _extend(self, message: Message, invisible_for: int) -> str | None:
        if not (held := self._owned(message)):
            return None
        self._hide(held, invisible_for)
        return str(held.receipt)

    def _delete(self, message: Message) -> None:
        if self._owned(message):
            del self._held[message.id]

    def _owned(self, message: Message) -> _Held | None:
        held = self._held.get(message.id)
        return held if held and str(held.receipt) == message.receipt else None

    def _hide(self, held: _Held, seconds: int) -> None:
        held.visible_at = self._account.now() + seconds
        held.receipt = self._account._next_serial()
        heappush(self._heap, (held.visible_at, held.receipt, held.id))

    def _visible(self, count: int) -> list[_Held]:
        faults, now = self._account.faults, self._account.now()
        reorder = faults.strikes(faults.reordered_messages)
        wanted = count + limits.MAX_RECEIVE if reorder else count
        entries: list[tuple[float, int, str]] = []
        while len(entries) < wanted and (at := self.next_at()) is not None and at <= now:
            entries.append(heappop(self._heap))
        for entry in entries:
            heappush(self._heap, entry)
        if reorder:
            faults.random.shuffle(entries)
        return [self._held[id] for _, _, id in entries[:count]]


def _utf16(key: str) -> bytes:
    """Azure orders keys by UTF-16 code unit, which puts an emoji before U+FFFD."""
    return key.encode("utf-16-be", "surrogatepass")


def _copy(row: Entity, select: Sequence[str] | None) -> Entity:
    fields = dict(row.fields) if select is None else {n: row.fields[n] for n in select if n in row.fields}
    return Entity(row.key, fields, row.etag, row.timestamp)


def _holds(condition: Condition, row: Entity) -> bool:
    column, comparison, wanted = condition
    value = moment(row.timestamp) if column == WRITTEN else row.fields.get(column)
    return isinstance(value, type(wanted)) and _COMPARISONS[comparison](value, wanted)


def _dumped(value: Value) -> object:
    match value:
        case bytes():
            return ["bytes", base64.b64encode(value).decode()]
        case float():
            return ["float", repr(value)]
        case datetime():
            return ["datetime", value.isoformat()]
        case UUID():
            return ["uuid", str(value)]
    return value


_LOADERS: dict[str, Callable[[str], Value]] = {
    "bytes": base64.b64decode,
    "float": float,
    "datetime": datetime.fromisoformat,
    "uuid": UUID,
}


def _loaded(dumped: Value | list[str]) -> Value:
    return _LOADERS[dumped[0]](dumped[1]) if isinstance(dumped, list) else dumped
