"""Jobs that compute for 100 ms, with `--processes 2`, beside a bare process pool."""

import multiprocessing
import timeit
from concurrent.futures import ProcessPoolExecutor

from benchmarks import app
from benchmarks.rig import rows, running

_PROCESSES = 2


def measure(stage, count, steps):
    running.start(stage, 1, "--processes", str(_PROCESSES), children=_PROCESSES)
    return running.time_batch(stage, app.compute, count, ({"n": n, "steps": steps} for n in range(count)))


def bare_pool(stage, count, steps):
    with ProcessPoolExecutor(_PROCESSES, multiprocessing.get_context("fork")) as pool:
        list(pool.map(app.spin, [steps] * _PROCESSES))
        with stage.timed() as lap:
            list(pool.map(app.spin, [steps] * count))
    return lap.per(count)


def run(bench):
    trial = 200_000
    steps = round(0.1 * trial / min(timeit.repeat(lambda: app.spin(trial), number=1, repeat=10)))
    count = bench.sized(100)
    path, ours = f"{count} jobs that compute for 100 ms, on two processes", bench.repeat(measure, count, steps)
    peers = {"A bare process pool": bench.repeat(bare_pool, count, steps)}
    yield from rows.rates(path, ours, peers, dict.fromkeys(peers, 0.85))
