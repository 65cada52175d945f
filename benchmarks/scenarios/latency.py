"""From `enqueue` to the start of the job, on a worker that has backed off to its longest polling interval."""

import statistics
import time

from benchmarks import app
from benchmarks.rig import running
from benchmarks.rig.figures import Row, at_most
from drumbeat.host_json import HostJson


def measure(stage, count):
    running.start(stage, 1)
    interval, handles, waits = HostJson.read().max_polling_interval, [], []
    for n in range(count):
        time.sleep(interval * (1.3 + n / count))  # Past the back-off, and each at another point between two polls.
        asked = time.time()
        handles.append(app.trivial.enqueue(n))
        stage.tally.wait(n + 1)
        waits.append(stage.tally.starts[n] - asked)
    running.check_handles(stage, handles)
    return {"usual": statistics.median(waits), "longest": max(waits), "interval": interval}


def run(bench):
    ours = bench.repeat(measure, bench.sized(5, least=2))
    yield Row("Enqueue to start when idle, median", ours["usual"], "s")
    yield Row(
        "Enqueue to start when idle, longest", ours["longest"], "s", target=at_most(ours["interval"].median + 0.1)
    )
