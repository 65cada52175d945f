"""Queue messages. They only wake workers: losing or repeating one changes no job."""

import asyncio
import base64
import math
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from drumbeat.engine import layout, packing
from drumbeat.engine.core import Engine, log
from drumbeat.engine.ids import SHARDS
from drumbeat.engine.span import Head, Item, Span, Time
from drumbeat.errors import Unavailable

_LONGEST_DELAY = 6 * 86_400
_LARGEST_CARRIED = 8_000
_MOST_NAPS = 4


class _Message(Struct, frozen=True, omit_defaults=True, kw_only=True):
    drumbeat: int  # The format's version.


class RunSpan(_Message, frozen=True, tag="run"):
    shard: Annotated[int, Meta(ge=0, lt=len(SHARDS))]
    key: Annotated[str, Meta(pattern=layout.SPAN_KEY)]
    # A small span rides along, which saves reading it. Its ETag says whether it is still true.
    etag: Annotated[str, Meta(pattern=r"\A(W/)?[!-~]{0,200}\Z")] = ""
    carried: bytes = b""

    def span(self) -> Span | None:
        try:
            head, items = packing.decode(self.carried, tuple[Head, list[Item]])
        except packing.Unreadable:
            return None
        return Span(self.shard, self.key, head, items, self.etag) if items and len(self.etag) > 1 else None


class OpenGate(_Message, frozen=True, tag="open"):
    gate: Annotated[str, Meta(pattern=r"\A[a-z]\.[0-9a-f-]{1,40}\Z")]
    at: Time = 0


class FireSchedules(_Message, frozen=True, tag="fire"):
    at: Time


Message = RunSpan | OpenGate | FireSchedules
_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


def parse(body: bytes) -> Message:
    """Messages are sent as base64, which the host undoes or not, as its messageEncoding says."""
    try:
        return _DECODER.decode(body if body.startswith(b"{") else base64.b64decode(body, validate=True))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise packing.Unreadable(str(error)) from error


async def send(engine: Engine, queue: str, priority: str, message: Message, delay: float = 0) -> None:
    text = base64.b64encode(msgspec.json.encode(message)).decode()
    try:
        await engine.queue(queue, priority).send(text, math.ceil(min(max(0, delay - 1e-4), _LONGEST_DELAY)))
    except Unavailable as error:
        log.warning("A message could not be sent, so the tick will send it: %s", error)


async def wake_worker(engine: Engine, span: Span, delay: float = 0) -> None:
    head = span.head
    message = RunSpan(span.shard, span.key, drumbeat=layout.FORMAT)
    small = len(span.items) <= 100 and sum(len(item.args) for item in span.items) < _LARGEST_CARRIED
    if small and span.etag and len(carried := packing.encode((head, span.items))) < 2 * _LARGEST_CARRIED:
        message = RunSpan(span.shard, span.key, span.etag, carried, drumbeat=layout.FORMAT)
    await send(engine, head.queue, head.priority, message, max(delay, head.sent - engine.now()))


async def send_timed(engine: Engine, queue: str, message: OpenGate | FireSchedules) -> None:
    """Delays are whole seconds, so this arrives just early, for `arrive` to wait out the rest."""
    delay = message.at - engine.now()
    await send(engine, queue, "high", message, math.floor(delay) if engine.tuning.clock_runs else delay)


async def arrive(engine: Engine, queue: str, message: OpenGate | FireSchedules) -> bool:
    """True once a timed message's time has come. False if it has been sent on instead."""
    early = message.at - engine.now()
    if early <= 0:
        return True
    if not (early <= 1 and engine.tuning.clock_runs and engine.naps < _MOST_NAPS):
        await send(engine, queue, "high", message, early)
        return False
    engine.naps += 1
    try:
        await asyncio.sleep(early + 0.002)
    finally:
        engine.naps -= 1
    return True
