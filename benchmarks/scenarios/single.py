"""`enqueue` one at a time."""

from benchmarks import app
from benchmarks.peers import baselines
from benchmarks.rig import rows, running
from benchmarks.rig.figures import Row, at_most

JOBS = 1_000


def measure(stage, count):
    running.start(stage)
    sample = running.time_calls(stage, lambda: [app.trivial.enqueue(n) for n in range(count)])
    # To one decimal, since the tick and the benchmark's own last read are counted too.
    return sample | {"besides polls": round(sample["requests"] - sample["polls"], 1)}


def run(bench):
    path, ours = "enqueue, one at a time", bench.repeat(measure, bench.sized(JOBS))
    peers = baselines.on_queues(bench, callers=1, count=JOBS) | baselines.on_redis(bench)
    yield from rows.rates(path, ours, peers, {baselines.CELERY_ON_QUEUES: 2})
    yield rows.requests(path, ours)
    yield Row(path, ours["besides polls"], "requests a job, besides the host's polls", target=at_most(5))
