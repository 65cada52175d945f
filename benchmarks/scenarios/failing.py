"""A batch in which one job in ten fails once, and is retried at once."""

from benchmarks import app
from benchmarks.peers import baselines
from benchmarks.rig import rows, running
from benchmarks.rig.tally import flaky_runs


def measure(stage, count):
    running.start(stage)
    return running.time_batch(stage, app.flaky, count, runs=flaky_runs)


def run(bench):
    count = bench.sized(10_000)
    path, ours = f"A batch of {count:,} in which 10% fail once", bench.repeat(measure, count)
    textbooks = baselines.textbooks(bench, "flaky")
    yield from rows.rates(path, ours, textbooks, dict.fromkeys(textbooks, 5))
    yield rows.requests(path, ours)
