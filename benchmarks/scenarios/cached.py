"""What a fresh cached read costs, alone and among 16 readers of one key."""

import asyncio

from benchmarks import app
from benchmarks.rig import running
from benchmarks.rig.callers import in_tasks, in_threads
from benchmarks.rig.figures import Row, at_most
from benchmarks.rig.tally import answer, check

_READERS = {
    "one reader": lambda count: [app.quote.get(0) for _ in range(count)],
    "16 tasks": lambda count: asyncio.run(in_tasks(lambda n: app.quote.get.aio(0), count)),
    "16 threads": lambda count: in_threads(lambda n: app.quote.get(0), count),
}


def measure(stage, count):
    (worker,) = running.start(stage, 1)
    app.quote.refresh(0).result(running.PATIENCE)
    worker.kill()  # Its polls are not the readers'.
    sample = {}
    for readers, read in _READERS.items():
        with stage.timed() as lap:
            reads = read(count)
        check("Reads", {(each.value, each.status) for each in reads}, {(answer(0), "fresh")})
        sample |= {readers: count / lap.seconds, f"{readers} requests": round(lap.counts["requests"] / count, 2)}
    return sample


def run(bench):
    ours = bench.repeat(measure, bench.sized(800, least=160))
    for readers in _READERS:
        yield Row(f"Cached reads, {readers}", ours[readers], "reads/s")
        bound = at_most(1 if readers == "one reader" else 0.5)
        yield Row(f"Cached reads, {readers}", ours[f"{readers} requests"], "requests a read", target=bound)
