"""Whether storage answers, lets this identity do all that a worker does, and agrees about the time."""

import asyncio
import time
from collections.abc import Iterator

from drumbeat.admin.doctor.findings import Finding, from_error, ok, problem, warning
from drumbeat.app import App
from drumbeat.bridge import block, on_engine
from drumbeat.engine.core import Engine
from drumbeat.errors import Unavailable
from drumbeat.storage.ports import Write

# A partition and a queue that no worker reads.
_PROBE = "doctor"
_NOTICEABLE_SKEW = 5
_SIGNATURE_LIFE = 15 * 60


async def _try_table(engine: Engine) -> None:
    await engine.table.write(_PROBE, [Write("upsert", _PROBE)])
    await engine.table.get(_PROBE, _PROBE)
    await engine.table.write(_PROBE, [Write("delete", _PROBE)])


async def _try_queue(engine: Engine) -> None:
    queue = engine.queue(_PROBE, _PROBE)
    await queue.send(_PROBE)
    for message in await queue.receive(32, 30):
        await queue.delete(message)


def check_access(app: App) -> list[Finding]:
    engine = app.engine
    trials = {"tables": (_try_table, "written, read and deleted"), "queues": (_try_queue, "sent, received and deleted")}

    async def attempt(service: str) -> Finding:
        trial, done = trials[service]
        try:
            await trial(engine)
        except Unavailable as error:
            return from_error(service, error)
        return ok(service, f"A test {'row' if service == 'tables' else 'message'} was {done}.")

    async def both() -> list[Finding]:
        return await asyncio.gather(*map(attempt, trials))

    return block(on_engine(both()))


def check_clock(app: App) -> Iterator[Finding]:
    block(on_engine(app.engine.storage.sync_clock()))
    skew = time.time() - app.engine.now()
    text = f"This machine's clock is {abs(skew):,.0f} s {'ahead of' if skew > 0 else 'behind'} the account's."
    fix = "Turn on time synchronisation."
    if abs(skew) > _SIGNATURE_LIFE:
        yield problem("clock", f"{text} Azure refuses requests signed that far off.", fix)
    elif abs(skew) > _NOTICEABLE_SKEW:
        yield warning("clock", f"{text} Drumbeat goes by the account's, but your code and logs do not.", fix)
    else:
        yield ok("clock", f"This machine's is within {_NOTICEABLE_SKEW} s of the account's.")
