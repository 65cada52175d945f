"""`enqueue_many` of trivial jobs, beside every peer."""

from benchmarks import app
from benchmarks.peers import baselines
from benchmarks.rig import rows, running
from benchmarks.rig.figures import under

JOBS = 200_000


def measure(stage, count):
    running.start(stage)
    return running.time_batch(stage, app.trivial, count)


def run(bench):
    count = bench.sized(JOBS)
    path, ours = f"enqueue_many, {count:,} trivial jobs", bench.repeat(measure, count)
    yield rows.requests(path, ours, under(0.02))
    yield from rows.rates(path, ours, baselines.on_redis(bench), {baselines.DRAMATIQ: 20})
    textbooks = baselines.textbooks(bench)
    on_storage = textbooks | baselines.on_queues(bench, callers=4)
    yield from rows.rates(path, ours, on_storage, dict.fromkeys(textbooks, 100))
    for name, theirs in on_storage.items():
        yield rows.requests(name, theirs)
