"""Running a claimed span's jobs, on threads or the loop of users' code.

This is the hot path, so it shares state with its supervisor without a lock: strands alone take jobs from
the front of `todo` and append outcomes, while the supervisor takes jobs from the back.
"""

import asyncio
import math
import traceback
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from drumbeat.context import CURRENT
from drumbeat.engine import limits
from drumbeat.engine.admission import Claim
from drumbeat.engine.catalog import class_name
from drumbeat.engine.core import LEASE, Engine
from drumbeat.engine.run import Run
from drumbeat.engine.span import Error, Outcome
from drumbeat.engine.texts import clipped, describe
from drumbeat.errors import ConfigurationError, InvalidArgument, Permanent, Snooze
from drumbeat.telemetry import events, relay
from drumbeat.times import seconds

LONGEST_UNRECORDED = 0.25
# Short of the stored lease, to allow for clocks that differ.
_TRUSTED_LEASE = LEASE - 5

_LONGEST_TURN = 2.0  # No job starts later after the claim, so a pause takes hold in time.
_TEXT_BYTES = 4000
_TRACEBACK_BYTES = 7000


@dataclass(slots=True, eq=False)
class Strand:
    """A thread, or a task, that takes a span's jobs in turn. In a borrowed place it heeds `recalls`."""

    began: float
    last_ended: float
    observer: events.Observer | None
    recalls: deque[None] | None
    current: Run | None = None
    stopped_at: float = math.inf  # When its job was told to stop.
    running: asyncio.Future[None] = field(init=False)

    def takes_recall(self) -> bool:
        with suppress(IndexError):
            if recalls := self.recalls:
                recalls.pop()
                return True
        return False


