"""The one place that writes spans.

Pieces are written in a series of transactions, each as full as the limits allow, and each leaving
every job in exactly one row, with that row's list entries, key rows and counts.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from drumbeat.engine import documents, keys, layout, ledger, lists, messages, packing, transactions, transitions
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import OVERLAP, TICK, Engine
from drumbeat.engine.ids import made_at
from drumbeat.engine.lookup import get_span
from drumbeat.engine.span import (
    MOST_BYTES,
    MOST_JOBS,
    MOST_KEYED_JOBS,
    Head,
    Piece,
    Span,
    head_columns,
    item_columns,
    overwriting,
)
from drumbeat.engine.transactions import Transaction
from drumbeat.engine.transitions import cut, select
from drumbeat.storage.ports import MAX_WRITES, Fields, Refused, Write
from drumbeat.storage.reading import get_many

# Room is kept for the original row, the entries that it leaves, a fence and the counts.
_WRITES_A_TRANSACTION = MAX_WRITES - 10
_BYTES_A_TRANSACTION = 2 * MOST_BYTES + 100_000

# Writes to key rows, by position, that commit with those jobs.
Guards = Mapping[int, Write]
# Called once all is stored, before the messages are sent.
Told = Callable[[], None] | None


@dataclass(slots=True)
class Committed:
    """`written` is what was stored. If that is not all, someone else wrote first, and `fresh` is the row now."""

    written: list[Span] = field(default_factory=list)
    complete: bool = True
    fresh: Span | None = None


@dataclass(slots=True)
class _Row:
    span: Span
    send: bool
    body: Fields | None  # None if its jobs are unchanged.
    others: list[Write]
    size: int


def is_late(group: str, landed: float) -> bool:
    """Whether the tick's search for unlisted spans may have passed the group before a row of it landed."""
    return landed - made_at(group) > OVERLAP / 2


def after_gate(job: object) -> str:
    return f"a.{job}"


def _side_writes(before: Head | None, span: Span, guards: Guards, now: float) -> list[Write]:
    head = span.head
    writes = [guards[item.position] for item in span.items if item.position in guards] if guards else []
    if head.has_ended and not (before and before.has_ended):
        if head.keyed == "unique":
            writes += [keys.leave_seat(head, item) for item in span.items]
        # The finisher opens these gates. Should it die first, the tick does.
        gates = (after_gate(span.job_id(position)) for position in sorted(head.awaited))
        writes += [Write("upsert", layout.entry(layout.WAKES, now + TICK, gate)) for gate in gates]
    return writes


