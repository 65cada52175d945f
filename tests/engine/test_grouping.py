"""Calls that overlap share writes. Time is virtual, and each write takes 10 ms of it."""

import asyncio
from random import Random
from statistics import mean

import pytest

from drumbeat import App
from drumbeat.engine.grouping import GroupCommit
from drumbeat.errors import Unavailable
from tests.simulation.world import Process, simulated

WRITE = 0.01


class Writer:
    def __init__(self, gathers=True, capacity=1000):
        self.group = GroupCommit(capacity, gathers)
        self.sizes, self.waits = [], []

    async def flush(self, requests):
        self.sizes.append(len(requests))
        await asyncio.sleep(WRITE)
        return requests

    async def call(self, n):
        now = asyncio.get_running_loop().time
        began = now()
        assert await self.group.submit("kind", n, self.flush) == n
        self.waits.append(now() - began)

    async def in_loops(self, callers, rounds=50):
        async def caller(number):
            for n in range(rounds):
                await asyncio.sleep(0.0001 * (number + 1))
                await self.call(n)

        await asyncio.gather(*map(caller, range(callers)))

    async def at_random(self, rate):
        random = Random(1)
        async with asyncio.TaskGroup() as calls:
            for n in range(2000):
                await asyncio.sleep(random.expovariate(rate))
                calls.create_task(self.call(n))


def in_virtual_time(work):
    with simulated(0) as world:
        return world.finish(Process(world, "judge", lambda process: App("grouping")), work)


@pytest.mark.parametrize("callers", [2, 16])
def test_callers_in_loops_share_each_write_where_they_would_take_turns(callers):
    gathering, turns = Writer(), Writer(gathers=False)
    for writer in (gathering, turns):
        in_virtual_time(writer.in_loops(callers))
    assert len(gathering.sizes) <= 52 and len(turns.sizes) == 100


def test_a_caller_that_is_alone_never_waits():
    writer = Writer()
    in_virtual_time(writer.in_loops(1))
    assert max(writer.waits) == pytest.approx(WRITE)


@pytest.mark.parametrize("rate", [50, 300, 3000])
def test_callers_that_do_not_come_back_are_seldom_waited_for(rate):
    gathering, turns = Writer(), Writer(gathers=False)
    for writer in (gathering, turns):
        in_virtual_time(writer.at_random(rate))
    assert mean(gathering.waits) < 1.05 * mean(turns.waits)


def test_a_backlog_leaves_with_no_pause():
    async def burst():
        await asyncio.gather(*map(writer.call, range(50)))

    writer = Writer(capacity=10)
    in_virtual_time(burst())
    assert writer.sizes == [10] * 5 and max(writer.waits) == pytest.approx(5 * WRITE)


def test_an_outage_fails_those_in_line_too():
    async def fail(requests):
        tries.append(requests)
        await asyncio.sleep(WRITE)
        raise Unavailable("No answer.")

    async def burst():
        return await asyncio.gather(*(group.submit("kind", n, fail) for n in range(3)), return_exceptions=True)

    group, tries = GroupCommit(1, gathers=True), []
    assert [type(error) for error in in_virtual_time(burst())] == [Unavailable] * 3 and tries == [[0]]
