from random import Random

import pytest

from drumbeat.errors import Unavailable
from drumbeat.storage.memory import Faults, MemoryStorage
from drumbeat.storage.ports import Refused, Rejected, Write
from drumbeat.storage.retrying import RetryingStorage


async def test_passing_faults_are_ridden_out():
    storage = MemoryStorage(faults=Faults(Random(1), throttling=0.5))
    queue = RetryingStorage(storage, [0] * 30).queue("abc")
    for _ in range(20):
        await queue.send("a")
    assert await queue.count() == 20 < storage.requests["queue.send"]


@pytest.mark.parametrize(("pauses", "tries"), [([0, 0], 3), ([0, 3600], 2)])
async def test_it_gives_up_when_tries_or_time_run_out(pauses, tries):
    storage = MemoryStorage()
    storage.down = True
    with pytest.raises(Unavailable, match="Storage is down"):
        await RetryingStorage(storage, pauses).table("abc").get("p", "a")
    assert storage.requests.total() == tries


async def test_a_write_can_be_refused_by_its_own_first_try():
    storage = MemoryStorage(faults=Faults(lost_replies=1))
    table = RetryingStorage(storage, [0] * 5).table("abc")
    with pytest.raises(Refused):
        await table.write("p", [Write("insert", "a")])
    with pytest.raises(Rejected):
        await table.write("p", [Write("insert", "a/b")])
    assert storage.requests == {"table.insert": 2}
