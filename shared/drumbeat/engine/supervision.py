"""Watching a claimed span from the engine loop: checkpoints, hand-back, the lease, timeouts, cancels."""

import asyncio
import math
from contextlib import suppress

from msgspec.structs import replace

from drumbeat.engine import aftermath, commit, limits, lookup, transitions
from drumbeat.engine.admission import Claim
from drumbeat.engine.capacity import Capacity
from drumbeat.engine.core import LEASE, Engine, log
from drumbeat.engine.crew import Crew
from drumbeat.engine.execution import Execution
from drumbeat.engine.load import JobLoad
from drumbeat.engine.run import Run
from drumbeat.engine.span import Outcome, Piece, Progress, Span
from drumbeat.engine.transitions import LONGEST_MESSAGE, SECONDS_A_MESSAGE
from drumbeat.errors import Unavailable

_LOOK_EVERY = 0.05
_CHECKPOINT_AFTER = 0.15
_SLOW_JOB = 0.3
_SHARE_TO_BORROW = 0.6  # Of the processor's headroom, whose first readings are rough.
_PROGRESS_EVERY = 0.5
_REREAD_EVERY = 2.0
_RENEW_EVERY = LEASE / 4
_GRACE = 1.0
_SHUT_OUT = 3.0
_LONGEST_FINISH = 3 * LEASE
# Outcomes wait in the span's head, which is one cheap write, until they are this large or this old.
_INLINE_BYTES = 18_000
_INLINE_SECONDS = 1.5


def _size(outcome: Outcome) -> int:
    error, progress = outcome.error, outcome.progress
    text = (error.text + error.traceback if error else "") + ((progress and progress.message) or "")
    return 60 + len(outcome.result or b"") + (len(text.encode()) + 250 if error or progress else 0)


