"""A high-priority job behind a backlog of slow normal ones."""

import time

from benchmarks import app
from benchmarks.rig import running
from benchmarks.rig.figures import Row, at_most
from benchmarks.rig.tally import answer, check

_URGENT = 4


def measure(stage, backlog):
    running.start(stage)
    batch = app.wait.enqueue_many({"n": _URGENT + n, "seconds": 2} for n in range(backlog))
    waits = []
    for n in range(_URGENT):
        time.sleep(1)
        asked = time.time()
        check("Its result", app.trivial.using(priority="high").enqueue(n).result(running.PATIENCE), answer(n))
        waits.append(stage.tally.starts[n] - asked)
    check("A backlog remained", batch.counts().queued > 0, True)
    return {"longest": max(waits)}


def run(bench):
    backlog = bench.sized(10_000, least=1000)
    ours = bench.repeat(measure, backlog)
    yield Row(f"Longest wait to start, behind {backlog:,}", ours["longest"], "s", target=at_most(3))
