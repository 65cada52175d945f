"""What a Functions host does in a simulated process: the timer, and a listener on the queues."""

import asyncio
import math
from contextlib import suppress

from drumbeat import Unavailable

_INVISIBLE_FOR = 600
_MOST_DEQUEUES = 5


async def timer(process):
    drift = process.world.random.uniform(-5, 5) if process.world.hazards.skew else 0.02
    while not process.engine.stopping:
        with suppress(Unavailable):
            await process.app.host.tick()
            process.world.first_tick_at = min(process.world.first_tick_at, process.world.now)
        await asyncio.sleep(60 - (process.world.now - drift) % 60)


async def listen(process, slots):
    world, engine, running, pause = process.world, process.engine, set(), 0.1
    process.app.host.allow(slots, in_all=True)
    process.slots = slots
    lanes = [(lane, world.storage.queue(lane.name)) for lane in process.app.host.lanes]

    async def handle(lane, message):
        queue = engine.queue(lane.queue, lane.priority)
        with suppress(Unavailable):
            if message.dequeue_count > _MOST_DEQUEUES:
                await engine.queue(lane.queue, lane.priority, "-poison").send(message.text)
            else:
                try:
                    await process.app.host.handle(lane, message.text.encode())
                except Unavailable:
                    await queue.extend(message, 0)
                    return
            await queue.delete(message)

    while not engine.stopping:
        pause = min(1.0, pause * 2)
        for lane, stored in lanes:
            if len(running) < slots and (stored.next_at() or math.inf) <= world.now:
                with suppress(Unavailable):
                    queue = engine.queue(lane.queue, lane.priority)
                    for message in await queue.receive(min(8, slots - len(running)), _INVISIBLE_FOR):
                        running.add(task := process.spawn(handle(lane, message)))
                        task.add_done_callback(running.discard)
                        pause = 0.05
        await asyncio.sleep(pause)
    while len(process.tasks) > 2 or running:
        await asyncio.sleep(1)
    process.kill()
    process.killed_at = math.inf  # An orderly stop excuses no repeat.
