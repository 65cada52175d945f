"""`enqueue` from 16 callers at once: async, threads, and with the options that keep calls apart."""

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


def with_options(stage, count, kind):
    senders = {
        "for 50 tenants": lambda n: app.trivial.using(tenant=f"tenant{n % 50}"),
        "each with a key": lambda n: app.trivial.using(key=f"order-{n}"),
        "of a unique job": lambda n: app.unique,
    }
    running.start(stage)
    return running.time_calls(stage, lambda: asyncio.run(in_tasks(lambda n: senders[kind](n).enqueue.aio(n), count)))


def run(bench):
    textbooks = baselines.textbooks(bench)
    for callers, measure in (("tasks", from_tasks), ("threads", from_threads)):
        path, ours = f"enqueue from {CALLERS} {callers}", bench.repeat(measure, bench.sized(JOBS))
        yield from rows.rates(path, ours, textbooks, dict.fromkeys(textbooks, 4))
        yield rows.requests(path, ours)
    for kind, count in (("for 50 tenants", JOBS), ("each with a key", JOBS // 2), ("of a unique job", JOBS // 2)):
        path, ours = f"enqueue from {CALLERS} tasks, {kind}", bench.repeat(with_options, bench.sized(count), kind)
        yield from rows.rates(path, ours, textbooks, dict.fromkeys(textbooks, 2))
        yield rows.requests(path, ours)
