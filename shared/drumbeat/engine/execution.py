"""Running a claimed span's jobs in turn, on a thread or loop of users' code.

This is the hot path, so it shares state with its supervisor without a lock: it alone takes jobs from
the front of `todo` and appends outcomes, while the supervisor takes jobs from the back.
"""

import asyncio
import math
import traceback
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Literal

from drumbeat.context import CURRENT, JobContext
from drumbeat.engine import limits
from drumbeat.engine.admission import Claim
from drumbeat.engine.catalog import class_name
from drumbeat.engine.core import LEASE, Engine
from drumbeat.engine.span import Context, Error, Item, Outcome, Progress
from drumbeat.errors import ConfigurationError, InvalidArgument, Permanent, Snooze
from drumbeat.telemetry import events, relay
from drumbeat.times import moment, seconds

LONGEST_UNRECORDED = 0.25
# Short of the stored lease, to allow for clocks that differ.
_TRUSTED_LEASE = LEASE - 5

_LONGEST_TURN = 2.0  # No job starts later after the claim, so a pause takes hold in time.
_TEXT_BYTES = 4000
_TRACEBACK_BYTES = 7000
_NO_CONTEXT = Context()

Stop = Literal["cancelled", "timeout", "lost"]


def clipped(text: str, most: int) -> str:
    """Storable, with the middle cut out if it is too long."""
    data = (text if len(text) <= 2 * most else text[:most] + text[-most:]).encode(errors="backslashreplace")
    if len(data) > most:
        data = data[: most // 2] + b" [...] " + data[-most // 2 :]
    return data.decode(errors="ignore")


def describe(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(Its text could not be made.)"


class Run(JobContext):
    """One run of one job."""

    __slots__ = ("_writes", "began", "execution", "interrupt", "item", "reported", "started", "stopped")

    def __init__(self, execution: "Execution", item: Item, began: float, started: float) -> None:
        self.execution = execution
        self.item = item
        self.began = began
        self.started = started
        self.stopped: Stop | None = None
        self.reported: Progress | None = None
        self.interrupt: Callable[[], object] | None = None
        self._writes: Counter[tuple[str, str]] | None = None

    @property
    def id(self) -> str:
        return str(self.execution.claim.span.job_id(self.item.position))

    @property
    def name(self) -> str:
        return self.execution.definition.name

    @property
    def attempt(self) -> int:
        return self.execution.head.attempts + 1

    @property
    def tenant(self) -> str | None:
        return self.execution.head.tenant

    @property
    def user(self) -> str | None:
        return (self.item.context or _NO_CONTEXT).user

    @property
    def correlation_id(self) -> str | None:
        return (self.item.context or _NO_CONTEXT).correlation_id

    @property
    def scheduled_for(self) -> datetime | None:
        return moment(time) if (time := self.execution.head.scheduled_for) else None

    @property
    def stop_requested(self) -> bool:
        # Read from the clock, so that it is true the moment that a frozen process wakes.
        if self.stopped is None and self.execution.lease_has_lapsed:
            self.stopped = "lost"
        return self.is_stopped

    @property
    def is_stopped(self) -> bool:
        """A lapsed lease does not count until the job has seen it: the lease may yet be renewed."""
        if self.stopped is None and self.execution.engine.monotonic() > self.began + self.execution.definition.timeout:
            self.stopped = "timeout"
        return self.stopped is not None

    def progress(self, percent: float, message: str | None = None) -> None:
        text = None if message is None else clipped(str(message), 1000)
        self.reported = Progress(self.item.position, min(100.0, max(0.0, float(percent))), text)

    @property
    def writes(self) -> Counter[tuple[str, str]]:
        if self._writes is None:
            self._writes = Counter()
        return self._writes

    def stop(self, reason: Stop) -> None:
        self.stopped = self.stopped or reason
        if interrupt := self.interrupt:
            self.interrupt = None
            interrupt()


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
        self.current: Run | None = None
        self.renewed_at = claim.asked_at
        self.halted = False
        self.crashed = False
        self.close_windows_until = 0.0
        self._clock = -math.inf, 0.0
        self._turn_ends = engine.monotonic() + _LONGEST_TURN
        self._observer = events.observer()
        self._new_context = relay.blank_context().copy
        self._start_by = min(self.head.permits_until or math.inf, self.head.expires or math.inf)

    @property
    def lease_has_lapsed(self) -> bool:
        return self.engine.monotonic() > self.renewed_at + _TRUSTED_LEASE

    def resume(self) -> asyncio.Future[None]:
        """Run jobs until none is left, or none may start."""
        executor = self.engine.executor
        return executor.run_async(self._run_async()) if self.definition.is_async else executor.run(self._run)

    def _run(self) -> None:
        while run := self._next():
            # Each job has a context of its own, so that nothing it sets reaches the next.
            self._new_context().run(self._call, run)

    async def _run_async(self) -> None:
        loop = asyncio.get_running_loop()
        while run := self._next():
            task = loop.create_task(self._await(run), context=self._new_context())
            run.interrupt = partial(loop.call_soon_threadsafe, task.cancel)
            with suppress(asyncio.CancelledError):
                await task
            if self.current is run:  # Cancelled before its first step.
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

    def _next(self) -> Run | None:
        engine = self.engine
        began = engine.monotonic()
        started = self._time_at(began)
        late = began > self.renewed_at + LEASE / 2 or (began > self._turn_ends and self.outcomes)
        if late or engine.stopping or started >= self._start_by:
            self.halted = True
        unrecorded = self.recorded < len(self.ended_at)
        if self.halted or (unrecorded and began - self.ended_at[self.recorded] > LONGEST_UNRECORDED):
            return None
        try:
            self.current = run = Run(self, self.todo.popleft(), began, started)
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
        if self._observer:
            self._observer.began(run)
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
            self.close_windows_until = self.engine.now() + delay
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
        if self._observer:
            self._observer.ended(run, outcome)
        if (after_run := self.engine.tuning.after_run) and after_run(self.claim.span.job_id(outcome.position), error):
            self.crashed = self.halted = True
        else:
            self.outcomes.append(outcome)
            self.ended_at.append(self.engine.monotonic())
        self.current = None
