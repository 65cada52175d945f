"""Requests for each job that starts, with few and with many waiting at a window. Storage is in memory."""

from datetime import UTC, datetime

from benchmarks import app
from benchmarks.rig.figures import Row, at_most
from benchmarks.rig.running import numbered
from benchmarks.rig.tally import check
from drumbeat.testing import harness


def measure(stage, waiting):
    with harness(app.jobs, start=datetime(2027, 1, 4, tzinfo=UTC)) as h:  # So the ticks fall alike in each run.
        app.gated.enqueue_many(numbered(waiting))
        h.advance(20)
        before = stage.tally.started(waiting)
        h.requests.clear()
        h.advance(60)
        started = stage.tally.started(waiting) - before
        check("Starts in six windows of ten", started, 60)
        return {"requests": h.requests.total() / started}


def run(bench):
    count = bench.sized(100_000, least=1000)
    few, many = bench.once(measure, 100), bench.once(measure, count)
    yield Row(f"{count:,} waiting", many["requests"], "requests a start", "100 waiting", few["requests"], at_most(1.1))
