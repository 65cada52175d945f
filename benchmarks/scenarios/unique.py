"""A producer of unique jobs with results, run twice. Both runs are set against the textbook's first, its faster."""

from benchmarks import app
from benchmarks.peers import baselines
from benchmarks.rig import rows, running
from benchmarks.rig.tally import answer, check, check_answers

_TURNS = "first", "second"


def measure(stage, count):
    running.start(stage)
    sample = {}
    for turn in _TURNS:
        with stage.timed() as lap:
            producer = app.produce.enqueue(count)
            stage.tally.wait(count)
            batch = app.jobs.batch(producer.result(running.PATIENCE))
            batch.wait(running.PATIENCE)
        check_answers(batch.results(), count)
        check("The latest result", app.unique.latest(count - 1).value, answer(count - 1))
        stage.tally.settle(count)
        sample |= {f"{turn} {name}": value for name, value in lap.per(count).items()}
    return sample


def run(bench):
    count = bench.sized(10_000)
    both, textbooks = bench.repeat(measure, count), baselines.textbooks(bench)
    for turn in _TURNS:
        path = f"A producer of {count:,} unique jobs, {turn} run"
        ours = {name: both[f"{turn} {name}"] for name in ("rate", "requests")}
        yield from rows.rates(path, ours, textbooks, dict.fromkeys(textbooks, 6))
        yield rows.requests(path, ours)
