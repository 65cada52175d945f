"""One batch of 1 s jobs spreads over all the slots of two workers."""

from benchmarks.rig.figures import Row, at_least
from benchmarks.scenarios import waiting


def run(bench):
    count = bench.sized(200)
    path, ours = f"A batch of {count} jobs of 1 s, on two workers", bench.repeat(waiting.measure, count, 1, 1, 2)
    yield Row(path, ours["at once"], "jobs at once", "Slots", ours["slots"], at_least(1))
    yield Row(path, ours["rate"], "jobs/s", "The slots allow", ours["allowed"])
