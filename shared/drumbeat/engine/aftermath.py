"""What follows when jobs end: their waiters are released, and their batch may be done."""

from collections.abc import Callable, Sequence

from drumbeat.engine import batches, commit, gates
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.span import Piece, Span
from drumbeat.telemetry import events


async def follow(engine: Engine, written: Sequence[Span]) -> None:
    """`written` came from one span. If this process dies first, the tick does the same a minute later."""
    ended = [span for span in written if span.head.has_ended]
    events.jobs_ended(ended)
    awaited = [commit.after_gate(span.job_id(position)) for span in ended for position in sorted(span.head.awaited)]
    if awaited:
        await each(awaited, lambda gate: gates.open_fully(engine, gate), at_once=4)
    if ended and ended[0].head.batch and len(ended) == len(written):
        batch, shard = ended[0].group, ended[0].shard

        async def check(spans: list[None]) -> list[None]:
            await batches.finish_if_done(engine, batch, shard)
            return spans

        await engine.batch_checks.submit((batch, shard), None, check)


async def change(engine: Engine, span: Span | None, decide: Callable[[Span], Sequence[Piece]]) -> commit.Committed:
    """For a transition that may end jobs."""
    result = await commit.change(engine, span, decide)
    await follow(engine, result.written)
    return result
