"""A worker as the whole of a process: this one, or children that never outlive it."""

import concurrent.futures
import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection

from drumbeat.app import App
from drumbeat.errors import ConfigurationError, DrumbeatError
from drumbeat.runner.loading import load_app
from drumbeat.runner.logs import configure_logs
from drumbeat.runner.siblings import Siblings
from drumbeat.runner.signals import on_stop_signal
from drumbeat.runner.worker import Worker
from drumbeat.settings import is_local_mode

CANNOT_START = 78  # EX_CONFIG in sysexits.h.
_ORPHAN_GRACE = 2.0
SHORTEST_LIFE = 1.0  # A child is not replaced sooner, so that one that always dies cannot spin.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerOptions:
    app: str | None = None
    burst: bool = False
    concurrency: int | None = None
    queues: Sequence[str] = ()
    log_level: str = "INFO"
    siblings: Siblings | None = None

    def load(self) -> App:
        return load_app(self.app)

    def worker(self, jobs: App) -> Worker:
        configure_logs(self.log_level)
        if is_local_mode():
            raise ConfigurationError(
                "DRUMBEAT_MODE=local keeps jobs inside the process that enqueues them, "
                "so a worker would never see any. Unset it."
            )
        return Worker(jobs, burst=self.burst, concurrency=self.concurrency, queues=self.queues, siblings=self.siblings)


def run_here(options: WorkerOptions) -> None:
    worker = options.worker(options.load())
    stopping = threading.Event()
    on_stop_signal(stopping.set, abort=lambda: None)
    _run_until(stopping, worker)


def run_children(options: WorkerOptions, count: int) -> None:
    """Keep `count` workers running, replacing any that dies, until a signal or the end of a burst."""
    jobs = options.load()
    options.worker(jobs)  # Mistakes are reported once, from here.
    _ = jobs.engine
    options = replace(options, siblings=Siblings())
    children: list[Child] = []
    stopping = threading.Event()
    on_stop_signal(stopping.set, abort=lambda: kill_all(children))
    try:
        children += (Child(options) for _ in range(count))
        while children and not stopping.is_set():
            time.sleep(0.05)
            for child in [child for child in children if child.exit_code is not None]:
                if options.burst and child.exit_code == CANNOT_START:
                    raise DrumbeatError("A worker could not start, for the reason above.")
                if options.burst and child.exit_code == 0:
                    children.remove(child)
                elif child.age > SHORTEST_LIFE and not stopping.is_set():
                    log.warning("Worker %s ended with code %s. Replacing it.", child.pid, child.exit_code)
                    children[children.index(child)] = Child(options)
    finally:
        stop_all(children)


def stop_all(children: Sequence["Child"]) -> None:
    for child in children:
        child.stop()
    for child in children:
        child.wait()


def kill_all(children: Sequence["Child"]) -> None:
    for child in children:
        child.kill()


class Child:
    """A worker in a fresh interpreter. `on_orphaned` runs there if this process dies."""

    def __init__(self, options: WorkerOptions, on_orphaned: Callable[[], object] | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        theirs, self._tether = context.Pipe(duplex=False)
        self._process = context.Process(target=_child_main, args=(options, theirs, on_orphaned))
        self._process.start()
        theirs.close()
        self._started = time.monotonic()
        self.pid = self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    def stop(self) -> None:
        """Ask for an orderly stop. A pipe carries it, since Windows has no gentle signal."""
        with suppress(OSError):
            self._tether.send_bytes(b"stop")

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        self._process.join()


def _child_main(options: WorkerOptions, tether: Connection, on_orphaned: Callable[[], object] | None) -> None:
    stopping = threading.Event()
    on_stop_signal(stopping.set, abort=None)
    threading.Thread(target=_follow_parent, args=(tether, stopping, on_orphaned), daemon=True).start()
    try:
        worker = options.worker(options.load())
        if not stopping.is_set():
            _run_until(stopping, worker)
    except DrumbeatError as error:
        configure_logs(options.log_level)
        log.error("%s", error)
        sys.exit(CANNOT_START)


def _follow_parent(tether: Connection, stopping: threading.Event, on_orphaned: Callable[[], object] | None) -> None:
    with suppress(EOFError, OSError):
        while tether.recv_bytes():
            stopping.set()
    stopping.set()
    try:
        if on_orphaned:
            on_orphaned()
        time.sleep(_ORPHAN_GRACE)
    finally:
        os._exit(1)


def _run_until(stopping: threading.Event, worker: Worker) -> None:
    def stop_when_asked() -> None:
        stopping.wait()
        worker.stop()

    running = worker.start()
    threading.Thread(target=stop_when_asked, daemon=True).start()
    # In short waits, because a signal does not always interrupt one.
    while not concurrent.futures.wait([running], timeout=0.05).done:
        pass
    running.result()
