"""Each feature through each interface: with three sizes of argument, at ten times the jobs, and with 10 ms of delay.

The figures are for the call alone. Running the batch is timed once, since it is the same whoever enqueued it.
"""

import base64
import logging
from random import Random

from benchmarks.app import Reading, carry, echo, jobs, readings
from benchmarks.rig import faces, running
from benchmarks.rig.figures import Row, at_most
from benchmarks.rig.tally import check

_ARGUMENTS = {"10 B": (10, 1000), "2 KB": (2000, 100), "100 KB": (100_000, 10)}  # Bytes, and the usual jobs.
_DELAYED = "2 KB"
_WHOLE_BATCH = "enqueue and run"


def measure(stage, size, count, delay):
    def timed(feature, *arguments):
        with stage.timed() as lap:
            answer = getattr(interfaces[name], feature)(*arguments)
        sample[f"{feature.replace('_', ' ')}, {name}"] = lap.seconds * 1000
        return answer

    def check_batch(batch, runs=1):
        stage.tally.wait(count, lambda n: runs)
        jobs.batch(batch).wait(running.PATIENCE)
        check("Results", list(jobs.batch(batch).results()), [n + size for n in range(count)])
        stage.tally.settle(count, lambda n: runs)

    logging.disable(logging.WARNING)  # Each forced write would be logged.
    workers, random, sample = running.start(stage), Random(0), {}
    # Random text, and another for each job, so that compression gains no more than it would on real data.
    rows = [{"n": n, "text": base64.b64encode(random.randbytes(size)).decode()[:size]} for n in range(count)]
    interfaces = {"blocking": faces.Blocking(), ".aio": faces.Aio(stage), "CLI": faces.Cli(), "HTTP": faces.Http(stage)}
    readings.put("row", Reading(0, rows[0]["text"]))
    echo.refresh(rows[0]["text"]).result(running.PATIENCE)
    stage.delay_requests(delay)
    with stage.timed() as lap:
        check_batch(carry.enqueue_many(rows).id)
    sample[_WHOLE_BATCH] = lap.seconds * 1000
    for name in interfaces:
        job = timed("enqueue", rows[0])
        check("The result", jobs.handle(job).result(running.PATIENCE), size)
        stage.tally.settle(1)
        check("The state", timed("state", job), "succeeded")
        check_batch(batch := timed("enqueue_many", rows))
        check("The total", timed("total", batch), count)
        check("The page", timed("page", batch), min(count, faces.PAGE))
        check("Found", timed("search", batch, f'"n":{count - 1},'), 1)
        if isinstance(interfaces[name], faces.Blocking):
            check("Results", timed("results", batch), count)
            jobs.handle(timed("enqueue_unique", rows[0])).result(running.PATIENCE)
            check("The latest result", timed("latest", rows[0]), size)
            check("The cached read", timed("cached_read", rows[0]), "fresh")
            timed("put_many", rows)
            check("The update", timed("update", "row1"), 2)
            timed("put_schedule", rows[0])
        check("Rows", timed("readings"), count + 1)
        failed = carry.enqueue_many(row | {"refuse_once": True} for row in rows)
        failed.wait(running.PATIENCE)
        check("Retried", timed("retry", failed.id), count)
        check_batch(failed.id, runs=2)
        check("Cancelled", timed("cancel", carry.using(delay=3600).enqueue_many(rows).id), count)
        check("Schedules", timed("schedules"), 1)
        check("The row", timed("reading", "row"), rows[0]["text"])
        timed("pause", name)
        check("Paused", ("tenant", name) in jobs.paused(), True)
    sample["memory, the caller's peak"] = running.peak_megabytes()
    sample["memory, the larger worker"] = max(worker.memory_info().rss for worker in workers) / 1e6
    return sample


def _unit(feature):
    return "MB" if feature.startswith("memory") else "ms"


def run(bench):
    for label, (size, count) in _ARGUMENTS.items():
        count = bench.sized(count, least=2)
        usual, tenfold = bench.once(measure, size, count, 0), bench.once(measure, size, 10 * count, 0)
        for feature in sorted(usual):
            path = f"{feature}: {10 * count:,} jobs of {label}"
            yield Row(path, tenfold[feature], _unit(feature), f"{count:,} jobs", usual[feature], at_most(10))
        if label == _DELAYED:
            delayed = bench.once(measure, size, count, 10)
            for feature in sorted(usual):
                path = f"{feature}: {count:,} jobs of {label}, 10 ms of delay"
                yield Row(path, delayed[feature], _unit(feature), "No delay", usual[feature])
