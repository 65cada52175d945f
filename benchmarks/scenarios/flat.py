"""One worker's memory, threads and sockets over a million jobs, in rounds of a batch, retries and lone jobs."""

from benchmarks import app
from benchmarks.rig import running
from benchmarks.rig.figures import Row, at_most
from benchmarks.rig.tally import flaky_runs

_ROUNDS = 20
_GAUGES = {
    "MB": lambda worker: worker.memory_info().rss / 1e6,
    "threads": lambda worker: worker.num_threads(),
    "sockets": lambda worker: len(worker.net_connections("all")),
}


def measure(stage, count):
    (worker,) = running.start(stage, 1)
    readings = {unit: [] for unit in _GAUGES}
    for _ in range(_ROUNDS):
        running.time_batch(stage, app.flaky, 100, runs=flaky_runs)
        running.time_calls(stage, lambda: [app.trivial.enqueue(n) for n in range(10)])
        running.time_batch(stage, app.trivial, count // _ROUNDS)
        for unit, gauge in _GAUGES.items():
            readings[unit].append(gauge(worker))
    third = _ROUNDS // 3
    early = {f"early {unit}": max(values[:third]) for unit, values in readings.items()}
    return early | {unit: max(values[-third:]) for unit, values in readings.items()}


def run(bench):
    count = bench.sized(1_000_000, least=_ROUNDS)
    path, ours = f"Peak in the last third of {count:,} jobs", bench.once(measure, count)
    for unit in _GAUGES:
        # Pools of threads and connections swell and shrink by a few.
        bound = at_most(1.1 if unit == "MB" else 1.5)
        yield Row(path, ours[unit], unit, "In the first third", ours[f"early {unit}"], bound)
