"""The platform's scaling formula over one batch of slow jobs: the real engine, in memory, on a virtual clock.

The formula asks for ceil(queue length / (batchSize + newBatchThreshold)) instances, and none if a peek shows no
message. How often it is applied and how long an instance takes to start are assumptions.
"""

import asyncio
import math

from benchmarks.rig import running
from benchmarks.rig.figures import Row, at_least
from benchmarks.rig.tally import answer, check, check_answers
from drumbeat import App

_JOB_SECONDS, _SCALE_EVERY, _COLD_START, _MOST_INSTANCES = 10, 10, 5, 100


def measure(stage, count):
    from tests.simulation import hosts
    from tests.simulation.world import Process, simulated

    def make_app(process):
        jobs = App("burst")

        @jobs.job
        async def slow(n: int) -> int:
            await asyncio.sleep(_JOB_SECONDS)
            ends.append(world.elapsed)
            return answer(n)

        return jobs

    async def serve(instance):
        await asyncio.sleep(_COLD_START)
        await hosts.listen(instance, slots)

    async def wanted():
        return math.ceil(await queue.count() / slots) if await queue.peek(1) else 0

    async def results():
        await batch.wait.aio()
        return await batch.results.aio()

    ends, instances, widest_at, slots = [], 0, 0, running.slots()
    with simulated(0) as world:
        client = Process(world, "timer", make_app)
        client.spawn(hosts.timer(client))
        batch = world.finish(client, client.app.jobs["slow"].enqueue_many.aio(running.numbered(count)))
        queue = client.engine.queue("default", "normal")
        while len(ends) < count and world.elapsed < 3600:
            for _ in range(min(world.finish(client, wanted()), _MOST_INSTANCES) - instances):
                instance = Process(world, "worker", make_app)
                instance.spawn(serve(instance))
                instances, widest_at = instances + 1, world.elapsed
            world.run(_SCALE_EVERY)
        check("Runs", len(ends), count)
        check_answers(world.finish(client, results()), count)
    most = min(math.ceil(count / slots), _MOST_INSTANCES)
    ideal = _COLD_START + _JOB_SECONDS * math.ceil(count / (most * slots))
    return {"instances": instances, "most": most, "widest at": widest_at, "seconds": max(ends), "ideal": ideal}


def run(bench):
    count = bench.sized(10_000)
    path, ours = f"{count:,} jobs of {_JOB_SECONDS} s", bench.once(measure, count)
    yield Row(path, ours["instances"], "instances", "With a message a job", ours["most"], at_least(0.9))
    yield Row(path, ours["widest at"], "s until the last instance is asked for")
    yield Row(path, ours["seconds"], "s in all", "With a message a job, at best", ours["ideal"])