def _fitted(piece: Piece, original: Span | None) -> Iterator[tuple[Piece, bytes | None]]:
    """The piece in parts that each fit a row and a transaction, with their jobs packed."""
    head, items = piece.head, piece.items
    side_rows = len(items) * bool(head.keyed) + (min(len(head.awaited), len(items)) if head.has_ended else 0)
    parts = max(-(-len(items) // MOST_JOBS), -(-side_rows // MOST_KEYED_JOBS))
    if head.state == "running" or parts == 1:
        if original and len(items) == len(original.items) and (items is original.items or items == original.items):
            yield piece, None
            return
        packed = packing.encode(items)
        copies = 2 if head.keyed == "unique" and head.state == "succeeded" else 1
        parts = -(-len(packed) * copies // MOST_BYTES)
        if parts == 1 or len(items) == 1 or head.state == "running":
            yield piece, packed
            return
    for part in cut(items, parts):
        yield from _fitted(Piece(head, part, piece.send), None)


def _stamped(engine: Engine, piece: Piece, listed: bool, stamp: str) -> Head:
    head = piece.head
    if head.awaited or head.cancelling or head.outcomes:
        here = {item.position for item in piece.items}
        outcomes = tuple(outcome for outcome in head.outcomes if outcome.position in here)
        head = replace(head, awaited=head.awaited & here, cancelling=head.cancelling & here, outcomes=outcomes)
    wake = head.ended + engine.catalog.kept_for(head.state) if head.has_ended else head.wake
    return replace(head, listed=listed, stamp=stamp, wake=wake)


def _needs_lists(pieces: Sequence[tuple[Piece, bytes | None]]) -> bool:
    """A young span that only goes from queued to running to succeeded stays off the lists: plain requests do."""
    head = pieces[0][0].head
    fresh = head.state in ("queued", "running") and not (head.gate or head.begun)
    # An insert can land too late for the tick to find it, so another run of its key must not wait on it unlisted.
    always = head.listed or head.batch or bool(head.keyed and head.awaited)
    return always or len(pieces) > 1 or not (fresh or head.state == "succeeded")


class _Writer:
    def __init__(self, engine: Engine, shard: int, group: str, before: Head | None, guards: Guards) -> None:
        self.engine = engine
        self.shard = shard
        self.group = group
        self.before = before
        self.guards = guards
        self.partition = layout.partition(shard)
        self.stamp = engine.ids.token()
        self.to_wake: list[Span] = []

    def row(self, key: str, piece: Piece, packed: bytes | None, listed: bool) -> _Row:
        span = Span(self.shard, key, _stamped(self.engine, piece, listed, self.stamp), piece.items)
        body = None if packed is None else item_columns(span.head, span.items, packed)
        others = _side_writes(self.before, span, self.guards, self.engine.now())
        values = (value for write in others for value in write.fields.values())
        size = len(packed or b"") + sum(len(value) for value in values if isinstance(value, bytes))
        return _Row(span, piece.send, body, others, size)

    def new_rows(self, pieces: Sequence[tuple[Piece, bytes | None]], depth: int, listed: bool) -> deque[_Row]:
        return deque(
            self.row(layout.span_key(self.group, piece.items[0].position, depth), piece, packed, listed)
            for piece, packed in pieces
        )

    @staticmethod
    def fill(todo: deque[_Row]) -> list[_Row]:
        rows: list[_Row] = []
        writes = size = 0
        while todo:
            writes += 1 + len(todo[0].others) + len(lists.entries("", todo[0].span.head))
            size += todo[0].size
            if rows and (writes > _WRITES_A_TRANSACTION or size > _BYTES_A_TRANSACTION):
                break
            rows.append(todo.popleft())
        return rows

    async def write(self, rows: list[_Row], original: Span | None, fence: Sequence[Write] = ()) -> None:
        tally = ledger.Tally()
        if original and original.head.listed:
            tally.count(original.head, -len(original.items))
        main, others = [], list(fence)
        for row in rows:
            span, head = row.span, row.span.head
            if original and span.key == original.key:
                main.append(overwriting(original, span, row.body))
                old_entries = lists.entries(span.key, original.head)
            else:
                main.append(Write("insert", span.key, {**head_columns(head), **(row.body or {})}))
                old_entries = []
            others += documents.move_entries(old_entries, lists.entries(span.key, head)) + row.others
            if head.listed:
                tally.count(head, len(span.items))
                if event := self._event(head):
                    tally.record(event, len(span.items), self.engine.now())
        if original and original.head.batch and all(row.span.head.has_ended for row in rows):
            # The writer sees whether the batch is done. Should it die first, the tick does.
            minute = (self.engine.now() // TICK + 2) * TICK
            others.append(Write("upsert", layout.entry(layout.WAKES, minute, layout.MAYBE_DONE + self.group)))
        batch, size = self.group if rows[0].span.head.batch else "", sum(row.size for row in rows)
        etags = await transactions.write(self.engine, self.shard, Transaction(main + others, tally, batch, size))
        for row, etag in zip(rows, etags, strict=False):
            row.span.etag = etag

    def _event(self, head: Head) -> str:
        if self.before is None or self.before.has_ended:
            return ""
        return head.state if head.has_ended else "retried" if head.attempts > self.before.attempts else ""

    def landed(self, rows: list[_Row], result: Committed) -> None:
        result.written += [row.span for row in rows]
        self.to_wake += [row.span for row in rows if row.send]

    async def wake_workers(self) -> None:
        spans, self.to_wake = self.to_wake, []
        if spans:
            await each(spans, lambda span: messages.wake_worker(self.engine, span))


async def insert(
    engine: Engine,
    shard: int,
    group: str,
    pieces: Sequence[Piece],
    guards: Guards,
    fence: Sequence[Write] = (),
) -> Committed:
    """Add spans. One that is there already counts as written: its id was made for these jobs alone."""
    writer = _Writer(engine, shard, group, None, guards)
    fitted = [part for piece in pieces for part in _fitted(piece, None)]
    todo = writer.new_rows(fitted, 0, _needs_lists(fitted))
    result = Committed()
    while todo and result.complete:
        rows = writer.fill(todo)
        try:
            await writer.write(rows, None, fence)
        except Refused:
            there = await get_many(engine.table, writer.partition, (row.span.key for row in rows), ["count"])
            todo.extendleft(row for row in reversed(rows) if row.span.key not in there)
            rows = [row for row in rows if row.span.key in there]
            result.complete = bool(rows)
        writer.landed(rows, result)
        try:
            # Before its message leaves, or it could succeed unlisted, and never be counted or purged.
            for row in rows if is_late(group, engine.now()) else ():
                await change(engine, row.span, transitions.listed)
        finally:
            await writer.wake_workers()
    return result


async def commit(
    engine: Engine, span: Span, pieces: Sequence[Piece], guards: Guards | None = None, on_stored: Told = None
) -> Committed:
    """Replace a span by its pieces, if it is still as it was read."""
    writer = _Writer(engine, span.shard, span.group, span.head, guards or {})
    fitted = [part for piece in pieces for part in _fitted(piece, span)]
    listed = _needs_lists(fitted)
    last = writer.row(span.key, *fitted[0], listed)
    todo = writer.new_rows(fitted[1:], layout.depth_of(span.key) + 1, listed)
    todo.append(last)
    result = Committed()
    while todo:
        rows = writer.fill(todo)
        if todo:
            moved = {item.position for row in rows for item in row.span.items}
            rest = Piece(span.head, select(span.items, moved)[1])
            head = replace(_stamped(engine, rest, True, engine.ids.token()), wake=span.head.wake)
            body = item_columns(head, rest.items, packing.encode(rest.items))
            rows.append(_Row(Span(span.shard, span.key, head, rest.items), False, body, [], MOST_BYTES))
        if not await _write_over(writer, rows, span, result):
            break
        span = rows[-1].span
        writer.landed(rows[:-1] if todo else rows, result)
    if on_stored and result.complete:
        on_stored()
    await writer.wake_workers()
    return result


async def _write_over(writer: _Writer, rows: list[_Row], span: Span, result: Committed) -> bool:
    for entries_restored in (False, True):
        try:
            await writer.write(rows, span)
            return True
        except Refused:
            fresh = await get_span(writer.engine, span.shard, span.key)
        if fresh and fresh.head.stamp == rows[-1].span.head.stamp:
            rows[-1].span.etag = fresh.etag
            return True
        if fresh is None or fresh.etag != span.etag or writer.guards:
            break
        if entries_restored:
            raise packing.Unreadable(f"Storage refuses every change to row {span.key!r}.")
        seated = [item.key_row for item in span.items if span.head.keyed == "unique"]
        await documents.restore_entries(writer.engine, writer.partition, lists.entries(span.key, span.head) + seated)
    result.complete, result.fresh = False, fresh
    return False


async def change(
    engine: Engine, span: Span | None, decide: Callable[[Span], Sequence[Piece]], on_stored: Told = None
) -> Committed:
    """Apply a transition, deciding afresh whenever someone else wrote first. `fresh` is the row at the end."""
    result = Committed(fresh=span)
    for conflicts in count(1):
        if result.fresh is None or not (pieces := decide(result.fresh)):
            break
        attempt = await commit(engine, result.fresh, pieces, on_stored=on_stored)
        result.written += attempt.written
        result.fresh = attempt.written[-1] if attempt.complete else attempt.fresh
        if attempt.complete:
            break
        await engine.back_off(conflicts)
    return result
