from random import Random

import pytest

from drumbeat.storage.memory import Faults, MemoryStorage
from drumbeat.storage.ports import Write
from drumbeat.storage.reading import get_many, past, scan, take


async def filled(keys, faults=None):
    storage = MemoryStorage(faults=faults)
    for key in keys:
        await storage.table("abc").write("p", [Write("insert", key, {"odd": int(key) % 2 == 1})])
    storage.requests.clear()
    return storage, storage.table("abc")


def test_past_bounds_a_prefix():
    assert "ab" < "ab\U0010ffff" < past("ab") <= "ac"


@pytest.mark.parametrize("seed", range(20))
async def test_reads_are_whole_whatever_the_pages(seed):
    random = Random(seed)
    every = [str(n) for n in range(400)]  # Some are prefixes of others.
    stored = sorted(random.sample(every, random.randint(0, 300)))
    _, table = await filled(stored, Faults(random, empty_pages=0.3, short_pages=0.5))

    assert [row.key async for row in scan(table, "p", "", None, page_size=17)] == stored
    count = random.randint(0, 120)
    taken = await take(table, "p", "2", "8", count, where=[("odd", "eq", True)])
    assert [row.key for row in taken] == [key for key in stored if "2" <= key < "8" and int(key) % 2][:count]
    wanted = random.choices(every, k=random.choice([0, 3, 5, 30, 500]))
    assert set(await get_many(table, "p", wanted)) == set(wanted) & set(stored)


async def test_get_many_reads_neighbours_by_range_and_scattered_keys_singly():
    keys = [f"{n:04}" for n in range(3000)]
    storage, table = await filled(keys)
    assert len(await get_many(table, "p", keys[500:1000])) == 500
    assert storage.requests == {"table.query": 1}
    storage.rows_read = 0
    assert len(await get_many(table, "p", keys[::300])) == 10
    assert storage.rows_read <= 30
