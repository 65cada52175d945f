"""What follows when jobs end: their waiters are released, and their batch may be done."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from drumbeat.engine import batches, commit, gates
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.span import Piece, Span
from drumbeat.errors import Unavailable
from drumbeat.telemetry import events


@dataclass(slots=True)
class _Running:
    spans: int = 0
    ended_in: int | None = None  # A shard in which one has ended meanwhile.


def _running_groups(engine: Engine) -> dict[str, _Running]:
    groups: dict[str, _Running] = engine.parts.setdefault("running groups", {})
    return groups


@asynccontextmanager
async def running(engine: Engine, group: str) -> AsyncIterator[None]:
    """A batch is not done while this process runs a span of it. So only the last such run asks storage."""
    groups = _running_groups(engine)
    here = groups.setdefault(group, _Running())
    here.spans += 1
    try:
        yield
    finally:
        here.spans -= 1
        if not here.spans:
            del groups[group]
    if not here.spans and here.ended_in is not None:
        with suppress(Unavailable):  # The tick will ask.
            await _check_batch(engine, group, here.ended_in)


async def _check_batch(engine: Engine, batch: str, shard: int) -> None:
    async def check(spans: list[None]) -> list[None]:
        await batches.finish_if_done(engine, batch, shard)
        return spans

    if here := _running_groups(engine).get(batch):
        here.ended_in = shard
    else:
        await engine.batch_checks.submit((batch, shard), None, check)


async def follow(engine: Engine, written: Sequence[Span]) -> None:
    """`written` came from one span. If this process dies first, the tick does the same a minute later."""
    ended = [span for span in written if span.head.has_ended]
    events.jobs_ended(ended)
    awaited = [commit.after_gate(span.job_id(position)) for span in ended for position in sorted(span.head.awaited)]
    if awaited:
        await each(awaited, lambda gate: gates.open_fully(engine, gate), at_once=4)
    if ended and ended[0].head.batch and len(ended) == len(written):
        await _check_batch(engine, ended[0].group, ended[0].shard)


async def change(engine: Engine, span: Span | None, decide: Callable[[Span], Sequence[Piece]]) -> commit.Committed:
    """For a transition that may end jobs."""
    result = await commit.change(engine, span, decide)
    await follow(engine, result.written)
    return result
