"""The textbook design, a row and a message for each job, on the async SDKs. Run as a module, it is the worker.

Enqueue inserts a de-duplication row and sends. A worker gets the row, writes the result by ETag and deletes.
"""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import aiohttp
from azure.core import MatchConditions
from azure.core.pipeline.transport import AioHttpTransport
from azure.data.tables.aio import TableClient
from azure.storage.queue import QueueMessage
from azure.storage.queue.aio import QueueClient

from benchmarks.rig import tally
from benchmarks.rig.callers import CALLERS, in_tasks
from benchmarks.rig.stage import WORKERS, Stage

_IDLE_PAUSE = 0.05
_WARM_UP = 48


@asynccontextmanager
async def connect(tuned: bool) -> AsyncIterator[tuple[TableClient, QueueClient]]:
    """Tuned as Drumbeat is, no request looks up a proxy, makes an id or sets a timer for each read."""
    connection = os.environ["AzureWebJobsStorage"]  # noqa: SIM112

    def options() -> dict[str, Any]:
        if not tuned:
            return {}
        connector = aiohttp.TCPConnector(keepalive_timeout=4)
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)
        return {"transport": AioHttpTransport(session=session, read_timeout=None), "auto_request_id": False}

    async with AsyncExitStack() as stack:
        table = await stack.enter_async_context(TableClient.from_connection_string(connection, "jobs", **options()))
        queue = await stack.enter_async_context(QueueClient.from_connection_string(connection, "jobs", **options()))
        yield table, queue


async def work(tuned: bool) -> None:
    async def run(message: QueueMessage) -> None:
        call = json.loads(message.content)
        row = await table.get_entity(call["partition"], str(call["n"]))
        try:
            row["result"] = getattr(tally, call["job"])(call["n"])
        except ConnectionError:
            await queue.update_message(message, visibility_timeout=0)
        else:
            await table.update_entity(row, etag=row.metadata["etag"], match_condition=MatchConditions.IfNotModified)
            await queue.delete_message(message)
        free.release()

    free = asyncio.Semaphore(CALLERS)
    async with connect(tuned) as (table, queue), asyncio.TaskGroup() as tasks:
        print("Textbook ready", flush=True)
        while True:
            async for message in queue.receive_messages(messages_per_page=32, visibility_timeout=600):
                await free.acquire()
                tasks.create_task(run(message))
            await asyncio.sleep(_IDLE_PAUSE)


def measure(stage: Stage, tuned: bool, count: int, job: str) -> dict[str, float]:
    stage.start_azurite()
    return asyncio.run(_measure(stage, tuned, count, job))


async def _measure(stage: Stage, tuned: bool, count: int, job: str) -> dict[str, float]:
    runs = tally.flaky_runs if job == "flaky" else None

    async def time_jobs(partition: str, count: int) -> dict[str, float]:
        async def enqueue(n: int) -> None:
            await table.create_entity({"PartitionKey": partition, "RowKey": str(n)})
            await queue.send_message(json.dumps({"job": job, "partition": partition, "n": n}))

        with stage.timed() as lap:
            await in_tasks(enqueue, count)
            await asyncio.to_thread(stage.tally.wait, count, runs)
            while (await queue.get_queue_properties()).approximate_message_count:
                await asyncio.sleep(0.01)
        rows = table.query_entities(f"PartitionKey eq '{partition}'")
        results = {int(row["RowKey"]): row["result"] async for row in rows}
        tally.check_answers((results[n] for n in range(count)), count)
        stage.tally.settle(count, runs)
        return lap.per(count)

    async with connect(tuned) as (table, queue):
        await table.create_table()
        await queue.create_queue()
        stage.python(__name__, "tuned" if tuned else "defaults", ready="Textbook ready", copies=WORKERS)
        await time_jobs("warm", _WARM_UP)
        return await time_jobs("timed", count)


if __name__ == "__main__":
    asyncio.run(work(sys.argv[1] == "tuned"))
