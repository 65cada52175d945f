"""Every change of state, as a pure function from a span to the pieces that replace it.

The pieces hold each of the span's jobs exactly once, and the first keeps the span's row.
No pieces means no change.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from itertools import pairwise
from typing import TypeVar

from msgspec.structs import replace

from drumbeat.engine.catalog import DAY
from drumbeat.engine.core import HORIZON, LEASE
from drumbeat.engine.span import Error, Head, Item, Outcome, Piece, Span
from drumbeat.options import PRIORITIES, State

K = TypeVar("K", bound=Hashable)

MOST_PIECES = 28  # With their list entries, they fit one transaction.
SECONDS_A_MESSAGE = 1.0
LONGEST_MESSAGE = 1.5 * SECONDS_A_MESSAGE
LOSSES_TO_SUSPECT = 2
_LOSSES_TO_FAIL = LOSSES_TO_SUSPECT + 3
_MOST_ERRORS = 25


def group_by(items: Iterable[Item], key: Callable[[Item], K]) -> dict[K, list[Item]]:
    groups: dict[K, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def select(items: list[Item], positions: Collection[int]) -> tuple[list[Item], list[Item]]:
    """The items at these positions, and the others."""
    if not positions:
        return [], items
    chosen = [item for item in items if item.position in positions]
    return chosen, [] if len(chosen) == len(items) else [item for item in items if item.position not in positions]


def cut(items: list[Item], pieces: int) -> list[list[Item]]:
    pieces = min(pieces, len(items))
    return [items[n * len(items) // pieces : (n + 1) * len(items) // pieces] for n in range(pieces)]


def tapered(items: list[Item], pieces: int) -> list[list[Item]]:
    """The first is about three times the last. So workers turn over at different times, and finish together."""
    pieces = min(pieces, len(items))
    ends = [n + round((len(items) - pieces) * n / pieces * (1.5 - n / pieces / 2)) for n in range(1, pieces + 1)]
    return [items[start:end] for start, end in pairwise([0, *ends])]


def jobs_a_message(pace: float) -> int:
    return max(1, round(SECONDS_A_MESSAGE / max(pace, 1e-6)))


def jobs_to_claim(items: list[Item], pace: float) -> int:
    return len(items) if len(items) * pace <= LONGEST_MESSAGE else jobs_a_message(pace)


def unchanged(span: Span, items: list[Item]) -> list[Piece]:
    return [Piece(span.head, items)] if items else []


def listed(span: Span) -> list[Piece]:
    head = span.head
    return [] if head.listed or head.has_ended else [Piece(replace(head, listed=True), span.items)]


def _at_rest(head: Head, **changes: object) -> Head:
    """With nothing left of how it last waited or ran."""
    rest = replace(
        head,
        gate="",
        waits_for="",
        open_until=0,
        sent=0,
        wake=0,
        owner="",
        lease=0,
        started=0,
        once=False,
        slots=(),
        outcomes=(),
        cancelling=frozenset(),
        progress=(),
    )
    return replace(rest, **changes) if changes else rest


def waiting(head: Head, items: list[Item], now: float) -> Piece:
    """Queued if it is due. Otherwise scheduled: with a message if that is soon, else left to the tick."""
    due = head.due_of(items[0])
    state = "queued" if due <= now and not (head.step or head.awaits) else "scheduled"
    # What a job awaits is settled at once, since that job's history may be gone by the time this is due.
    attention = now if head.awaits else min(due, head.expires_of(items[0]) or due)
    if attention > now + HORIZON:
        return Piece(_at_rest(head, state=state, wake=attention - HORIZON + 0.001), items)
    return Piece(_at_rest(head, state=state, sent=max(attention, now)), items, send=True)


def spread(head: Head, items: list[Item], now: float, most: int = MOST_PIECES, thinly: bool = False) -> list[Piece]:
    """Queued as messages of about a second's work each, so that slow jobs reach every worker."""
    pieces = len(items) if thinly else math.ceil(len(items) / jobs_a_message(head.pace))
    return [waiting(head, part, now) for part in tapered(items, min(pieces, most, MOST_PIECES))]


def parked(head: Head, items: list[Item], gate: str, reason: str) -> Piece:
    state = "scheduled" if head.awaits else "queued"
    return Piece(_at_rest(head, state=state, gate=gate, waits_for=reason, wake=head.expires_of(items[0])), items)


def ended(head: Head, items: list[Item], state: State, now: float, error: Error | None = None) -> Piece:
    if error:
        items = [_with_error(item, error, ended=now) for item in items]
    return Piece(_at_rest(head, state=state, ended=now, released_from="", permits_until=0), items)


