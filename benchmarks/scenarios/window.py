"""A backlog under a rate window, on three workers."""

import statistics
from collections import Counter

from benchmarks import app
from benchmarks.rig import rows, running
from benchmarks.rig.figures import Row, at_least, at_most


def measure(stage, seconds):
    running.start(stage, 3)
    count = seconds * app.WINDOW
    sample = running.time_batch(stage, app.windowed, count)
    starts = Counter(map(int, stage.tally.starts[:count]))
    whole = range(min(starts) + 1, max(starts))  # The backlog begins and ends within a window.
    return sample | {
        "most": max(starts.values()),
        "used": statistics.mean(starts[at] for at in whole) / app.WINDOW * 100,
    }


def run(bench):
    path, ours = f"A window of {app.WINDOW} a second", bench.once(measure, bench.sized(20, least=4))
    yield Row(path, ours["most"], "starts in the fullest", target=at_most(app.WINDOW))
    yield Row(path, ours["used"], "% used", target=at_least(90))
    yield rows.requests(path, ours)
