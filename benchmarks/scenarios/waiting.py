"""Jobs that wait 50 ms, alone and with a 5 s job in every hundred, on one worker with the shipped host.json."""

import heapq

from benchmarks import app
from benchmarks.rig import rows, running
from benchmarks.rig.figures import Row, at_least


def best_time(durations, slots):
    """If each job, in input order, took the first free slot at no cost."""
    free_at = [0.0] * slots
    for duration in durations:
        heapq.heapreplace(free_at, free_at[0] + duration)
    return max(free_at)


def measure(stage, count, usual, rare, workers):
    running.start(stage, workers)
    durations = [rare if n % 100 == 50 else usual for n in range(count)]
    items = ({"n": n, "seconds": seconds} for n, seconds in enumerate(durations))
    sample = running.time_batch(stage, app.wait, count, items)
    starts = stage.tally.starts[:count].tolist()
    at_once = max(sum(start <= now < start + takes for start, takes in zip(starts, durations)) for now in starts)  # noqa: B905
    slots = workers * running.slots()
    return sample | {"allowed": count / best_time(durations, slots), "slots": slots, "at once": at_once}


def run(bench):
    count = bench.sized(2_000)
    for path, rare in ((f"{count:,} jobs that wait 50 ms", 0.05), ("The same, but 1 in 100 takes 5 s", 5)):
        ours = bench.repeat(measure, count, 0.05, rare, 1)
        yield Row(path, ours["rate"], "jobs/s", f"{ours['slots']} slots allow", ours["allowed"], at_least(0.85))
        yield rows.requests(path, ours)