def verdict(kind: str, text: str, head: Head, now: float) -> Error:
    """An error that the engine gives a job, as opposed to one that the job raised."""
    return Error(kind, text, "", head.attempts + 1, head.started or now, now)


def _with_error(item: Item, error: Error | None, **changes: object) -> Item:
    errors = (*item.errors, error) if error else item.errors
    if len(errors) > _MOST_ERRORS:
        errors = (errors[0], *errors[1 - _MOST_ERRORS :])
    return replace(item, errors=errors, **changes)


def woken(span: Span, now: float) -> list[Piece]:
    """A waiting span's time has come, or its message was lost: expire it, or get it a message."""
    head = span.head
    if expired := [item for item in span.items if head.expires and head.expires_of(item) <= now]:
        why = "The job was still waiting when it expired: at its expires=, or else 24 hours after its first snooze."
        rest = span.items[len(expired) :]
        return [
            *([waiting(head, rest, now)] if rest else []),
            ended(head, expired, "failed", now, verdict("Expired", why, head, now)),
        ]
    if head.gate:
        return []
    if not head.step or head.awaits:
        return [waiting(head, span.items, now)]
    # A spaced span sheds the jobs that are due soon, as one piece for each second.
    soon = group_by(span.items, lambda item: math.ceil(min(max(head.due_of(item) - now, 0), HORIZON + 1)))
    later = soon.pop(math.ceil(HORIZON + 1), None)
    pieces = [waiting(head.unspaced(part[-1]), part, now) for part in soon.values()]
    return [waiting(head, later, now), *pieces] if later else pieces


def claimed(head: Head, items: list[Item], owner: str, now: float, once: bool, slots: tuple[str, ...]) -> Piece:
    lease = now + LEASE
    running = _at_rest(head, state="running", owner=owner, lease=lease, wake=lease, started=now, released_from="")
    return Piece(replace(running, once=once, slots=slots), items)


def unreadable(head: Head, items: list[Item], reason: str, now: float) -> Piece:
    """Wait for a worker that can read these jobs, asking less often as the day goes on."""
    since = head.unreadable_since or now
    if now >= since + DAY:
        return ended(head, items, "failed", now, verdict("Incompatible", reason, head, now))
    due = min(now + math.ceil(min(600, max(5, (now - since) / 4))), since + DAY)
    piece = waiting(replace(head, due=due, unreadable_since=since, permits_until=0), items, now)
    return piece._replace(head=replace(piece.head, waits_for=f"a worker that can read it: {reason}"[:500]))


def lost(head: Head, items: list[Item], now: float) -> list[Piece]:
    """The worker died. The jobs are split, so that one that kills workers ends up alone."""
    losses = head.losses + 1
    if head.once or losses >= _LOSSES_TO_FAIL:
        why = "it may be started only once" if head.once else f"that has now happened {losses} times running"
        error = verdict("WorkerLost", f"The job's worker was lost, and {why}.", head, now)
        return [ended(replace(head, attempts=head.attempts + 1), items, "failed", now, error)]
    error = verdict("WorkerLost", "The job's worker was lost. No attempt was spent.", head, now)
    head = replace(head, losses=losses, begun=True, permits_until=0)
    return [waiting(head, part, now) for part in cut([_with_error(i, error) for i in items], MOST_PIECES)]


def _after_runs(head: Head, items: list[Item], outcomes: Mapping[int, Outcome], now: float) -> list[Piece]:
    def fate(item: Item) -> Hashable:
        outcome = outcomes[item.position]
        if outcome.kind in ("succeeded", "failed"):
            return outcome.kind
        if item.position in head.cancelling:
            return "cancelled"
        return (outcome.kind, math.ceil(outcome.delay)) if outcome.delay else outcome.kind

    def recorded(item: Item) -> Item:
        run = outcomes[item.position]
        errors = _with_error(item, run.error).errors if run.error else item.errors
        return Item(
            item.position, item.args, item.context, item.key_row, item.seat,
            run.result, run.started, run.ended, errors, run.progress,
        )  # fmt: skip

    ran = replace(head, begun=True, losses=0, unreadable_since=0, permits_until=0)
    spent = replace(ran, attempts=head.attempts + 1)
    pieces = []
    all_succeeded = {outcome.kind for outcome in outcomes.values()} == {"succeeded"}
    fates: Mapping[Hashable, list[Item]] = {"succeeded": items} if all_succeeded and items else group_by(items, fate)
    for kind, part in fates.items():
        last = outcomes[part[-1].position]
        if kind in ("succeeded", "failed", "cancelled"):
            pieces.append(ended(spent, [recorded(item) for item in part], kind, now))
        elif kind == "lost":
            pieces += lost(head, part, now)
        elif kind == "unreadable":
            pieces.append(unreadable(head, part, last.error.text if last.error else "", now))
        elif last.kind == "retry":
            jitter = zlib.crc32(f"{head.owner}{last.position}".encode()) / 2**32
            due = last.ended + last.delay - math.floor(last.delay * jitter / 4)
            pieces.append(waiting(replace(spent, due=due), [recorded(item) for item in part], now))
        else:
            due = max(outcomes[item.position].ended + outcomes[item.position].delay for item in part)
            snoozed = replace(ran, due=due, expires=head.expires or last.ended + DAY)
            pieces.append(waiting(snoozed, [recorded(item) for item in part], now))
    return pieces


