"""An operator's hand on jobs: cancel, retry, pause and resume."""

from collections.abc import Callable, Collection
from dataclasses import replace as narrow
from functools import partial
from itertools import count

from msgspec.structs import replace

from drumbeat.engine import (
    aftermath,
    batches,
    commit,
    gates,
    keys,
    layout,
    lookup,
    pauses,
    search,
    transitions,
)
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import JobId
from drumbeat.engine.ledger import fold_own
from drumbeat.engine.search import Filter, Match
from drumbeat.engine.span import Item, Piece, Span
from drumbeat.options import State
from drumbeat.storage.ports import Write
from drumbeat.storage.reading import get_many

_UNFINISHED: tuple[State, ...] = ("scheduled", "queued", "running")
RETRYABLE: tuple[State, ...] = ("failed", "cancelled")

Report = Callable[[int], None]


async def _cancel(engine: Engine, span: Span, positions: Collection[int]) -> int:
    """Cancels these jobs, following any that have moved to other spans."""
    todo, done = set(positions), 0
    spans = [span]
    for conflicts in count(1):
        for span in spans:
            if not (chosen := transitions.cancellable(span, todo)):
                todo -= {item.position for item in span.items}
                continue
            pieces = transitions.cancelled(span, chosen, engine.now())
            result = await commit.commit(engine, span, pieces)
            landed = {i.position for s in result.written if s.head.has_ended for i in s.items}
            done += len(chosen if result.complete else landed)
            todo -= {item.position for item in span.items} if result.complete else landed
            if nudge := engine.nudges.get(span.head.owner):
                nudge()
            await aftermath.follow(engine, [written for written in result.written if written.head.has_ended])
        if not todo:
            break
        await engine.back_off(conflicts)
        found = await lookup.locate_all(engine, map(span.job_id, todo))
        todo, spans = {job.position for job in found}, list({s.key: s for s in found.values()}.values())
    return done


async def cancel(engine: Engine, job: JobId) -> bool:
    await engine.storage.sync_clock()
    return bool(await _cancel(engine, await lookup.require(engine, job), [job.position]))


def _among(wanted: Filter, states: tuple[State, ...]) -> Filter | None:
    fitting = tuple(state for state in states if not wanted.states or state in wanted.states)
    return narrow(wanted, states=fitting) if fitting else None


def cancellable(wanted: Filter) -> Filter | None:
    return _among(wanted, _UNFINISHED)


def retryable(wanted: Filter) -> Filter | None:
    """Cancelled jobs are brought back only by a filter that names that state."""
    return _among(wanted, RETRYABLE if wanted.states else ("failed",))


async def cancel_all(engine: Engine, wanted: Filter, limit: int | None, report: Report | None = None) -> int:
    await engine.storage.sync_clock()
    if (unfinished := cancellable(wanted)) is None:
        return 0
    if not wanted.batch:  # Jobs enqueued from now on are not this call's business.
        unfinished = narrow(unfinished, until=min(engine.now(), wanted.until or float("inf")))
    total = 0
    while True:
        # Workers split spans while this looks, so it looks until a pass finds nothing to do.
        before = total
        async for found in search.matches(engine, unfinished, limit):
            total += sum(await each(found, lambda m: _cancel(engine, m.span, [item.position for item in m.items])))
            await fold_own(engine)
            if report:
                await engine.executor.run(partial(report, total))
        if total == before or limit is not None:
            return total


async def cancel_batch(engine: Engine, batch: str) -> int:
    await batches.require(engine, batch)
    await batches.amend(
        engine, batch, lambda record: replace(record, cancelled=True) if record.filler or record.error else record
    )
    return await cancel_all(engine, Filter(batch=batch), None)


async def _seated(engine: Engine, span: Span, items: list[Item]) -> tuple[dict[str, list[Item]], dict[int, Write]]:
    """Unique jobs by the run that they must follow. One whose twin is waiting to run needs no retry."""
    wanted = (item.key_row for item in items)
    rows = await get_many(engine.table, layout.partition(span.shard), wanted, keys.HOLDER_COLUMNS)
    spans = await lookup.locate_all(engine, (job for row in rows.values() for job in keys.holders(row).values()))
    groups: dict[str, list[Item]] = {}
    guards: dict[int, Write] = {}
    for item in items:
        row = rows.get(item.key_row)
        if seat := (vacancy := keys.vacancy(row, spans)).seat:
            guards[item.position] = keys.take_seat(item.key_row, row, seat, span.job_id(item.position))
            groups.setdefault(vacancy.follows, []).append(replace(item, seat=seat))
    return groups, guards


async def _revive(engine: Engine, match: Match, hold_of: Callable[[str], batches.Reviving]) -> int:
    span: Span | None = match.span
    todo, ended, done = {item.position for item in match.items}, match.span.head.ended, 0
    for conflicts in count(1):
        # One that has ended again since was retried by someone else, and is left alone.
        if span is None or span.head.state not in RETRYABLE or span.head.ended != ended:
            break
        head, items = span.head, transitions.select(span.items, todo)[0]
        groups, guards = await _seated(engine, span, items) if head.keyed == "unique" else ({"": items}, {})
        if not (chosen := {item.position for group in groups.values() for item in group}):
            break
        if head.awaits and not await lookup.locate(engine, JobId.parse(head.awaits)):
            head = replace(head, awaits="")
        if head.batch:
            await hold_of(span.group).hold()
        pieces: list[Piece] = transitions.unchanged(span, transitions.select(span.items, chosen)[1])
        pieces += [transitions.revived(head, group, engine.now(), follows) for follows, group in groups.items()]
        result = await commit.commit(engine, span, pieces, guards)
        done += sum(len(written.items) for written in result.written if not written.head.has_ended)
        if head.batch and done:
            hold_of(span.group).revived_any = True
        if result.complete:
            break
        span = result.fresh
        await engine.back_off(conflicts)
    return done


async def retry(engine: Engine, job: JobId) -> bool:
    await engine.storage.sync_clock()
    span = await lookup.require(engine, job)
    async with batches.reviving(engine) as hold_of:
        return bool(await _revive(engine, Match(span, transitions.select(span.items, [job.position])[0]), hold_of))


async def retry_all(engine: Engine, wanted: Filter, limit: int | None, report: Report | None = None) -> int:
    await engine.storage.sync_clock()
    if (ended := retryable(wanted)) is None:
        return 0
    total, began = 0, engine.now()
    async with batches.reviving(engine) as hold_of:
        async for found in search.matches(engine, ended, limit):
            earlier = [match for match in found if match.span.head.ended <= began + 1]
            total += sum(await each(earlier, lambda match: _revive(engine, match, hold_of)))
            await fold_own(engine)
            if report:
                await engine.executor.run(partial(report, total))
    return total


async def pause(engine: Engine, what: Collection[pauses.Pause]) -> None:
    await pauses.change(engine, add=what)


async def resume(engine: Engine, what: Collection[pauses.Pause]) -> None:
    await pauses.change(engine, remove=what)
    for one in what:
        await gates.open_fully(engine, pauses.gate(one))
