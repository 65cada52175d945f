"""From a woken span to a claimed one, or to wherever it must wait instead."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from drumbeat.engine import aftermath, commit, gates, layout, limits, lookup, messages, pauses, transitions
from drumbeat.engine.catalog import Definition
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import JobId
from drumbeat.engine.limits import Limit
from drumbeat.engine.span import Head, Item, Piece, Span
from drumbeat.errors import Unavailable


class Claim(NamedTuple):
    span: Span
    definition: Definition
    limits: tuple[Limit, ...]
    asked_at: float  # On the monotonic clock, before anything was taken: the lease counts from here.


@dataclass
class _Admission:
    engine: Engine
    owner: str
    limits: tuple[Limit, ...] | None = None
    slots: tuple[str, ...] = ()

    async def decide(self, span: Span) -> list[Piece]:
        engine, head, now = self.engine, span.head, self.engine.now()
        if head.expires and head.expires_of(span.items[0]) <= now:
            return transitions.woken(span, now)
        if head.awaits or head.follows:
            if isinstance(cleared := await self._past_other_jobs(span), Piece):
                return [cleared]
            head = cleared
        if head.step or (head.state == "scheduled" and head.due > now):
            if head is not span.head or head.step:
                return transitions.woken(Span(span.shard, span.key, head, span.items), now)
            if head.sent:  # Its message came early, by this clock.
                await messages.wake_worker(engine, span, head.due - now)
            return []
        if held := await pauses.holding(engine, head, span.items):
            return [
                transitions.parked(head, items, pauses.gate(pause), f"{pause[0]} {pause[1]!r} to resume")
                if pause
                else transitions.waiting(head, items, now)
                for pause, items in held.items()
            ]
        if head.format > layout.FORMAT:
            return [transitions.unreadable(head, span.items, f"It is stored in the later format {head.format}.", now)]
        if (definition := engine.catalog.jobs.get(head.name)) is None:
            return [transitions.unreadable(head, span.items, f"No job is named {head.name!r}.", now)]
        return await self._within_limits(span, head, definition)

    async def _past_other_jobs(self, span: Span) -> Head | Piece:
        head = span.head
        if head.awaits:
            awaited = await _watch(self.engine, JobId.parse(head.awaits))
            if awaited and not awaited.has_ended:
                reason = f"job {head.awaits} to succeed"
                return transitions.parked(head, span.items, commit.after_gate(head.awaits), reason)
            if not awaited or awaited.state != "succeeded":
                now, fate = self.engine.now(), f"ended as {awaited.state}" if awaited else "is gone"
                error = transitions.verdict(
                    "JobCancelled", f"It waited for job {head.awaits}, which {fate}.", head, now
                )
                return transitions.ended(head, span.items, "cancelled", now, error)
            head = replace(head, awaits="")
        if head.follows:
            earlier = await _watch(self.engine, JobId.parse(head.follows))
            if earlier and not earlier.has_ended:
                reason = f"job {head.follows}, which has the same arguments, to end"
                return transitions.parked(head, span.items, commit.after_gate(head.follows), reason)
        return replace(head, follows="")

    async def _within_limits(self, span: Span, head: Head, definition: Definition) -> list[Piece]:
        engine, items = self.engine, span.items
        groups = await _by_limits(engine, head, items, definition)
        if isinstance(reason := next(iter(groups)), str) and len(groups) == 1:
            return [transitions.unreadable(head, items, reason, engine.now())]
        if len(groups) > 1:
            # Jobs under different limits must not wait together.
            parts: list[list[Item]] = [[] for _ in range(min(len(groups), transitions.MOST_PIECES))]
            for number, group in enumerate(groups.values()):
                parts[number % len(parts)] += group
            return [transitions.waiting(head, sorted(p, key=lambda i: i.position), engine.now()) for p in parts]
        assert isinstance(reason, tuple)
        self.limits = reason
        head = replace(head, pace=head.pace or engine.paces.get(definition.name, 0))
        slots = tuple(limit.gate for limit in self.limits if not limit.per)
        once = (head.retry or definition.retry).attempts == 1
        alone = once or head.losses >= transitions.LOSSES_TO_SUSPECT or (slots and not head.pace)
        size = min(1 if alone else transitions.jobs_to_claim(items, head.pace), engine.tuning.most_claimed)
        grant = limits.Grant(len(items))
        if self.limits:
            holder = limits.Holder(span.shard, span.key, engine.now())
            wanted = size if slots else len(items)
            grant = await limits.acquire(engine, self.limits, wanted, head.permits_until, self.owner, holder)
            self.slots = slots if grant.jobs else self.slots
        now, unpaid = engine.now(), replace(head, permits_until=0, released_from="")
        paid = replace(unpaid, permits_until=grant.until)
        allowed, rest = items[: grant.jobs], items[grant.jobs :]
        pieces = [transitions.claimed(paid, allowed[:size], self.owner, now, once, slots)] if allowed else []
        # One at a time, jobs are slow whatever they do, so they go to many workers.
        pieces += transitions.spread(paid, allowed[size:], now, thinly=size == 1)
        if rest and (stop := grant.short_of or (None if grant.spare_slots else self.limits[-1])):
            return [*pieces, transitions.parked(unpaid, rest, stop.gate, stop.label)]
        return pieces + transitions.spread(unpaid, rest, now, most=grant.spare_slots, thinly=True)

    async def follow_up(self, written: list[Span], released_from: str, claimed: bool) -> None:
        """See to the gates that these spans were parked at, or were let out of."""
        engine = self.engine
        for gate, queue in {span.head.gate: span.head.queue for span in written if span.head.gate}.items():
            await gates.after_parking(engine, gate, queue)
        await aftermath.follow(engine, written)
        left_a_limit = gates.is_limit(released_from)
        if left_a_limit and self.limits is not None and all(limit.gate != released_from for limit in self.limits):
            await gates.open_fully(engine, released_from)  # A deploy has dropped that limit.
        if not claimed:
            await gates.free_slots(engine, self.slots, self.owner)
            stayed_out = all(span.head.gate != released_from and not span.head.sent for span in written)
            if written and left_a_limit and stayed_out:
                await gates.try_opening(engine, released_from, slots=1)  # Its turn goes to the next in line.


async def _watch(engine: Engine, job: JobId) -> Head | None:
    """Mark a job as awaited, so that whoever ends it opens its gate."""
    while span := await lookup.locate(engine, job):
        head = span.head
        if head.has_ended or job.position in head.awaited:
            return head
        marked = Piece(replace(head, awaited=head.awaited | {job.position}), span.items)
        if (await commit.commit(engine, span, [marked])).complete:
            return head
    return None


async def _by_limits(
    engine: Engine, head: Head, items: list[Item], definition: Definition
) -> dict[tuple[Limit, ...] | str, list[Item]]:
    """The jobs by the limits that they are under, or by why that cannot be told."""
    rules = limits.rules_of(engine.catalog, definition)
    by_argument = any(rule.by in definition.parameters for _, rule in rules)
    may_differ = by_argument or (head.mixed and any(rule.by == "tenant" for _, rule in rules))
    known: dict[str, tuple[Limit, ...]] = {}

    def limits_of(item: Item) -> tuple[Limit, ...] | str:
        try:
            arguments = definition.signature.arguments(item.args) if by_argument else {}
            tenant = head.tenant_of(item)
            values = repr([limits.by_value(rule, tenant, arguments)[1] for _, rule in rules])
            if values not in known:
                known[values] = tuple(limits.limit_for(name, rule, tenant, arguments) for name, rule in rules)
            return known[values]
        except BaseException as error:
            return f"Its limits cannot be worked out: {type(error).__name__}: {error}"[:500]

    def grouped() -> dict[tuple[Limit, ...] | str, list[Item]]:
        return transitions.group_by(items, limits_of) if may_differ else {limits_of(items[0]): items}

    calls_users_code = by_argument or any(callable(rule.limit) for _, rule in rules)
    return await engine.executor.run(grouped) if calls_users_code else grouped()


async def admit(engine: Engine, span: Span | None) -> Claim | None:
    asked_at = engine.monotonic()
    admission = _Admission(engine, engine.ids.token())
    released_from = span.head.released_from if span else ""
    written: list[Span] = []
    for conflicts in count(1):
        if span is None or not span.head.is_waiting or span.head.gate or not (pieces := await admission.decide(span)):
            break
        result = await commit.commit(engine, span, pieces)
        written += result.written
        if result.complete:
            span = result.written[-1]
            break
        span = result.fresh
        await engine.back_off(conflicts)
    claim = None
    if span and span.head.owner == admission.owner:
        claim = Claim(span, engine.catalog.jobs[span.head.name], admission.limits or (), asked_at)
    try:
        await admission.follow_up(written, released_from, claimed=claim is not None)
    except Unavailable:
        if claim is None:  # Otherwise the claimed jobs come first, and the tick sees to the gates.
            raise
    return claim
