"""What the engine's tests share: several workers on one account, and jobs that can be held mid-run.

Tests named test_case_* are faults that users of other job systems have hit: `pytest -k test_case_` runs them.
"""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

from drumbeat.bridge import ENGINE_THREAD
from drumbeat.engine.core import Engine, Tuning
from drumbeat.storage.retrying import RetryingStorage

START = datetime(2027, 1, 4, tzinfo=UTC)  # A Monday.
MINUTE, HOUR, DAY = 60, 3600, 86_400
PATIENCE = 20  # Real seconds that a test waits for something that should take a moment.


def run(work):
    """Storage in memory belongs to the engine's loop."""
    return ENGINE_THREAD.submit(work).result(3 * PATIENCE)


def elapsed(h):
    return (h.now - START).total_seconds()


def state(handle):
    return handle.info().state


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


@contextmanager
def meanwhile(work, *args):
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work, *args)
        yield
        working.result(PATIENCE)


class Killed(BaseException):
    """Nothing in the engine catches it."""


class Hold:
    """A job calls it, and stays there until the test lets go."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self.released.wait(PATIENCE)

    @contextmanager
    def during(self, work, *args):
        with meanwhile(work, *args):
            try:
                assert self.reached.wait(PATIENCE), "The job never started."
                yield
            finally:
                self.released.set()


class Skewed:
    """An account as seen by a process whose idea of its clock is off."""

    def __init__(self, storage, by):
        self._storage, self.by = storage, by

    def now(self):
        return self._storage.now() + self.by

    def __getattr__(self, name):
        return getattr(self._storage, name)


def join(h, app, skew=0, after_run=None):
    """Make `app` another process on the harness's account. `tick` and `work` drive it."""
    app.stand_in = Engine(
        RetryingStorage(Skewed(h.storage, skew), pauses=(0,) * 6),
        app.names,
        app.catalog,
        monotonic=h.engine.monotonic,
        tuning=Tuning(clock_runs=False, after_run=after_run),
    )
    return app


def together(*works):
    async def gathered():
        return await asyncio.gather(*works)

    return run(gathered())


def tick(*apps):
    together(*(app.host.tick() for app in apps))


def take_messages(app, count=32):
    """Remove what is visible from the queues, as (lane, body)."""

    async def take():
        taken = []
        for lane in app.host.lanes:
            queue = app.engine.queue(lane.queue, lane.priority)
            for message in await queue.receive(count, 600):
                taken.append((lane, message.text.encode()))
                await queue.delete(message)
        return taken

    return run(take())


def deliver(app, message):
    run(app.host.handle(*message))


def work(*apps):
    """Hand the visible messages round the apps, all at once, until there is none."""
    turn = 0
    while messages := take_messages(apps[0]):
        together(*(apps[n % len(apps)].host.handle(*message) for n, message in enumerate(messages, turn)))
        turn += len(messages)


def rows(h):
    return [row for table in h.storage.dump()["tables"].values() for row in table]


def messages(h):
    return [message for queue in h.storage.dump()["queues"].values() for message in queue]


@contextmanager
def nothing_stored(h):
    before = h.storage.dump()
    yield
    assert h.storage.dump() == before


def cost(h, action):
    """The requests that `action` makes by kind, and the rows that its queries pass over."""
    requests, rows_read = h.requests.copy(), h.storage.rows_read
    action()
    return h.requests - requests, h.storage.rows_read - rows_read
