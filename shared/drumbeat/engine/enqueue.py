"""Turning requests into spans."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from drumbeat.engine import commit, keys, layout, lookup, tenants, transitions
from drumbeat.engine.catalog import Options, Request
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import SHARDS, JobId, home_shard
from drumbeat.engine.span import MOST_JOBS, Head, Item, Piece, Span
from drumbeat.errors import Conflict, Unavailable
from drumbeat.options import PRIORITIES
from drumbeat.storage.ports import Entity, Write
from drumbeat.storage.reading import get_many


class Accepted(NamedTuple):
    job: JobId
    created: bool


class Superseded(Exception):
    """A later run of the same producer has taken over its batch."""


Answer = Accepted | Conflict


class _Draft(NamedTuple):
    head: Head
    item: Item
    identity: str


@dataclass(frozen=True)
class Target:
    """The group that requests go into. Delays count from `origin`."""

    engine: Engine
    group: str
    origin: float
    batch: bool = False
    listed: bool = False
    fence: str = ""  # A row that must exist in each shard written to.
    expects_new_keys: bool = False
    keys_found: set[str] = field(default_factory=set)
    gives_up_at: float = math.inf  # On the monotonic clock, if races for keys are still being lost.

    def shard_of(self, position: int) -> int:
        return (home_shard(self.group) + position // MOST_JOBS) % len(SHARDS)

    def head(self, options: Options, now: float) -> Head:
        due = max(options.at, self.origin + options.delay)
        definition = self.engine.catalog.jobs.get(options.name)
        # A job has its whole expiry to wait in, though its batch or its occurrence began long ago.
        waits_from = due if options.spacing else max(due, now)
        return Head(
            options.name,
            options.queue,
            options.priority,
            "queued",
            enqueued=now,
            due=due,
            batch=self.batch,
            keyed=options.keyed,
            tenant=options.tenant,
            retry=options.retry,
            expires=options.expires_at or (options.expires_in and waits_from + options.expires_in),
            fixed_expiry=bool(options.expires_at),
            scheduled_for=options.scheduled_for,
            step=options.spacing,
            after=options.after,
            awaits=options.after,
            # A cached read sees only that a refresh is on its way, so it could not tell that one had been missed.
            listed=self.listed or bool(definition and definition.is_cached),
        )

    async def insert(self, shard: int, pieces: Sequence[Piece], guards: commit.Guards) -> list[Span]:
        fence = [Write("merge", self.fence, {"used": True})] if self.fence else []
        result = await commit.insert(self.engine, shard, self.group, pieces, guards, fence)
        if fence and not result.complete and not await self.engine.table.get(layout.partition(shard), self.fence):
            raise Superseded("Another run of this producer has taken over its batch.")
        if not (result.complete or guards):
            raise Unavailable("Storage refused a new row for no reason that it shows.")
        return result.written


async def store(target: Target, requests: Mapping[int, Request]) -> dict[int, Answer]:
    """Store requests, given by position. Answers for the keyed ones: the others are all created."""
    plain: dict[tuple[Options, int], list[Item]] = defaultdict(list)
    keyed: dict[int, list[_Draft]] = defaultdict(list)
    now = target.engine.now()
    heads = {options: target.head(options, now) for options in dict.fromkeys(r.options for r in requests.values())}
    for position, request in requests.items():
        key_row = await _key_row_in_use(target.engine, request) if request.former_key_rows else request.key_row
        item = Item(position, request.args, request.context, key_row)
        if key_row:
            keyed[home_shard(key_row)].append(_Draft(heads[request.options], item, request.identity))
        else:
            plain[request.options, position // MOST_JOBS].append(item)
    blocks: dict[int, list[Piece]] = defaultdict(list)
    for (options, block), items in plain.items():
        blocks[block].append(transitions.waiting(heads[options], items, now))
    pieces: dict[int, list[Piece]] = defaultdict(list)
    for in_block in blocks.values():
        pieces[target.shard_of(in_block[0].items[0].position)] += tenants.pooled(in_block)
    answers: dict[int, Answer] = {}

    async def store_in(shard: int) -> None:
        if shard in pieces:
            await target.insert(shard, pieces[shard], {})
        if shard in keyed:
            answers.update(await _store_keyed(target, shard, keyed[shard]))

    await each(sorted({*pieces, *keyed}), store_in)
    return answers


async def _key_row_in_use(engine: Engine, request: Request) -> str:
    """A key that was used before its job was renamed still counts."""
    for former in request.former_key_rows:
        if await keys.read(engine, former):
            return former
    return request.key_row


def _wish(draft: _Draft) -> Head:
    return draft.head.unspaced(draft.item) if draft.head.step else draft.head


def _merged(first: _Draft, duplicate: _Draft) -> _Draft:
    head, other = _wish(first), _wish(duplicate)
    best = replace(
        head,
        due=min(head.due, other.due),
        priority=min(head.priority, other.priority, key=PRIORITIES.index),
        expires=max(head.expires, other.expires) if head.expires and other.expires else 0,
        awaits=head.awaits if other.awaits else "",
    )
    return first if best == head or head.keyed == "key" else first._replace(head=best)


def _clash(draft: _Draft, identity: object, awaits: str, job: object) -> Conflict | None:
    if draft.head.keyed == "key" and identity != draft.identity:
        key = draft.item.context.key if draft.item.context else ""
        return Conflict(f"key={key!r} already names job {job}, with other arguments. Use a new key for a new job.")
    if draft.head.keyed == "unique" and draft.head.awaits not in ("", awaits):
        return Conflict(
            f"This call would merge into job {job}, which does not wait for job {draft.head.awaits}. "
            "Cancel that job, or enqueue without after=."
        )
    return None


async def _store_keyed(target: Target, shard: int, drafts: list[_Draft]) -> dict[int, Answer]:
    todo: dict[str, _Draft] = {}
    duplicates: list[tuple[_Draft, _Draft]] = []
    for draft in drafts:
        if (first := todo.setdefault(draft.item.key_row, draft)) is not draft:
            todo[draft.item.key_row] = _merged(first, draft)
            duplicates.append((draft, first))
    answers: dict[int, Answer] = {}
    for conflicts in count(1):
        await _Round(target, shard, answers).run(list(todo.values()), read=conflicts > 1 or not target.expects_new_keys)
        if not (todo := {key: draft for key, draft in todo.items() if draft.item.position not in answers}):
            break
        if conflicts > 2 and target.engine.monotonic() > target.gives_up_at:
            raise Unavailable("Storage keeps refusing to record a job's key. Enqueue it again.")
        await target.engine.back_off(conflicts)
    for draft, first in duplicates:
        answer = answers[first.item.position]
        if isinstance(answer, Accepted):
            answer = _clash(draft, first.identity, first.head.awaits, answer.job) or Accepted(answer.job, False)
        answers[draft.item.position] = answer
    return answers


class _Round:
    """One try at keyed drafts. Those that lose a race stay unanswered."""

    def __init__(self, target: Target, shard: int, answers: dict[int, Answer]) -> None:
        self.target = target
        self.shard = shard
        self.answers = answers
        self.new: dict[Head, list[Item]] = defaultdict(list)
        self.guards: dict[int, Write] = {}
        self.merges: dict[str, tuple[Span, dict[JobId, _Draft]]] = {}

    async def run(self, drafts: list[_Draft], read: bool) -> None:
        engine = self.target.engine
        wanted = (draft.item.key_row for draft in drafts if read)
        rows = await get_many(engine.table, layout.partition(self.shard), wanted, keys.HOLDER_COLUMNS)
        self.target.keys_found.update(rows)
        holders = (
            job
            for draft in drafts
            if (row := rows.get(draft.item.key_row))
            for job in keys.holders(row).values()
            if draft.head.keyed == "unique" or commit.is_late(job.group, row.timestamp)
        )
        spans = await lookup.locate_all(engine, holders)
        if await self._list_the_late(spans.values()):
            return
        for draft in drafts:
            self._place(draft, rows.get(draft.item.key_row), spans)
        await each(self.merges.values(), lambda merge: self._hasten(*merge))
        if self.new:
            now = engine.now()
            pieces = tenants.pooled(transitions.waiting(head, items, now) for head, items in self.new.items())
            for span in await self.target.insert(self.shard, pieces, self.guards):
                group = span.group
                for item in span.items:
                    self.answers[item.position] = Accepted(JobId(group, self.shard, item.position), True)

    async def _list_the_late(self, spans: Iterable[Span]) -> bool:
        """No call may be merged into a job that the tick has missed, as when its enqueuer stalled and then died."""
        engine = self.target.engine
        late = {s.key: s for s in spans if transitions.listed(s) and commit.is_late(s.group, engine.now())}
        await each(late.values(), lambda span: commit.change(engine, span, transitions.listed))
        return bool(late)

    def _place(self, draft: _Draft, row: Entity | None, spans: dict[JobId, Span]) -> None:
        head, item = draft.head, draft.item
        if head.keyed == "key" and row and (job := keys.holders(row).get(keys.SEATS[0])):
            self.answers[item.position] = _clash(draft, row.fields.get("identity"), "", job) or Accepted(job, False)
            return
        vacancy = keys.vacancy(row, spans)
        if job := vacancy.not_begun:
            if clash := _clash(draft, "", spans[job].head.after, job):
                self.answers[item.position] = clash
            else:
                self.merges.setdefault(spans[job].key, (spans[job], {}))[1][job] = draft
        elif vacancy.seat:
            job = JobId(self.target.group, self.shard, item.position)
            self.guards[item.position] = keys.take_seat(item.key_row, row, vacancy.seat, job, draft.identity)
            follower = replace(head, follows=vacancy.follows) if vacancy.follows else head
            self.new[follower].append(replace(item, seat=vacancy.seat))

    async def _hasten(self, span: Span, drafts: dict[JobId, _Draft]) -> None:
        engine = self.target.engine
        wishes = {job.position: _wish(draft) for job, draft in drafts.items()}
        pieces = transitions.hastened(span, wishes, engine.now())
        if not pieces or (await commit.commit(engine, span, pieces)).complete:
            self.answers.update({draft.item.position: Accepted(job, False) for job, draft in drafts.items()})


async def check_awaited(engine: Engine, options: Options) -> None:
    if options.after:
        await lookup.require(engine, JobId.parse(options.after))


async def deliver(engine: Engine, group: str, origin: float, requests: Sequence[Request]) -> None:
    """Store jobs under ids that were recorded beforehand, so that doing it twice adds nothing."""
    await store(Target(engine, group, origin, listed=True), dict(enumerate(requests)))
