"""Reading a job for its handle. The handles of one span share reads."""

from drumbeat.engine import lookup
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import JobId
from drumbeat.engine.span import Span

# A span that has succeeded changes no more, until it is purged.
_REMEMBERED_FOR = 1.0
_MOST_REMEMBERED = 8


async def read(engine: Engine, job: JobId, hint: str) -> Span:
    """As it is now: a read that is in flight already may be too old, so callers share the next."""
    succeeded: dict[tuple[int, str], tuple[float, Span]] = engine.parts.setdefault("succeeded spans", {})
    now = engine.now()
    for key, (read_at, span) in list(succeeded.items()):
        if abs(now - read_at) > _REMEMBERED_FOR or len(succeeded) > _MOST_REMEMBERED:
            del succeeded[key]
        elif (span.shard, span.group) == (job.shard, job.group) and span.item(job.position):
            return span

    async def flush(readers: list[None]) -> list[Span | None]:
        return [await lookup.get_span(engine, job.shard, hint)] * len(readers)

    seen = await engine.span_reads.submit((job.shard, hint), None, flush) if hint else None
    span = seen if seen and seen.item(job.position) else await lookup.require(engine, job)
    if span.head.state == "succeeded" and len(span.items) > 1:
        succeeded[span.shard, span.key] = now, span
    return span
