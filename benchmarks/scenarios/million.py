"""A batch of a million from a generator: the enqueuer's memory, and how soon `counts()` answers."""

from benchmarks import app
from benchmarks.rig import running
from benchmarks.rig.figures import Row, at_most, under
from benchmarks.rig.tally import check, check_answers


def measure(stage, count):
    def time_counts():
        with stage.timed() as lap:
            check("The batch's total", batch.counts().total, count)
        return lap.seconds

    stage.start_azurite()
    with stage.timed() as lap:
        batch = app.trivial.enqueue_many(running.numbered(count))
    sample = lap.per(count) | {"megabytes": running.peak_megabytes(), "queued": time_counts()}
    running.start_workers(stage)
    stage.tally.wait(count // 2)
    sample["half run"] = time_counts()
    batch.wait(running.PATIENCE)
    sample["ended"] = time_counts()
    check_answers(batch.results(), count)
    stage.tally.settle(count)
    return sample


def run(bench):
    count = bench.sized(1_000_000)
    ours = bench.once(measure, count)
    yield Row(f"Enqueueing {count:,}, with no worker", ours["rate"], "jobs/s")
    yield Row("The enqueuer's peak memory", ours["megabytes"], "MB", target=under(200))
    for moment in ("queued", "half run", "ended"):
        yield Row(f"counts(), {moment}", ours[moment], "s", target=at_most(1))
