"""A million cached reads of a thousand keys, skewed by Zipf's law, over ten minutes of the virtual clock."""

import asyncio
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from random import Random

from benchmarks.rig.figures import Row, at_most
from benchmarks.rig.tally import answer, check
from drumbeat import App
from drumbeat.testing import harness

_KEYS, _TTL, _STEPS, _STEP = 1000, 120, 300, 2
_STATUSES = "fresh", "stale", "miss"


def measure(stage, count):
    jobs, computed = App("replay"), defaultdict(list)

    @jobs.cached(ttl=_TTL, deadline=60)
    def quote(key: int) -> int:
        computed[key].append(h.now.timestamp())
        return answer(key)

    async def replay():
        for _ in range(_STEPS):
            keys = random.choices(range(_KEYS), cum_weights=weights, k=count // _STEPS)
            for key, read in zip(keys, await asyncio.gather(*map(quote.get.aio, keys)), strict=True):
                check("A read", read.value, None if read.status == "miss" else answer(key))
                seen[read.status] += 1
                seen["late misses"] += read.status == "miss" and key in computed
            await h.drain.aio()
            h.outage(_STEP)

    random, weights, seen = Random(0), list(accumulate(1 / rank for rank in range(1, _KEYS + 1))), Counter()
    with harness(jobs) as h:
        asyncio.run(replay())
    reads = sum(seen[status] for status in _STATUSES)
    early = sum(later - earlier < _TTL for times in computed.values() for earlier, later in pairwise(times))
    return {status: 100 * seen[status] / reads for status in _STATUSES} | {"late": seen["late misses"], "early": early}


def run(bench):
    ours = bench.once(measure, bench.sized(1_000_000, least=_STEPS))
    for status in _STATUSES:
        yield Row(status.capitalize(), ours[status], "% of reads")
    yield Row("After a key's first fill", ours["late"], "misses", target=at_most(0))
    yield Row("Within a TTL of the key's last", ours["early"], "computations", target=at_most(0))
