"""`enqueue_many` of async jobs, and of jobs with a dict or a model, beside Dramatiq's trivial jobs."""

from benchmarks import app
from benchmarks.peers import baselines
from benchmarks.rig import rows, running


def _order(n):
    return {"customer": f"customer-{n}", "items": ["towel", "soap"], "placed": "2027-01-02T15:04:05Z"}


_SHAPES = {
    "async jobs": (app.awaited, lambda n: {"n": n}),
    "jobs with a dict": (app.with_dict, lambda n: {"n": n, "order": _order(n)}),
    "jobs with a pydantic model": (app.with_model, lambda n: {"n": n, "order": app.Order(**_order(n))}),
}


def measure(stage, shape, count):
    job, arguments = _SHAPES[shape]
    running.start(stage)
    return running.time_batch(stage, job, count, map(arguments, range(count)))


def run(bench):
    count, peers = bench.sized(100_000), {baselines.DRAMATIQ: baselines.on_redis(bench)[baselines.DRAMATIQ]}
    for shape in _SHAPES:
        yield from rows.rates(f"enqueue_many, {count:,} {shape}", bench.repeat(measure, shape, count), peers, {})
