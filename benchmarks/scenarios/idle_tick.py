"""The requests of a tick with nothing to do, whatever is stored. Storage is in memory, so that time can pass."""

from datetime import timedelta

from benchmarks import app
from benchmarks.rig.figures import Row, at_most
from benchmarks.rig.running import numbered
from benchmarks.rig.tally import check
from drumbeat.testing import harness

_BATCHES = 100


def measure(stage, count):
    def fill(job):
        return [job.enqueue_many(numbered(count // _BATCHES)) for _ in range(_BATCHES)]

    def dearest_tick():
        costs = []
        for _ in range(10):
            h.outage(60)
            h.requests.clear()
            h.tick()
            costs.append(h.requests.total())
        return max(costs[5:])  # The first few still have new rows to pass.

    with harness(app.jobs) as h:
        sample = {"nothing stored": dearest_tick()}
        history = fill(app.trivial)
        h.drain()
        check("Jobs run", sum(batch.counts().succeeded for batch in history), count // _BATCHES * _BATCHES)
        sample["history"] = dearest_tick()
        fill(app.trivial.using(delay=timedelta(days=30)))
        sample["also as many due in a month"] = dearest_tick()
        app.jobs.pause(tenant="paused")
        fill(app.trivial.using(tenant="paused"))
        h.drain()
        sample["also as many paused"] = dearest_tick()
        fill(app.trivial)
        sample["also as many queued, with no worker"] = dearest_tick()
    return sample


def size(bench):
    return bench.sized(100_000, least=_BATCHES)


def run(bench):
    count = size(bench)
    for stored, requests in bench.once(measure, count).items():
        path = f"An idle tick: {stored.replace('history', f'{count:,} ended jobs')}"
        yield Row(path, requests, "requests", target=at_most(50))
