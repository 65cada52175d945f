"""The tick's work on unfinished spans: those that are due, whose lease ran out, or whose message was lost."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from drumbeat.engine import aftermath, batches, commit, gates, layout, lists, lookup, transitions
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine, contained
from drumbeat.engine.glance import Glance
from drumbeat.engine.ids import is_group
from drumbeat.engine.span import Head, Piece, Span
from drumbeat.options import PRIORITIES
from drumbeat.storage.ports import Entity, Refused, Write
from drumbeat.storage.reading import past

_PAGE = 64
# A message this much older than the oldest on its queue is taken for lost. A needless second one is harmless.
_WELL_BEFORE = 20.0
_MOST_LANES = 50


class QueueFronts:
    """How far each queue has got, from one peek a tick."""

    def __init__(self, engine: Engine, served: frozenset[str] | None) -> None:
        self._engine = engine
        self.served = served  # The queues of all running versions, once that is known.
        self._peeks: dict[tuple[str, str], float] = {}
        self._peeking = asyncio.Lock()
        self._oldest: dict[str, float] = {}

    def saw(self, sent_list: str, sent: float) -> None:
        self._oldest[sent_list] = min(sent, self._oldest.get(sent_list, sent))

    def longest_waits(self) -> dict[str, float]:
        """By queue, how long its oldest message has waited for a worker."""
        now, waits = self._engine.now(), dict.fromkeys(self._engine.catalog.queues, 0.0)
        for queue, priority in self._engine.catalog.lanes:
            waits[queue] = max(waits[queue], now - self._oldest.get(layout.sent_list(queue, priority), now))
        return waits

    async def lost_before(self, lane: tuple[str, str]) -> float:
        async with self._peeking:
            if lane not in self._peeks:
                now = self._engine.now()
                waiting = await self._engine.queue(*lane).peek(32)
                self._peeks[lane] = min((message.inserted for message in waiting), default=now) - _WELL_BEFORE
        return self._peeks[lane]

    async def has_lost(self, head: Head) -> bool:
        return 0 < head.sent < self._engine.now() - _WELL_BEFORE and head.sent < await self.lost_before(
            (head.queue, head.priority)
        )


async def drain(
    glance: Glance, key_range: tuple[str, str], act: Callable[[Entity], Awaitable[object]], until: float
) -> None:
    """Act on a range's entries while there is time. Acting removes them, so the next tick goes on from there."""
    start, stop = key_range
    while True:
        rows = await glance.take(start, stop, _PAGE)
        await each(rows, lambda row: contained(act(row)), at_once=4)
        if len(rows) < _PAGE or glance.engine.monotonic() > until:
            return
        start = rows[-1].key + " "


async def drop_entry(glance: Glance, entry: Entity) -> None:
    with suppress(Refused):  # It has been written again since it was read, so it has work to do again.
        await glance.engine.table.write(glance.partition, [Write("delete", entry.key, etag=entry.etag)])


async def _span_of(glance: Glance, entry: Entity, in_list: str) -> Span | None:
    """None if the span has moved on since the entry was read, or is gone."""
    span = await lookup.get_span(glance.engine, glance.shard, layout.subject_of(entry.key, in_list))
    if span and entry.key in lists.entries(span.key, span.head):
        return span
    await drop_entry(glance, entry)
    return None


async def reclaim(engine: Engine, span: Span | None, now: float) -> None:
    if span is None or not (owner := span.head.owner):
        return
    result = await aftermath.change(
        engine, span, lambda fresh: transitions.reclaimed(fresh, now) if fresh.head.owner == owner else []
    )
    if result.fresh is None or result.fresh.head.owner != owner:
        await gates.free_slots(engine, span.head.slots, owner)


async def wake(engine: Engine, span: Span | None) -> None:
    def decide(fresh: Span) -> list[Piece]:
        same_wait = span and (fresh.head.sent, fresh.head.wake) == (span.head.sent, span.head.wake)
        return transitions.woken(fresh, engine.now()) if same_wait and fresh.head.is_waiting else []

    await aftermath.change(engine, span, decide)


async def wake_due(glance: Glance, until: float) -> None:
    async def act(entry: Entity) -> None:
        subject = layout.subject_of(entry.key, layout.WAKES)
        if subject.startswith(layout.SPANS):
            await wake(glance.engine, await _span_of(glance, entry, layout.WAKES))
        elif subject.startswith(layout.BATCHES):
            batch = subject.removeprefix(layout.BATCHES)
            record = await batches.row(batch).get(glance.engine) if is_group(batch) else None
            if record and entry.key in batches.row(batch).entries(record):
                await batches.attend(glance.engine, batch)
            else:
                await drop_entry(glance, entry)
        elif subject.startswith(layout.MAYBE_DONE):
            if is_group(batch := subject.removeprefix(layout.MAYBE_DONE)):
                await batches.finish_if_done(glance.engine, batch)
            await drop_entry(glance, entry)
        else:
            await gates.try_opening(glance.engine, subject)
            await drop_entry(glance, entry)

    await drain(glance, glance.ripe(layout.WAKES), act, until)


async def reclaim_expired(glance: Glance, until: float) -> None:
    async def act(entry: Entity) -> None:
        await reclaim(glance.engine, await _span_of(glance, entry, layout.LEASES), glance.engine.now())

    await drain(glance, glance.ripe(layout.LEASES), act, until)


async def resend_lost(glance: Glance, fronts: QueueFronts, until: float) -> None:
    async def resend(in_list: str, entry: Entity) -> None:
        await wake(glance.engine, await _span_of(glance, entry, in_list))

    async def reroute(in_list: str, entry: Entity) -> None:
        """A deploy has dropped its queue, so it goes to the one that its job has now."""
        engine = glance.engine
        if span := await _span_of(glance, entry, in_list):
            definition = engine.catalog.jobs.get(span.head.name)
            head = replace(span.head, queue=definition.queue if definition else engine.catalog.queues[0])
            await commit.commit(engine, span, [transitions.waiting(head, span.items, engine.now())])

    served = fronts.served and {layout.sent_list(queue, priority) for queue in fronts.served for priority in PRIORITIES}
    heads, _ = await glance.lists(layout.SENT, past(layout.SENT), _MOST_LANES)
    lanes = {layout.sent_list(*lane): lane for lane in glance.engine.catalog.lanes}
    for in_list, first in heads.items():
        fronts.saw(in_list, sent := layout.time_of(first.key, in_list))
        if sent > glance.now - _WELL_BEFORE:
            continue
        if in_list in lanes:
            lost = glance.ripe(in_list, await fronts.lost_before(lanes[in_list]))
            await drain(glance, lost, partial(resend, in_list), until)
        elif served and in_list not in served:
            await drain(glance, glance.ripe(in_list, glance.now - _WELL_BEFORE), partial(reroute, in_list), until)
