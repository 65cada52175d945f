"""The monthly bill, from counted requests and executions. The time that the jobs themselves take comes on top.

Prices are US list prices for locally redundant storage and Flex Consumption, from third parties' pages.
Idle, each queue is polled once a second all month, which is the most that the shipped host.json can cost.
"""

from benchmarks.peers import baselines
from benchmarks.rig.figures import Row, Spread
from benchmarks.scenarios import bulk, concurrent, idle_tick, single

QUEUE_REQUEST, TABLE_REQUEST = 0.004 / 10_000, 0.00036 / 10_000
EXECUTION, FREE_EXECUTIONS = 0.40 / 1_000_000, 250_000
GB_SECOND, FREE_GB_SECONDS = 0.000026, 100_000
_SECONDS = 30 * 24 * 3600
_TICKS = _SECONDS / 60
_GB_SECONDS_A_TICK = 2  # A 2 GB instance, for the shortest period that is billed.
_LANES = 3


def bill(jobs, figures, lanes, ticks=0, tick_requests=0):
    requests, queue, messages = (jobs * figures[kind].median for kind in ("requests", "queue", "messages"))
    dollars = (
        (queue + lanes * _SECONDS) * QUEUE_REQUEST
        + (requests - queue + ticks * tick_requests) * TABLE_REQUEST
        + max(0, messages + ticks - FREE_EXECUTIONS) * EXECUTION
        + max(0, ticks * _GB_SECONDS_A_TICK - FREE_GB_SECONDS) * GB_SECOND
    )
    return Spread((dollars,))


def run(bench):
    tick = bench.once(idle_tick.measure, idle_tick.size(bench))["history"].median
    textbook = baselines.textbooks(bench)["Textbook, tuned"]
    ways = {
        "in batches": bench.repeat(bulk.measure, bench.sized(bulk.JOBS)),
        "from 16 callers": bench.repeat(concurrent.from_tasks, bench.sized(concurrent.JOBS)),
        "one at a time": bench.repeat(single.measure, bench.sized(single.JOBS)),
    }
    cases = [("Idle", 0, textbook)]
    cases += [(f"{jobs:,} jobs, {way}", jobs, ours) for jobs in (10**6, 10**8) for way, ours in ways.items()]
    for path, jobs, ours in cases:
        yield Row(path, bill(jobs, ours, _LANES, _TICKS, tick), "$ a month", "Textbook", bill(jobs, textbook, 1))
