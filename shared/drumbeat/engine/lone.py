"""Jobs that are enqueued one by one. A busy caller makes spans without knowing, and never waits for company.

Calls that arrive while a write is in flight leave together in the next. Calls that follow closely on a write
are added to its row, whose message is on its way already.
"""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TypeVar

from drumbeat.engine import commit, lookup, transitions
from drumbeat.engine.catalog import Options, Request
from drumbeat.engine.core import Engine
from drumbeat.engine.enqueue import Accepted, Answer, Target, check_awaited, store
from drumbeat.engine.ids import JobId
from drumbeat.engine.span import Item, Piece, Span
from drumbeat.errors import Unavailable

R = TypeVar("R")

# How long a new span takes more jobs. The host waits as long after finding its queue empty.
OPEN_FOR = 0.1

_DEADLINE = 9.0
_BYTES_LIKE_A_JOB = 4000
# Each addition rewrites the row, so it stays small.
_MOST_OPEN_JOBS = 200
_MOST_OPEN_BYTES = 32_000


async def enqueue(engine: Engine, request: Request) -> Accepted:
    weight = 1 + len(request.args) // _BYTES_LIKE_A_JOB
    accepted: Accepted = await _in_time(
        engine.enqueues.submit(request.options, request, partial(_flush, engine), weight)
    )
    return accepted


async def _in_time(work: Awaitable[R]) -> R:
    try:
        async with asyncio.timeout(_DEADLINE):
            return await work
    except TimeoutError:
        raise Unavailable(
            f"Storage did not answer within {_DEADLINE:.0f} s, so the job may or may not be stored. "
            "Check that the account can be reached; using(key=...) makes it safe to enqueue again."
        ) from None


async def _flush(engine: Engine, requests: list[Request]) -> list[Answer]:
    """It goes on after its callers have given up, so that a row that lands late still gets to a worker."""
    await engine.storage.sync_clock()
    return await _append(engine, requests) or await _insert(engine, requests)


def _items(requests: list[Request], first: int) -> list[Item]:
    return [Item(position, request.args, request.context) for position, request in enumerate(requests, first)]


def _has_room(items: list[Item]) -> bool:
    return len(items) <= _MOST_OPEN_JOBS and sum(len(item.args) for item in items) <= _MOST_OPEN_BYTES


def _open_spans(engine: Engine) -> dict[Options, Span]:
    """Oldest first."""
    spans: dict[Options, Span] = engine.parts.setdefault("open spans", {})
    while spans and not is_open(spans[oldest := next(iter(spans))], engine.now()):
        del spans[oldest]
    return spans


def is_open(span: Span, now: float) -> bool:
    return 0 <= now - span.head.enqueued < OPEN_FOR and span.head.state == "queued" and not span.head.listed


async def _insert(engine: Engine, requests: list[Request]) -> list[Answer]:
    options = requests[0].options
    await check_awaited(engine, options)
    now = engine.now()
    target = Target(engine, engine.ids.group(now), now)
    shard, answers = target.shard_of(0), {}
    if options.keyed:
        answers = await _in_time(store(target, dict(enumerate(requests))))
    else:
        piece = transitions.waiting(target.head(options), _items(requests, 0), now)
        written = await target.insert(shard, [piece], {})
        # Under a harness no time passes, and a test should not depend on how fast it runs.
        if engine.tuning.clock_runs and not options.after and is_open(written[0], engine.now()):
            _open_spans(engine)[options] = written[0]
    return [answers.get(n) or Accepted(JobId(target.group, shard, n), True) for n in range(len(requests))]


async def _append(engine: Engine, requests: list[Request]) -> list[Answer]:
    """No answers if there is no open span, or a worker has claimed it."""
    options = requests[0].options
    span = _open_spans(engine).pop(options, None)
    if span is None or not is_open(span, engine.now()):
        return []
    added = _items(requests, len(span.items))
    if not _has_room(items := span.items + added):
        return []
    result = await commit.commit(engine, span, [Piece(span.head, items)])
    if result.complete:
        _open_spans(engine)[options] = result.written[0]
    elif not (result.fresh and result.fresh.item(added[0].position)):
        # The write may have landed with its reply lost, and the row have split since.
        whole = result.fresh and not result.fresh.head.listed
        if whole or not await lookup.locate(engine, span.job_id(added[0].position)):
            return []
    return [Accepted(span.job_id(item.position), True) for item in added]