def settled(span: Span, outcomes: Mapping[int, Outcome], unstarted: Collection[int], now: float) -> list[Piece]:
    """Split off the jobs that have run, and hand back `unstarted`. The others go on running."""
    head = span.head
    ran, rest = select(span.items, outcomes)
    returned, running = select(rest, unstarted)
    cancelled, returned = select(returned, head.cancelling)
    pieces = [Piece(replace(head, outcomes=()), running)] if running else []
    pieces += _after_runs(head, ran, outcomes, now)
    if cancelled:
        pieces.append(ended(head, cancelled, "cancelled", now))
    # Under max_running more pieces would only be parked one by one.
    return pieces + spread(head, returned, now, 1 if head.slots else MOST_PIECES)


def reclaimed(span: Span, now: float) -> list[Piece]:
    """The tick's look at a running span: its lease has been renewed, or it is lost."""
    head = span.head
    if now < head.lease:
        return [Piece(replace(head, wake=head.lease), span.items)]
    outcomes = {item.position: Outcome(item.position, "lost", head.started, now) for item in span.items}
    return settled(span, outcomes | {outcome.position: outcome for outcome in head.outcomes}, (), now)


def released(span: Span, gate: str, count: int, now: float) -> list[Piece]:
    """Let the first `count` jobs out of a gate. They are checked again when they are claimed."""
    if span.head.gate != gate:
        return []
    let_out = waiting(replace(span.head, released_from=gate), span.items[:count], now)
    return [*unchanged(span, span.items[count:]), let_out]


def cancellable(span: Span, positions: Collection[int]) -> set[int]:
    head = span.head
    if head.has_ended:
        return set()
    over = head.cancelling | {run.position for run in head.outcomes if run.kind in ("succeeded", "failed")}
    return {item.position for item in span.items if item.position in positions} - over


def cancelled(span: Span, positions: Collection[int], now: float, reason: str = "") -> list[Piece]:
    """Waiting jobs end here. Running ones are marked, for their worker to stop."""
    head = span.head
    if not (positions := cancellable(span, positions)):
        return []
    if head.state == "running":
        return [Piece(replace(head, cancelling=head.cancelling | positions), span.items)]
    chosen, rest = select(span.items, positions)
    error = verdict("JobCancelled", reason, head, now) if reason else None
    return [*unchanged(span, rest), ended(head, chosen, "cancelled", now, error)]


def revived(head: Head, items: list[Item], now: float, follows: str = "") -> Piece:
    """A manual retry: the id and the errors stay, and all attempts are restored."""
    head = replace(head, due=now, step=0, expires=0, attempts=0, losses=0, begun=False, unreadable_since=0, ended=0)
    fresh = [replace(item, started=0, ended=0, progress=None) for item in items]
    return waiting(replace(head, follows=follows, awaited=frozenset()), fresh, now)


def hastened(span: Span, wishes: Mapping[int, Head], now: float) -> list[Piece]:
    """Duplicates give a waiting job the earlier due time, the higher priority, the later expiry and no after=."""
    head = span.head

    def improved(item: Item) -> tuple[float, str, float, str] | None:
        if not (wish := wishes.get(item.position)):
            return None
        was = head.due_of(item), head.priority, head.expires_of(item), head.awaits
        due = wish.due if was[0] > max(wish.due, now) and not head.unreadable_since else was[0]
        priority = min(wish.priority, head.priority, key=PRIORITIES.index)
        expires = max(wish.expires, was[2]) if wish.expires and head.expires else 0
        terms = due, priority, expires, head.awaits if wish.awaits else ""
        return None if terms == was else terms

    groups = group_by(span.items, improved) if head.is_waiting else {}
    rest = groups.pop(None, [])
    moved = [
        waiting(replace(head, step=0, due=terms[0], priority=terms[1], expires=terms[2], awaits=terms[3]), part, now)
        for terms, part in groups.items()
        if terms
    ]
    return [*unchanged(span, rest), *moved] if moved else []
