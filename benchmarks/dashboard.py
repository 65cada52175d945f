"""Each dashboard page's time and storage requests on Azurite, over a long history.

    python -m benchmarks.dashboard

The real engine makes the history in memory, where it takes seconds, and its rows are then copied to Azurite.
"""

import argparse
import asyncio
import logging
import os
import statistics
import threading
import time
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

from drumbeat import App, Permanent
from drumbeat.bridge import block, on_engine
from drumbeat.dashboard import serving
from drumbeat.engine import layout
from drumbeat.engine.ids import SHARDS
from drumbeat.runner.azurite import Azurite
from drumbeat.storage.ports import MAX_WRITES, Table, Write
from drumbeat.storage.reading import scan
from drumbeat.testing import harness

ROUNDS = 40
BYTES_A_TRANSACTION = 1_500_000

jobs = App("pages")


@jobs.job
def sync(item: int, alone: bool = False) -> int:
    if item % (20 if alone else 5000) == 7:
        raise Permanent(f"Item {item} was refused")
    return item


class Counted:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.requests = 0

    def __getattr__(self, name: str):
        self.requests += 1
        return getattr(self._table, name)


def make_history(total: int, lone: int) -> tuple[Table, str, str]:
    """The table, the newest batch, and the oldest job of a batch."""
    batches, size = [], (total - lone) // ROUNDS
    with harness(jobs, start=datetime.now(UTC) - timedelta(minutes=ROUNDS + 4)) as h:
        for _ in range(ROUNDS):
            batches.append(sync.enqueue_many({"item": item} for item in range(size)))
            for item in range(lone // ROUNDS):
                sync.enqueue(item, alone=True)
            h.advance(60)
        h.advance(240)
        return h.engine.table, batches[-1].id, next(iter(jobs.find(batch=batches[0], limit=1))).id


async def copy(source: Table, target: Table) -> None:
    async def copy_partition(partition: str) -> None:
        writes, size = [], 0
        async for row in scan(source, partition, "a", None):
            writes.append(Write("insert", row.key, row.fields))
            size += sum(len(value) for value in row.fields.values() if isinstance(value, bytes))
            if len(writes) == MAX_WRITES or size > BYTES_A_TRANSACTION:
                await target.write(partition, writes)
                writes, size = [], 0
        if writes:
            await target.write(partition, writes)

    await copy_partition(layout.CONTROL)
    await asyncio.gather(*(copy_partition(layout.partition(shard)) for shard in SHARDS))


def measure(pages: list[str], repeats: int) -> None:
    table = jobs.engine.table = Counted(jobs.engine.table)
    with serving.listen(port=0) as listener:
        server = serving.Server(jobs, listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        connection = HTTPConnection(*listener.getsockname())
        try:
            print(f"{'median':>9} {'slowest':>9} {'requests':>9}  page")
            for page in pages:
                times = []
                for _ in range(repeats):
                    table.requests, began = 0, time.perf_counter()
                    connection.request("GET", page)
                    reply = connection.getresponse()
                    body = reply.read()
                    times.append(1000 * (time.perf_counter() - began))
                    if reply.status != 200:
                        raise SystemExit(f"{page} answered {reply.status}.")
                note = " (stopped early)" if b"stopped early" in body else ""
                print(f"{statistics.median(times):6.0f} ms {max(times):6.0f} ms {table.requests:9}  {page}{note}")
        finally:
            server.should_exit = True
            thread.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=1_000_000, help="finished jobs")
    parser.add_argument("--lone", type=int, default=20_000, help="how many of them have a row of their own")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    logging.disable(logging.CRITICAL)
    for name in ("DRUMBEAT_MODE", "DRUMBEAT_DASHBOARD_TOKEN", "DRUMBEAT_DASHBOARD_READ_TOKEN"):
        os.environ.pop(name, None)
    history, batch, job = make_history(options.jobs, options.lone)
    with Azurite(data=None) as azurite:
        os.environ["AzureWebJobsStorage"] = azurite.connection_string  # noqa: SIM112
        block(on_engine(copy(history, jobs.engine.table)))
        print(f"{jobs.find(state=['succeeded', 'failed']).count():,} finished jobs, {options.lone:,} in their own rows")
        pages = (
            "/ /jobs /jobs?state=succeeded /jobs?state=failed /jobs?state=queued /jobs?text=nowhere "
            "/jobs?tenant=nobody /jobs?state=failed&text=nowhere /failures /confirm/retry?state=failed "
            f"/confirm/retry?text=refused /jobs/{job} /batches /batches/{batch} /jobs?batch={batch} "
            f"/jobs?batch={batch}&text=nowhere /schedules /pauses /messages /run?job=sync"
        )
        measure(pages.split(), options.repeats)


if __name__ == "__main__":
    main()
