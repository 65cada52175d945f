"""`enqueue` from 16 callers at once, async and threads."""

import asyncio

from benchmarks import app
from benchmarks.peers import baselines
from benchmarks.rig import rows, running
from benchmarks.rig.callers import CALLERS, in_tasks, in_threads

JOBS = 2_000


def from_tasks(stage, count):
    running.start(stage)
    return running.time_calls(stage, lambda: asyncio.run(in_tasks(app.trivial.enqueue.aio, count)))


def from_threads(stage, count):
    running.start(stage)
    return running.time_calls(stage, lambda: in_threads(app.trivial.enqueue, count))


def run(bench):
    textbooks = baselines.textbooks(bench)
    for callers, measure in (("tasks", from_tasks), ("threads", from_threads)):
        path, ours = f"enqueue from {CALLERS} {callers}", bench.repeat(measure, bench.sized(JOBS))
        yield from rows.rates(path, ours, textbooks, dict.fromkeys(textbooks, 4))
        yield rows.requests(path, ours)
