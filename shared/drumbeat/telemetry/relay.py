"""Getting logs from Drumbeat's threads to the Functions host.

The host drops a record that names no running invocation, and the Python worker can tell the invocation only on
its own tasks and threads. So records are carried back to the invocation's task, and reach the worker from there.
"""

import asyncio
import copy
import logging
from collections import deque
from collections.abc import Coroutine
from contextvars import Context, ContextVar, copy_context
from typing import Any

from drumbeat.telemetry.logs import add_job_ids

# The class of the handler that every version of the worker puts on the root logger.
_WORKERS_HANDLER = "AsyncLoggingHandler"


class _Relay:
    def __init__(self, handler: logging.Handler) -> None:
        self._handler = handler
        self._loop = asyncio.get_running_loop()
        self._records: deque[logging.LogRecord] = deque()
        self._news = asyncio.Event()
        self.is_open = True

    def put(self, record: logging.LogRecord) -> None:
        record = copy.copy(record)
        add_job_ids(record)
        try:
            record.msg, record.args = record.getMessage(), None  # Its arguments may change before it is sent.
        except Exception:  # As anywhere else, a wrong format must not fail the job.
            self._handler.handleError(record)
            return
        self._records.append(record)
        self._loop.call_soon_threadsafe(self._news.set)

    async def serve(self, task: asyncio.Task[None]) -> None:
        task.add_done_callback(lambda _: self._news.set())
        try:
            while not task.done():
                await self._news.wait()
                self._news.clear()
                self._send()
        finally:
            self.is_open = False
            task.cancel()
            self._send()

    def _send(self) -> None:
        while self._records:
            self._handler.handle(self._records.popleft())


_RELAY: ContextVar[_Relay | None] = ContextVar("drumbeat_log_relay", default=None)


def _divert(record: logging.LogRecord) -> bool:
    if (relay := _RELAY.get()) and relay.is_open:
        relay.put(record)
        return False
    return True


async def relaying(work: Coroutine[Any, Any, None]) -> None:
    """Do an invocation's work. All that it logs, on any of Drumbeat's threads, is sent before this returns."""
    handler = next((h for h in logging.root.handlers if type(h).__name__ == _WORKERS_HANDLER), None)
    if handler is None:
        await work
        return
    handler.addFilter(_divert)
    relay, context = _Relay(handler), copy_context()
    context.run(_RELAY.set, relay)
    task = context.run(asyncio.create_task, work)
    await relay.serve(task)
    task.result()


def blank_context() -> Context:
    """A context for a job: empty, but for the way to its invocation's log."""
    context = Context()
    if relay := _RELAY.get():
        context.run(_RELAY.set, relay)
    return context