class Execution:
    def __init__(self, engine: Engine, claim: Claim) -> None:
        self.engine = engine
        self.claim = claim
        self.definition = claim.definition
        self.head = claim.span.head
        self.todo = deque(claim.span.items)
        self.outcomes: list[Outcome] = []
        self.ended_at: list[float] = []  # Of each outcome, on the monotonic clock.
        self.recorded = 0
        self.renewed_at = claim.asked_at
        self.halted = False
        self.crashed = False
        self.close_windows_until: list[float] = []
        self._clock = -math.inf, 0.0
        self._turn_ends = engine.monotonic() + _LONGEST_TURN
        self._new_context = relay.blank_context().copy
        self._start_by = min(self.head.permits_until or math.inf, self.head.expires or math.inf)

    @property
    def lease_has_lapsed(self) -> bool:
        return self.engine.monotonic() > self.renewed_at + _TRUSTED_LEASE

    def start(self, recalls: deque[None] | None = None) -> Strand:
        """Run jobs until none is left, or none may start."""
        executor, now = self.engine.executor, self.engine.monotonic()
        strand = Strand(now, now, events.observer(), recalls)
        if self.definition.is_async:
            strand.running = executor.run_async(self._run_async(strand))
        else:
            strand.running = executor.run(partial(self._run, strand))
        return strand

    def _run(self, strand: Strand) -> None:
        while run := self._next(strand):
            # Each job has a context of its own, so that nothing it sets reaches the next.
            self._new_context().run(self._call, run)

    async def _run_async(self, strand: Strand) -> None:
        loop = asyncio.get_running_loop()
        while run := self._next(strand):
            task = loop.create_task(self._await(run), context=self._new_context())
            run.interrupt = partial(loop.call_soon_threadsafe, task.cancel)
            with suppress(asyncio.CancelledError):
                await task
            if strand.current is run:  # Cancelled before its first step.
                self._ended(run, self.outcome_of_stop(run))

    def _call(self, run: Run) -> None:
        if call := self._begin(run):
            try:
                value = self.definition.function(*call[0], **call[1])
            except BaseException as error:
                self._raised(run, error)
            else:
                self._returned(run, value)

    async def _await(self, run: Run) -> None:
        if call := self._begin(run):
            try:
                value = await self.definition.function(*call[0], **call[1])
            except BaseException as error:
                self._raised(run, error)
            else:
                self._returned(run, value)

    def _next(self, strand: Strand) -> Run | None:
        engine = self.engine
        began = engine.monotonic()
        started = self._time_at(began)
        late = began > self.renewed_at + LEASE / 2 or (began > self._turn_ends and self.outcomes)
        if late or engine.stopping or started >= self._start_by:
            self.halted = True
        unrecorded = self.recorded < len(self.ended_at)
        if self.halted or (unrecorded and began - self.ended_at[self.recorded] > LONGEST_UNRECORDED):
            return None
        if strand.recalls and strand.takes_recall():
            return None
        try:
            strand.current = run = Run(self, strand, self.todo.popleft(), began, started)
        except IndexError:
            return None
        return run

    def _time_at(self, moment: float) -> float:
        """The account's time, read once a millisecond: that is cheaper, and equal times compress."""
        if moment - self._clock[0] > 0.001:
            self._clock = moment, self.engine.now()
        return self._clock[1]

    def _begin(self, run: Run) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        CURRENT.set(run)
        if observer := run.strand.observer:
            observer.began(run)
        try:
            return self.definition.signature.decode(run.item.args)
        except BaseException as error:
            self._ended(run, self._outcome(run, "unreadable", self._error(run, error)))
            return None

    def _returned(self, run: Run, value: object) -> None:
        if run.stopped:
            self._ended(run, self.outcome_of_stop(run))
            return
        try:
            result = self.definition.signature.encode_result(value)
        except BaseException as error:
            self._ended(run, self._failed(run, error, retry=False), error)
        else:
            position, now = run.item.position, self._time_at(self.engine.monotonic())
            self._ended(run, Outcome(position, "succeeded", run.started, now, result, None, 0, run.reported))

    def _raised(self, run: Run, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:  # As a TaskGroup raises it.
            error = error.exceptions[0]
        if run.stopped:
            self._ended(run, self.outcome_of_stop(run))
        elif isinstance(error, Snooze):
            self._snoozed(run, error)
        else:
            self._ended(run, self._failed(run, error, retry=not isinstance(error, Permanent)), error)

    def _snoozed(self, run: Run, snooze: Snooze) -> None:
        try:
            delay = seconds(snooze.delay, "Snooze's delay")
            if snooze.window and not limits.closable(self.claim.limits):
                raise InvalidArgument("Snooze(window=True) has no window to close. Give the job a window=.")
        except (ConfigurationError, InvalidArgument) as error:
            self._ended(run, self._failed(run, error, retry=False), error)
            return
        if snooze.window:
            self.halted = True
            self.close_windows_until.append(self.engine.now() + delay)
        self._ended(run, self._outcome(run, "snooze", delay=delay))

    def outcome_of_stop(self, run: Run) -> Outcome:
        if run.stopped == "timeout":
            error = TimeoutError(f"The job ran past its timeout of {self.definition.timeout:g} s.")
            return self._failed(run, error, retry=True, always=True)
        return self._outcome(run, "cancelled" if run.stopped == "cancelled" else "lost")

    def _failed(self, run: Run, error: BaseException, *, retry: bool, always: bool = False) -> Outcome:
        rule = self.head.retry or self.definition.retry
        # SystemExit and the like are a job's failure too, and no reason to treat it differently.
        kinds = type(error).__mro__ if isinstance(error, Exception) else (*type(error).__mro__, Exception)
        retry = retry and run.attempt < rule.attempts and (always or any(class_name(k) in rule.on for k in kinds))
        record = self._error(run, error)
        if not retry:
            return self._outcome(run, "failed", record)
        events.retrying(run, record)
        return self._outcome(
            run, "retry", record, min(rule.max_backoff, rule.backoff * 2 ** min(self.head.attempts, 60))
        )

    def _error(self, run: Run, error: BaseException) -> Error:
        frames = error.__traceback__ and error.__traceback__.tb_next  # The first is Drumbeat's own.
        trace = "".join(traceback.format_exception(type(error), error, frames))
        return Error(
            clipped(type(error).__name__, 200),
            clipped(describe(error), _TEXT_BYTES),
            clipped(trace, _TRACEBACK_BYTES),
            run.attempt,
            run.started,
            self.engine.now(),
        )

    def _outcome(self, run: Run, kind: Any, error: Error | None = None, delay: float = 0) -> Outcome:
        return Outcome(run.item.position, kind, run.started, self.engine.now(), None, error, delay, run.reported)

    def _ended(self, run: Run, outcome: Outcome, error: BaseException | None = None) -> None:
        strand = run.strand
        if strand.observer:
            strand.observer.ended(run, outcome)
        if (after_run := self.engine.tuning.after_run) and after_run(self.claim.span.job_id(outcome.position), error):
            self.crashed = self.halted = True
        else:
            self.outcomes.append(outcome)
            strand.last_ended = self.engine.monotonic()
            self.ended_at.append(strand.last_ended)
        strand.current = None