class Supervisor:
    def __init__(self, engine: Engine, claim: Claim, capacity: Capacity) -> None:
        self.engine = engine
        self.execution = Execution(engine, claim)
        self.span = claim.span
        self.owner = claim.span.head.owner
        self.owned = True
        self.unsettled: dict[int, Outcome] = {}
        self.unsettled_since = 0.0
        self.collected = 0
        self.returned: set[int] = set()
        self.pace = claim.span.head.pace
        self.began = self.read_at = self.written_at = engine.monotonic()
        self.wakeup = asyncio.Event()
        self.crew = Crew(self.execution, capacity, self.wakeup.set)
        self.widest = 1  # The strands that the processor has room for.
        self.load = JobLoad(engine.monotonic, engine.tuning.processor_seconds)

    async def run(self) -> bool:
        """False if a test harness lost this worker."""
        self.engine.nudges[self.owner] = self._nudge
        try:
            async with aftermath.running(self.engine, self.span.group):
                await self._watch()
                self.crew.leave()
                if not self.execution.crashed:
                    await self._finish()
            return not self.execution.crashed
        finally:
            del self.engine.nudges[self.owner]
            self._lose()
            self.crew.leave()

    def _nudge(self) -> None:
        self.read_at = -math.inf
        self.wakeup.set()

    async def _watch(self) -> None:
        execution, crew = self.execution, self.crew
        if not await crew.take_place():  # Long jobs hold every place, and another worker may have one.
            return
        self._heed_cancels()
        crew.start()
        while True:
            await self._rest()
            crew.raise_fault()
            if (self._enforce_stops() | self._leave_if_shut_out()) and execution.definition.is_async:
                await self.engine.executor.recover()
            if not crew.strands and (execution.halted or not execution.todo):
                return
            self._share_out()
            try:
                await self._keep_in_touch()
            except Unavailable as error:
                log.warning("A running job cannot reach storage, and will go on trying: %s", error)
                await asyncio.sleep(_LOOK_EVERY)
            if not crew.strands and execution.todo and not execution.halted:
                crew.start()

    async def _rest(self) -> None:
        execution = self.execution
        if execution.todo and self.engine.monotonic() - self.began < _SLOW_JOB:
            pause = _LOOK_EVERY / 5  # Other places and workers are idle until the first jobs show what kind they are.
        elif execution.todo or execution.halted or execution.recorded < len(execution.ended_at):
            pause = _LOOK_EVERY
        else:
            pause = min(_PROGRESS_EVERY, execution.definition.timeout + 0.01)
        timer = asyncio.get_running_loop().call_later(pause, self.wakeup.set)
        await self.wakeup.wait()
        self.wakeup.clear()
        timer.cancel()

    def _lose(self) -> None:
        self.execution.halted = True
        for run in self.crew.runs:
            run.stop("lost")

    def _enforce_stops(self) -> bool:
        """True if a job has been left behind, still running."""
        execution = self.execution
        # A `def` cannot be made to stop, so if it ends well before anyone else has its span, that counts.
        if not self.owned or (execution.lease_has_lapsed and execution.definition.is_async):
            self._lose()
        unruly = [run for run in self.crew.runs if run.is_stopped and self._will_not_stop(run)]
        for run in unruly:
            self._collect()
            self.unsettled.setdefault(run.item.position, execution.outcome_of_stop(run))
            self.unsettled_since = -math.inf
            self.crew.drop(run.strand)
        return bool(unruly)

    def _will_not_stop(self, run: Run) -> bool:
        now, strand = self.engine.monotonic(), run.strand
        self.execution.halted = True
        run.stop("timeout")
        strand.stopped_at = min(strand.stopped_at, now)
        # A cancelled job still counts against its limits, so it is waited for, up to its timeout.
        patient = run.stopped == "cancelled" and self.owned and now < run.began + self.execution.definition.timeout
        return not patient and now >= strand.stopped_at + _GRACE and strand.current is run

    def _leave_if_shut_out(self) -> bool:
        """True if another job has blocked the loop of async jobs, so that none of these can start."""
        execution, crew = self.execution, self.crew
        if not (execution.definition.is_async and crew.strands) or crew.runs:
            return False
        if self.engine.monotonic() < max(strand.last_ended for strand in crew.strands) + _SHUT_OUT:
            return False
        execution.halted = True
        if crew.runs:
            return False
        crew.disband()
        return True

    def _take_back(self, keep: int) -> None:
        todo = self.execution.todo
        with suppress(IndexError):
            while len(todo) > keep:
                self.returned.add(todo.pop().position)

    def _share_out(self) -> None:
        """Jobs that wait more than they compute take this process's spare places. The rest go to other workers."""
        execution, crew, now = self.execution, self.crew, self.engine.monotonic()
        if not execution.todo:
            return
        done, elapsed = len(execution.ended_at), now - self.began
        too_long = min(max(_SLOW_JOB, 4 * self.pace), SECONDS_A_MESSAGE)
        stuck = any(now - run.began > too_long for run in crew.runs)
        if stuck:  # It counts for a second more than it has taken, since others like it may follow.
            self.pace = (crew.seconds_worked + too_long + SECONDS_A_MESSAGE) / (done + 1)
        elif done and elapsed > _LOOK_EVERY:
            self.pace = crew.seconds_worked / done
        if execution.halted or self.engine.stopping or stuck:
            self._take_back(0)
            return
        work = len(execution.todo) * self.pace
        if crew.strands and not self.span.head.slots and self.pace < SECONDS_A_MESSAGE and work > _LOOK_EVERY / 5:
            if self.load.measure():
                self.widest = int(len(crew.strands) * self.load.headroom * _SHARE_TO_BORROW)
            crew.grow(self.widest)
        if done and work > LONGEST_MESSAGE * (width := max(1, len(crew.strands))):
            self._take_back(int(width * max(0, SECONDS_A_MESSAGE - elapsed) / self.pace))

    def _collect(self) -> None:
        execution = self.execution
        ended = len(execution.ended_at)
        if not self.unsettled:
            self.unsettled_since = self.engine.monotonic()
        self.unsettled = {o.position: o for o in execution.outcomes[self.collected : ended]} | self.unsettled
        self.collected = ended

    def _progress(self) -> tuple[Progress, ...]:
        return tuple(run.reported for run in self.crew.runs if run.reported)

    async def _keep_in_touch(self) -> None:
        execution, now = self.execution, self.engine.monotonic()
        if not self.owned:
            return
        unrecorded = execution.recorded < len(execution.ended_at)
        overdue = bool(self.unsettled) and now - self.unsettled_since > _INLINE_SECONDS
        news = self._progress() not in ((), self.span.head.progress) and now - self.written_at >= _PROGRESS_EVERY / 2
        if (
            (unrecorded and now - execution.ended_at[execution.recorded] >= _CHECKPOINT_AFTER)
            or self.returned
            or overdue
            or news
            or now - execution.renewed_at > _RENEW_EVERY
        ):
            self._collect()
            inline = not (self.returned or overdue) and sum(map(_size, self.unsettled.values())) < _INLINE_BYTES
            await self._write(inline)
        elif now - self.read_at > _REREAD_EVERY:
            self.read_at = now
            self._adopt(await lookup.get_span(self.engine, self.span.shard, self.span.key))

    async def _write(self, inline: bool) -> None:
        engine, execution, asked_at = self.engine, self.execution, self.engine.monotonic()
        collected, progress = self.collected, self._progress()
        if asked := execution.close_windows_until[:]:
            await limits.close(engine, limits.closable(execution.claim.limits), max(asked))
            del execution.close_windows_until[: len(asked)]

        def decide(span: Span) -> list[Piece]:
            if span.head.owner != self.owner:
                return []
            now = engine.now()
            head = replace(span.head, lease=now + LEASE, progress=progress, pace=self.pace)
            if inline:
                return [Piece(replace(head, outcomes=tuple(self.unsettled.values())), span.items)]
            return transitions.settled(Span(span.shard, span.key, head, span.items), self.unsettled, self.returned, now)

        def recorded() -> None:
            execution.recorded = collected

        result = await commit.change(engine, self.span, decide, recorded)
        if result.fresh and result.fresh.head.owner == self.owner:
            execution.renewed_at = asked_at
        recorded()
        self.read_at = self.written_at = asked_at
        if not inline:
            self.unsettled, self.returned = {}, set()
        self._adopt(result.fresh)
        # After a lost reply the row may have ended by this worker's own write, unknown to it.
        await aftermath.follow(engine, result.written or ([result.fresh] if result.fresh else []))

    def _adopt(self, fresh: Span | None) -> None:
        if fresh is None or fresh.head.owner != self.owner:
            self.owned = False
            self._lose()
        else:
            self.span = fresh
            self._heed_cancels()

    def _heed_cancels(self) -> None:
        if cancelling := self.span.head.cancelling:
            self._take_back(0)
            for run in self.crew.runs:
                if run.item.position in cancelling:
                    run.stop("cancelled")

    async def _finish(self) -> None:
        execution = self.execution
        if done := len(execution.ended_at):
            self.pace = self.engine.paces[execution.definition.name] = self.crew.seconds_worked / done
        self._take_back(0)
        self._collect()
        while self.owned:
            try:
                await self._write(inline=False)
                return
            except Unavailable:
                if (
                    self.engine.monotonic() > execution.renewed_at + _LONGEST_FINISH
                    or not self.engine.tuning.clock_runs
                ):
                    raise
                await asyncio.sleep(1)
