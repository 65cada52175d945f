"""What a worker does with a message."""

import asyncio

from drumbeat.engine import foreign, gates, layout, limits, lone, lookup, messages, schedules
from drumbeat.engine.admission import admit
from drumbeat.engine.capacity import Capacity
from drumbeat.engine.core import Engine
from drumbeat.engine.ledger import fold_own
from drumbeat.engine.packing import Unreadable
from drumbeat.engine.span import Span
from drumbeat.engine.supervision import Supervisor
from drumbeat.engine.transitions import LOSSES_TO_SUSPECT

# For this long, a slot that a span frees goes to the next in line within the same invocation.
_LONGEST_CHAIN = 10.0
_SUSPECTS_WAIT = 3.0


async def handle(engine: Engine, queue: str, priority: str, body: bytes, capacity: Capacity | None = None) -> None:
    try:
        message = messages.parse(body)
    except Unreadable:
        await foreign.keep(engine, queue, priority, "foreign", body)
        return
    await engine.storage.sync_clock()
    if engine.stopping:
        await messages.send(engine, queue, priority, message)
    elif isinstance(message, messages.RunSpan):
        await _run_chain(engine, await _read(engine, message), (queue, priority), capacity or Capacity(1))
    elif await messages.arrive(engine, queue, message):
        if isinstance(message, messages.OpenGate):
            await gates.try_opening(engine, message.gate)
        else:
            await schedules.fire_due(engine)
    await fold_own(engine)


async def _read(engine: Engine, message: messages.RunSpan) -> Span | None:
    span = message.span() if message.drumbeat == layout.FORMAT else None
    definition = engine.catalog.jobs.get(span.head.name) if span else None
    # A repeated message must not use up a limit, so under one the row is asked first.
    if not (span and definition) or limits.rules_of(engine.catalog, definition):
        span = await lookup.get_span(engine, message.shard, message.key)
    return span and await lone.closed(engine, span)


async def _run_chain(engine: Engine, span: Span | None, lane: gates.Lane, capacity: Capacity) -> None:
    until = engine.monotonic() + _LONGEST_CHAIN
    while span:
        if span.head.losses < LOSSES_TO_SUSPECT:
            span = await _run(engine, span, lane, capacity, until)
            continue
        # One suspect at a time, so that the one that kills its worker takes no other with it.
        try:
            async with asyncio.timeout(_SUSPECTS_WAIT):
                await engine.suspect.acquire()
        except TimeoutError:
            await messages.wake_worker(engine, span, _SUSPECTS_WAIT)
            return
        try:
            span = await _run(engine, span, lane, capacity, until)
        finally:
            engine.suspect.release()


async def _run(engine: Engine, span: Span, lane: gates.Lane, capacity: Capacity, until: float) -> Span | None:
    """Returns the span that is next in line for the slot that this one held, if any."""
    claim = await admit(engine, span)
    if claim is None or not await Supervisor(engine, claim, capacity).run():
        return None
    head = claim.span.head
    go_on = engine.monotonic() < until and not engine.stopping
    return await gates.free_slots(engine, head.slots, head.owner, lane if go_on else None)
