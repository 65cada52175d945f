"""Jobs that are enqueued one by one. A busy process makes spans without knowing.

Calls that arrive while a write is in flight leave together in the next. Calls that follow closely on a write
are added to its row, whose message is on its way already.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from drumbeat.engine import commit, lookup, packing, tenants
from drumbeat.engine.catalog import Options, Request
from drumbeat.engine.core import Engine
from drumbeat.engine.enqueue import Accepted, Target, check_awaited, store
from drumbeat.engine.ids import SHARDS, JobId
from drumbeat.engine.span import MOST_JOBS, MOST_KEYED_JOBS, Head, Piece, Span
from drumbeat.errors import Conflict, Unavailable

# How long a new span takes more jobs. The host waits as long after finding its queue empty.
_OPEN_FOR = 0.1
_OPEN_FOR_KEYS = 0.3  # They scatter over the shards, so it takes longer to gather some in each.

_DEADLINE = 9.0
_BYTES_LIKE_A_JOB = 4000
# Each addition rewrites the row, so it stays small.
_MOST_OPEN_JOBS = 200
_MOST_OPEN_BYTES = 32_000


class Stored(NamedTuple):
    """`span` is the key of the row that a new job was put in."""

    job: JobId
    created: bool
    span: str


@dataclass(slots=True)
class _Group:
    """Calls with the same options, whatever their tenants, that came close together."""

    id: str
    made: float
    closes: float
    is_busy: bool  # More calls are expected, so a worker is asked to wait for them.
    next_position: int = 0
    open_spans: dict[int, Span] = field(default_factory=dict)  # By shard.


async def enqueue(engine: Engine, request: Request) -> Stored:
    weight = 1 + len(request.args) // _BYTES_LIKE_A_JOB
    terms = replace(request.options, tenant=None) if request.options.tenant else request.options
    try:
        async with asyncio.timeout(_DEADLINE):
            stored: Stored = await engine.enqueues.submit(terms, request, partial(_flush, engine, terms), weight)
    except TimeoutError:
        raise Unavailable(
            f"Storage did not answer within {_DEADLINE:.0f} s, so the job may or may not be stored. "
            "Check that the account can be reached; using(key=...) makes it safe to enqueue again."
        ) from None
    return stored


async def closed(engine: Engine, span: Span) -> Span | None:
    """The span once its enqueuer has stopped adding to it."""
    if not (engine.tuning.clock_runs and (wait := span.head.open_until - engine.now()) > 0):
        return span
    await asyncio.sleep(min(wait, _OPEN_FOR_KEYS))
    return await lookup.get_span(engine, span.shard, span.key)


async def _flush(engine: Engine, terms: Options, requests: list[Request]) -> list[Stored | Conflict]:
    """It goes on after its callers have given up, so that a row that lands late still gets to a worker."""
    await engine.storage.sync_clock()
    await check_awaited(engine, terms)
    now, group = engine.now(), _group_for(engine, terms, len(requests))
    placed = dict(enumerate(requests, group.next_position))
    group.next_position += len(requests)
    # While a job's keys have been new, reading them first would be a waste.
    all_new: set[str] = engine.parts.setdefault("jobs whose keys were new", set())
    target = _OpenTarget(
        engine,
        group.id,
        now,
        expects_new_keys=terms.name in all_new,
        gives_up_at=engine.monotonic() + _DEADLINE,
        open_spans=group.open_spans,
        open_until=group.closes if group.is_busy else 0,
    )
    answers = await store(target, placed)
    if terms.keyed:
        (all_new.discard if target.keys_found else all_new.add)(terms.name)

    def stored(position: int) -> Stored | Conflict:
        answer = answers.get(position) or Accepted(JobId(group.id, target.shard_of(position), position), True)
        return answer if isinstance(answer, Conflict) else Stored(*answer, target.rows.get(position, ""))

    return [stored(position) for position in placed]


def _group_for(engine: Engine, terms: Options, count: int) -> _Group:
    groups: dict[Options, _Group] = engine.parts.setdefault("open groups", {})  # Oldest first.
    now = engine.now()
    while groups and not 0 <= now - groups[oldest := next(iter(groups))].made < 2 * _OPEN_FOR_KEYS:
        del groups[oldest]
    last = groups.get(terms)
    if last and last.open_spans and last.made <= now < last.closes and last.next_position + count <= MOST_JOBS:
        return last
    open_for, shards = (_OPEN_FOR_KEYS, len(SHARDS)) if terms.keyed else (_OPEN_FOR, 1)
    is_busy = last is not None and last.next_position * open_for >= 2 * shards * max(now - last.made, _OPEN_FOR)
    groups.pop(terms, None)
    group = groups[terms] = _Group(engine.ids.group(now), now, now + (open_for if is_busy else _OPEN_FOR), is_busy)
    return group


@dataclass(frozen=True)
class _OpenTarget(Target):
    open_spans: dict[int, Span] = field(default_factory=dict)
    open_until: float = 0
    rows: dict[int, str] = field(default_factory=dict)  # Where each position was put.

    async def insert(self, shard: int, pieces: Sequence[Piece], guards: commit.Guards) -> list[Span]:
        written = await self._append(shard, pieces, guards)
        if written is None:
            if len(pieces) == 1 and _takes_more(head := pieces[0].head) and _has_room(pieces[0]):
                pieces = [pieces[0]._replace(head=replace(head, open_until=self.open_until))]
            written = await super().insert(shard, pieces, guards)
            # Under a harness no time passes, and a test should not depend on how fast it runs.
            if written and self.engine.tuning.clock_runs and _takes_more(written[0].head):
                self.open_spans[shard] = written[0]
        self.rows.update((item.position, span.key) for span in written for item in span.items)
        return written

    async def _append(self, shard: int, pieces: Sequence[Piece], guards: commit.Guards) -> list[Span] | None:
        """The jobs that were added, which is none if a guard refused. None if they need a row of their own."""
        engine, span, (head, added, _) = self.engine, self.open_spans.pop(shard, None), pieces[0]
        # A call that lost a race for its key comes after later ones, and no row holds a job from before its own key.
        if span is None or len(pieces) > 1 or added[0].position < span.items[-1].position:
            return None
        grown = tenants.joined([Piece(span.head, span.items), pieces[0]])
        if (head.state, head.follows) != ("queued", span.head.follows) or not _has_room(grown):
            return None
        result = await commit.commit(engine, span, [grown], guards)
        if result.complete:
            self.open_spans[shard] = result.written[0]
        elif result.fresh and result.fresh.etag == span.etag:
            self.open_spans[shard] = span
            return []
        elif not (result.fresh and result.fresh.item(added[0].position)):
            # The write may have landed with its reply lost, and the row have split since.
            whole = result.fresh and not result.fresh.head.listed
            if whole or not await lookup.locate(engine, span.job_id(added[0].position)):
                return None
        return [Span(shard, span.key, head, added)]


def _takes_more(head: Head) -> bool:
    return head.state == "queued" and not head.listed


def _has_room(piece: Piece) -> bool:
    most = MOST_KEYED_JOBS if piece.head.keyed else _MOST_OPEN_JOBS
    return len(piece.items) <= most and len(packing.encode(piece.items)) <= _MOST_OPEN_BYTES
