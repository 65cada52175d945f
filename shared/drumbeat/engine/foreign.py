"""Messages that are not Drumbeat's, or that the host gave up on: kept for an operator to see."""

import base64
import re
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from drumbeat.engine import documents, layout, messages
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine, log
from drumbeat.engine.ids import newest_first
from drumbeat.engine.packing import Unreadable
from drumbeat.engine.span import Time
from drumbeat.storage.ports import MAX_PAGE, Message, Write
from drumbeat.storage.reading import past, take

_PREFIX = "message|"


class Kept(Struct, frozen=True):
    id: str
    kind: Literal["foreign", "poisoned"]
    queue: str
    priority: str
    time: Time
    body: bytes


def _without_arguments(body: bytes) -> bytes:
    """A message of Drumbeat's own may carry a span, and so a secret."""
    text = body
    with suppress(ValueError):
        text = base64.b64decode(body, validate=True)
    return re.sub(rb'"carried":"[^"]*"?', b'"carried":"..."', text) if b'"drumbeat":' in text else body


async def keep(engine: Engine, queue: str, priority: str, kind: Literal["foreign", "poisoned"], body: bytes) -> None:
    now, body = engine.now(), _without_arguments(body)
    kept = Kept(engine.ids.group(now), kind, queue, priority, now, body)
    await engine.table.write(layout.CONTROL, [Write("upsert", _PREFIX + kept.id, documents.columns(kept))])
    log.warning("A %s message on queue %r was set aside. `drumbeat messages` shows it.", kind, queue)


async def collect_poison(engine: Engine, queue: str, priority: str) -> bool:
    """A poisoned message of Drumbeat's own loses no job, since repair sends another. True if more may wait."""
    poison = engine.queue(queue, priority, "-poison")

    async def move(message: Message) -> None:
        body = message.text.encode(errors="backslashreplace")
        try:
            messages.parse(body)
        except Unreadable:
            await keep(engine, queue, priority, "foreign", body)
        else:
            await keep(engine, queue, priority, "poisoned", body)
        await poison.delete(message)

    return len(await each(await poison.receive(32, 60), move)) == 32


async def newest(engine: Engine, most: int) -> list[Kept]:
    rows = await take(engine.table, layout.CONTROL, _PREFIX, past(_PREFIX), most)
    return [kept for row in rows if (kept := documents.read(row, Kept))]


async def discard(engine: Engine, message_id: str) -> None:
    await engine.table.write(layout.CONTROL, [Write("delete", _PREFIX + message_id)])


async def purge_old(engine: Engine) -> None:
    start = _PREFIX + newest_first(engine.now() - engine.catalog.failed_retention)
    rows = await take(engine.table, layout.CONTROL, start, past(_PREFIX), MAX_PAGE, select=["format"])
    await each(rows, lambda row: discard(engine, row.key.removeprefix(_PREFIX)))
