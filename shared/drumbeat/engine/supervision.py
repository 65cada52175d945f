"""Watching a claimed span from the engine loop: checkpoints, hand-back, the lease, timeouts, cancels."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from drumbeat.engine import aftermath, commit, limits, lookup, transitions
from drumbeat.engine.admission import Claim
from drumbeat.engine.core import LEASE, Engine, log
from drumbeat.engine.execution import Execution, Run, Stop
from drumbeat.engine.span import Outcome, Piece, Progress, Span
from drumbeat.engine.transitions import SECONDS_A_MESSAGE
from drumbeat.errors import Unavailable

_LOOK_EVERY = 0.05
_CHECKPOINT_AFTER = 0.15
_SLOW_JOB = 0.3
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
    def __init__(self, engine: Engine, claim: Claim) -> None:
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
        self.stopped_at: tuple[Run, float] | None = None
        self.began = self.resumed_at = self.read_at = self.written_at = engine.monotonic()
        self.wakeup = asyncio.Event()

    async def run(self) -> bool:
        """False if a test harness lost this worker."""
        self.engine.nudges[self.owner] = self._nudge
        try:
            await self._watch()
            if self.execution.crashed:
                return False
            await self._finish()
            return True
        finally:
            del self.engine.nudges[self.owner]
            self.execution.halted = True
            self._stop("lost")

    def _nudge(self) -> None:
        self.read_at = float("-inf")
        self.wakeup.set()

    def _resume(self) -> asyncio.Future[None]:
        self.resumed_at = self.engine.monotonic()
        running = self.execution.resume()
        running.add_done_callback(lambda _: self.wakeup.set())
        return running

    async def _watch(self) -> None:
        execution = self.execution
        self._heed_cancels()
        running = self._resume()
        while True:
            await self._rest()
            if running.done():
                running.result()
                if execution.halted or not execution.todo:
                    return
            if self._enforce_stops() or self._is_shut_out(running):
                if execution.definition.is_async:
                    await self.engine.executor.recover()
                return
            self._hand_back()
            try:
                await self._keep_in_touch()
            except Unavailable as error:
                log.warning("A running job cannot reach storage, and will go on trying: %s", error)
                await asyncio.sleep(_LOOK_EVERY)
            if running.done():
                running = self._resume()

    async def _rest(self) -> None:
        execution = self.execution
        busy = execution.todo or execution.recorded < len(execution.ended_at) or self.stopped_at
        pause = _LOOK_EVERY if busy else min(_PROGRESS_EVERY, execution.definition.timeout + 0.01)
        timer = asyncio.get_running_loop().call_later(pause, self.wakeup.set)
        await self.wakeup.wait()
        self.wakeup.clear()
        timer.cancel()

    def _stop(self, reason: Stop, run: Run | None = None) -> None:
        if run := run or self.execution.current:
            run.stop(reason)

    def _enforce_stops(self) -> bool:
        """True if the current job must be left behind, still running."""
        execution, now = self.execution, self.engine.monotonic()
        # A `def` cannot be made to stop, so if it ends well before anyone else has its span, that counts.
        if not self.owned or (execution.lease_has_lapsed and execution.definition.is_async):
            execution.halted = True
            self._stop("lost")
        if (run := execution.current) is None or not run.is_stopped:
            return False
        execution.halted = True
        self._stop("timeout", run)
        if self.stopped_at is None or self.stopped_at[0] is not run:
            self.stopped_at = run, now
        # A cancelled job still counts against its limits, so it is waited for, up to its timeout.
        patient = run.stopped == "cancelled" and self.owned and now < run.began + execution.definition.timeout
        if patient or now < self.stopped_at[1] + _GRACE or execution.current is not run:
            return False
        self._collect()
        self.unsettled.setdefault(run.item.position, execution.outcome_of_stop(run))
        return True

    def _is_shut_out(self, running: asyncio.Future[None]) -> bool:
        """True if another job has blocked the loop of async jobs, so that none of these can start."""
        execution, now = self.execution, self.engine.monotonic()
        last_seen = max([self.resumed_at, *execution.ended_at[-1:]])
        if running.done() or not execution.definition.is_async or now < last_seen + _SHUT_OUT or execution.current:
            return False
        execution.halted = True
        return execution.current is None

    def _take_back(self, keep: int) -> None:
        todo = self.execution.todo
        with suppress(IndexError):
            while len(todo) > keep:
                self.returned.add(todo.pop().position)

    def _hand_back(self) -> None:
        """Keep what fits in about a second of work. The rest is for other workers."""
        execution, now = self.execution, self.engine.monotonic()
        if not execution.todo:
            return
        run, done, elapsed = execution.current, len(execution.ended_at), now - self.began
        stuck = run is not None and now - run.began > _SLOW_JOB
        if stuck:  # It counts for a second more than it has taken, since others like it may follow.
            self.pace = (elapsed + SECONDS_A_MESSAGE) / (done + 1)
        elif done:
            self.pace = (execution.ended_at[done - 1] - self.began) / done
        if execution.halted or self.engine.stopping or stuck:
            self._take_back(0)
        elif done > 1 and elapsed > 2 * _LOOK_EVERY and len(execution.todo) * self.pace > 1.5 * SECONDS_A_MESSAGE:
            self._take_back(int(max(0, SECONDS_A_MESSAGE - elapsed) / self.pace))

    def _collect(self) -> None:
        execution = self.execution
        ended = len(execution.ended_at)
        if not self.unsettled:
            self.unsettled_since = self.engine.monotonic()
        self.unsettled = {o.position: o for o in execution.outcomes[self.collected : ended]} | self.unsettled
        self.collected = ended

    def _progress(self) -> Progress | None:
        run = self.execution.current
        return run.reported if run else None

    async def _keep_in_touch(self) -> None:
        execution, now = self.execution, self.engine.monotonic()
        if not self.owned:
            return
        unrecorded = execution.recorded < len(execution.ended_at)
        overdue = bool(self.unsettled) and now - self.unsettled_since > _INLINE_SECONDS
        news = self._progress() not in (None, self.span.head.progress) and now - self.written_at >= _PROGRESS_EVERY / 2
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
        if until := execution.close_windows_until:
            await limits.close(engine, limits.closable(execution.claim.limits), until)
            execution.close_windows_until = 0

        def decide(span: Span) -> list[Piece]:
            if span.head.owner != self.owner:
                return []
            now = engine.now()
            head = replace(span.head, lease=now + LEASE, progress=progress, pace=self.pace)
            if inline:
                return [Piece(replace(head, outcomes=tuple(self.unsettled.values())), span.items)]
            return transitions.settled(Span(span.shard, span.key, head, span.items), self.unsettled, self.returned, now)

        result = await commit.change(engine, self.span, decide)
        if result.fresh and result.fresh.head.owner == self.owner:
            execution.renewed_at = asked_at
        execution.recorded = collected
        self.read_at = self.written_at = asked_at
        if not inline:
            self.unsettled, self.returned = {}, set()
        self._adopt(result.fresh)
        # After a lost reply the row may have ended by this worker's own write, unknown to it.
        await aftermath.follow(engine, result.written or ([result.fresh] if result.fresh else []))

    def _adopt(self, fresh: Span | None) -> None:
        if fresh is None or fresh.head.owner != self.owner:
            self.owned = False
            self.execution.halted = True
            self._stop("lost")
        else:
            self.span = fresh
            self._heed_cancels()

    def _heed_cancels(self) -> None:
        if cancelling := self.span.head.cancelling:
            self._take_back(0)
            if (run := self.execution.current) and run.item.position in cancelling:
                run.stop("cancelled")

    async def _finish(self) -> None:
        execution = self.execution
        if done := len(execution.ended_at):
            self.pace = (execution.ended_at[done - 1] - self.began) / done
            self.engine.paces[execution.definition.name] = self.pace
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
