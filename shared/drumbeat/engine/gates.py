"""Gates: a pause, a window, a max_running group, an awaited job.

A span that may not start is parked on its gate's list, with no message. Whoever opens the gate releases
as many as fit, and they are checked again at claim. Whoever parks looks at the gate again afterwards.
"""

import sys
from collections import deque

from drumbeat.engine import commit, layout, limits, lookup, messages, pauses, transitions
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import LEASE, Engine
from drumbeat.engine.ids import SHARDS, JobId
from drumbeat.engine.limits import Usage
from drumbeat.engine.span import Piece, Span
from drumbeat.errors import NotFound
from drumbeat.storage.ports import Write
from drumbeat.storage.reading import past, take

_ALL = sys.maxsize
_SPANS_AN_OPENING = 200
_WAVE = 16
_LATE_MESSAGE = 10.0

Lane = tuple[str, str]


def is_limit(gate: str) -> bool:
    return gate.startswith(("w.", "m."))


class _Opening:
    """`room` counts jobs, except under max_running, where one slot runs a whole span."""

    def __init__(self, engine: Engine, gate: str, room: int, keep_for: Lane | None) -> None:
        self.engine = engine
        self.gate = gate
        self.room = room
        self.keep_for = keep_for
        self.kept: Span | None = None
        self.more = False
        self.queue = ""

    async def run(self) -> None:
        in_list = layout.gate_list(self.gate)
        most = min(self.room + 1, _SPANS_AN_OPENING)
        heads = await each(
            SHARDS,
            lambda shard: take(self.engine.table, layout.partition(shard), in_list, past(in_list), most),
        )
        waiters = sorted((row.key, shard) for shard, rows in zip(SHARDS, heads, strict=True) for row in rows)
        todo = deque(waiters[:_SPANS_AN_OPENING])
        self.more = len(waiters) > len(todo) or any(len(rows) == most for rows in heads)
        wave = 1
        while todo and self.room:
            room, entries = self.room, [todo.popleft() for _ in range(min(wave, len(todo)))]
            spans = await each(entries, lambda e: lookup.get_span(self.engine, e[1], layout.subject_of(e[0], in_list)))
            for (key, shard), span in zip(entries, spans, strict=True):
                if span is None:  # Its row was deleted from outside, or damaged.
                    await self.engine.table.write(layout.partition(shard), [Write("delete", key)])
            await each([share for span in spans if span and (share := self._share(span))], self._release)
            wave = max(1, min(_WAVE, self.room * len(entries) // max(1, room - self.room)))
        self.more |= bool(todo)

    def _share(self, span: Span) -> tuple[Span, int, bool] | None:
        if span.head.gate != self.gate:
            return None
        whole = self.gate.startswith("m.")
        jobs = len(span.items) if whole and self.room else min(len(span.items), self.room)
        self.more |= jobs < len(span.items)
        if not jobs:
            return None
        self.room -= 1 if whole else jobs
        self.queue = span.head.queue
        if keep := self.keep_for == (span.head.queue, span.head.priority):
            self.keep_for = None
        return span, jobs, keep

    async def _release(self, share: tuple[Span, int, bool]) -> None:
        span, jobs, keep = share

        def let_out(fresh: Span) -> list[Piece]:
            pieces = transitions.released(fresh, self.gate, jobs, self.engine.now())
            return [piece._replace(send=False) for piece in pieces] if keep else pieces

        result = await commit.change(self.engine, span, let_out)
        if keep and result.written:
            self.kept = result.fresh


async def _holds(engine: Engine, gate: str, fresh: bool) -> bool:
    if gate.startswith("p."):
        return gate in map(pauses.gate, await (pauses.read(engine) if fresh else pauses.recent(engine)))
    try:
        awaited = await lookup.locate(engine, JobId.parse(gate[2:]))
    except NotFound:
        return False
    return awaited is not None and not awaited.head.has_ended


async def open_fully(engine: Engine, gate: str) -> None:
    """For a gate that no longer holds anything. A long list goes on in another message."""
    opening = _Opening(engine, gate, _ALL, None)
    await opening.run()
    if opening.more and opening.queue:
        await messages.send_timed(engine, opening.queue, messages.OpenGate(gate, drumbeat=layout.FORMAT))


async def _open_limit(
    engine: Engine, gate: str, *, slots: int = _ALL, parked_on: str = "", keep_for: Lane | None = None
) -> Span | None:
    def look(usages: list[Usage]) -> tuple[int, str, messages.OpenGate | None, str]:
        usage, now = usages[0], engine.now()
        if parked_on:
            usage.waiting, usage.queue = engine.ids.token(), parked_on
        # With no limit on record, or one of zero, one job goes to find out what it is now.
        probe = not usage.size and not parked_on and usage.wake <= now
        room = 1 if probe else usage.room(now)
        return (
            room if usage.per else min(room, slots),
            usage.waiting,
            None if room else arm(usage),
            usage.queue,
        )

    def arm(usage: Usage) -> messages.OpenGate | None:
        now = engine.now()
        if not usage.per or not usage.waiting or now < usage.wake <= usage.reopens(now):
            return None
        usage.wake = usage.reopens(now)
        return messages.OpenGate(gate, usage.wake, drumbeat=layout.FORMAT)

    room, waiting, message, queue = await limits.change(engine, [gate], look)
    opening = _Opening(engine, gate, room, keep_for)
    if room:
        await opening.run()

        def note(usages: list[Usage]) -> messages.OpenGate | None:
            if not opening.more and usages[0].waiting == waiting:
                usages[0].waiting = ""
            return arm(usages[0])

        if opening.more and opening.room and opening.queue:
            message, queue = messages.OpenGate(gate, drumbeat=layout.FORMAT), opening.queue
        elif gate.startswith("w.") or not opening.more:
            message = await limits.change(engine, [gate], note)
    if message:
        await messages.send_timed(engine, queue, message)
    return opening.kept


async def try_opening(engine: Engine, gate: str, *, slots: int = _ALL, fresh: bool = True) -> None:
    if is_limit(gate):
        await _open_limit(engine, gate, slots=slots)
    elif not await _holds(engine, gate, fresh):
        await open_fully(engine, gate)


async def after_parking(engine: Engine, gate: str, queue: str) -> None:
    if is_limit(gate):
        await _open_limit(engine, gate, slots=1, parked_on=queue)
    else:
        await try_opening(engine, gate)


async def free_slots(engine: Engine, gates: tuple[str, ...], owner: str, keep_for: Lane | None = None) -> Span | None:
    """A span of the lane `keep_for` gets no message: it is returned, for the caller to run."""
    kept = None
    for gate in gates:
        if await limits.release(engine, gate, owner):
            kept = await _open_limit(engine, gate, slots=1, keep_for=None if kept else keep_for) or kept
    return kept


async def attend(engine: Engine, gate: str) -> None:
    """The tick's look at a gate that has waiters, in case whoever should have opened it died."""
    if not is_limit(gate):
        await try_opening(engine, gate, fresh=False)
        return
    now = engine.now()
    usage = await limits.change(engine, [gate], lambda usages: usages[0])
    if usage.rules != limits.fingerprint(engine):
        # A deploy may have raised or dropped this limit. One job goes to find out.
        await _Opening(engine, gate, 1, None).run()
    if usage.per and usage.waiting and usage.wake > now - _LATE_MESSAGE and not usage.room(now):
        return

    async def drop_if_gone(owner: str) -> None:
        holder = usage.holders[owner]
        span = await lookup.get_span(engine, holder.shard, holder.key)
        if span is None or span.head.owner != owner:
            await limits.release(engine, gate, owner)

    await each([owner for owner, holder in usage.holders.items() if holder.taken < now - LEASE], drop_if_gone)
    await _open_limit(engine, gate, parked_on="" if usage.waiting else usage.queue or engine.catalog.queues[0])
