"""An app's registered functions, called by the Functions host's rules in this process."""

import asyncio
import concurrent.futures
import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from drumbeat.app import App
from drumbeat.azure.triggers import Triggers
from drumbeat.bridge import ENGINE_THREAD
from drumbeat.errors import ConfigurationError
from drumbeat.host_json import MAX_BATCH
from drumbeat.runner.appetite import Appetite
from drumbeat.runner.listener import Listener, back_off
from drumbeat.runner.shift import Shift
from drumbeat.runner.siblings import Siblings
from drumbeat.runner.slots import Slots
from drumbeat.runner.timer import Timer

_RANKS = {"high": 0, "normal": 1, "low": 2}
_BURST_POLLING = 0.2

log = logging.getLogger(__name__)


class Worker:
    """It runs on the engine's loop, so a message reaches the engine with no change of thread.

    `concurrency` caps the messages in hand over all queues, in place of host.json's cap for each.
    With `burst`, it ends by itself when nothing is queued or running.
    """

    def __init__(
        self,
        jobs: App,
        *,
        burst: bool = False,
        concurrency: int | None = None,
        queues: Sequence[str] = (),
        siblings: Siblings | None = None,
    ) -> None:
        known = dict.fromkeys(lane.queue for lane in jobs.host.lanes)
        if unknown := [queue for queue in queues if queue not in known]:
            raise ConfigurationError(
                f"{jobs.name} has no queue named {unknown[0]!r}. Its queues are: {', '.join(known)}."
            )
        self._jobs = jobs
        self._queues = list(dict.fromkeys(queues) or known)
        self._burst = burst
        self._triggers = Triggers(jobs)
        self._rules = self._triggers.host_json
        self._slots = Slots(concurrency or sys.maxsize)
        self._shift = Shift(siblings)
        if concurrency:
            batch_size = min(concurrency, MAX_BATCH)
            self._rules = replace(self._rules, batch_size=batch_size, new_batch_threshold=concurrency)
            jobs.host.allow(concurrency, in_all=True)
        if burst:
            polling = min(self._rules.max_polling_interval, _BURST_POLLING)
            self._rules = replace(self._rules, max_polling_interval=polling)

    def start(self) -> concurrent.futures.Future[None]:
        """Run in the background. The future is done when the worker has stopped."""
        return ENGINE_THREAD.submit(self._run())

    def stop(self) -> None:
        """Finish the jobs that have started and hand back the rest. Any thread may call this."""
        ENGINE_THREAD.loop.call_soon_threadsafe(self._shift.end)
        self._jobs.host.stop()

    async def _run(self) -> None:
        storage = self._jobs.engine.storage
        # A burst is expected to end, so it reports an account that it cannot reach instead of waiting.
        await (storage.sync_clock() if self._burst else self._shift.insist(storage.sync_clock))
        timer = Timer(self._triggers.timer.get_user_function(), self._shift, storage.now)
        listeners = [
            Listener(
                storage,
                lane.name,
                function.get_user_function(),
                self._rules,
                self._shift,
                self._slots,
                None if lane.priority == "high" else self._appetite(lane.name),
                _RANKS[lane.priority],
            )
            for lane, function in sorted(self._triggers.queues, key=lambda pair: _RANKS[pair[0].priority])
            if lane.queue in self._queues
        ]
        log.info("Worker ready: app %s, queues %s.", self._jobs.name, ", ".join(self._queues))
        duties = [timer.listen(), *(listener.listen() for listener in listeners)]
        if self._burst:
            duties.append(self._end_when_drained(timer, listeners))
        tasks = [asyncio.create_task(duty) for duty in duties]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if not self._shift.ended:  # One has crashed. The others still stop in good order.
            self.stop()
        await asyncio.wait(tasks)
        await asyncio.gather(*tasks)
        log.info("Worker stopped.")

    def _appetite(self, queue: str) -> Appetite:
        return Appetite(self._jobs.host.is_running_jobs, partial(self._shift.call_siblings, queue))

    async def _end_when_drained(self, timer: Timer, listeners: list[Listener]) -> None:
        pauses = back_off(1)
        while not self._shift.ended:
            if not (timer.has_ticked and all(listener.idle for listener in listeners)):
                await self._shift.rest(0.02)
            elif await self._shift.insist(lambda: self._jobs.host.busy(self._queues)):
                await self._shift.rest(next(pauses))
            else:
                self._shift.end()
