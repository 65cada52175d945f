"""One queue function's listener, by the rules of the Functions host's queue trigger."""

import asyncio
import base64
import logging
import math
import random
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any

from azure.functions.queue import QueueMessage

from drumbeat.errors import Unavailable
from drumbeat.host_json import HostJson
from drumbeat.runner.appetite import Appetite
from drumbeat.runner.shift import Shift
from drumbeat.runner.slots import Slots
from drumbeat.storage.ports import Message, Storage
from drumbeat.times import moment

INVISIBLE_FOR = 600
_RENEW_AFTER = 300
_RENEW_AGAIN_AFTER = 30
_SHORTEST_PAUSE = 0.1

QueueFunction = Callable[[QueueMessage], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)


def back_off(longest: float) -> Iterator[float]:
    """The pauses after each of a series of empty polls."""
    pause, step = _SHORTEST_PAUSE, _SHORTEST_PAUSE
    while pause < longest:
        yield pause
        pause, step = _SHORTEST_PAUSE + step * random.uniform(0.8, 1.2), step * 2
    while True:
        yield longest


class Listener:
    def __init__(
        self,
        storage: Storage,
        queue_name: str,
        function: QueueFunction,
        rules: HostJson,
        shift: Shift,
        slots: Slots,
        appetite: Appetite | None = None,
        rank: int = 0,
    ) -> None:
        self._name = queue_name
        self._queue = storage.queue(queue_name)
        self._poison_queue = storage.queue(f"{queue_name}-poison")
        self._function = function
        self._rules = rules
        self._shift = shift
        self._slots = slots
        self._rank = rank
        self._appetite = appetite
        self._in_hand = 0
        self._one_ended = asyncio.Event()
        self._found_nothing = False

    @property
    def idle(self) -> bool:
        """It holds no message, and none has been seen since it last ended one."""
        return self._found_nothing and not self._in_hand

    async def listen(self) -> None:
        """Return once the shift has ended and every message in hand is settled."""
        pauses, appetite = back_off(self._rules.max_polling_interval), self._appetite
        async with asyncio.TaskGroup() as tasks:
            while not self._shift.ended:
                room = await appetite.room(self._rules.batch_size) if appetite else self._rules.batch_size
                messages = await self._slots.fill(self._receive, room, self._rank)
                handlings = [tasks.create_task(self._process(message)) for message in messages]
                if appetite:
                    appetite.took(handlings, after_a_lull=self.idle)
                self._in_hand += len(messages)
                self._found_nothing = not messages
                if not messages:
                    await self._shift.rest_unless_called(self._name, next(pauses))
                    continue
                pauses = back_off(self._rules.max_polling_interval)
                while self._in_hand > self._rules.new_batch_threshold:
                    self._one_ended.clear()
                    await self._one_ended.wait()

    async def _receive(self, count: int) -> list[Message]:
        if self._shift.ended:
            return []
        return await self._shift.insist(lambda: self._queue.receive(count, INVISIBLE_FOR)) or []

    async def _process(self, message: Message) -> None:
        try:
            await self._settle(message)
        finally:
            self._in_hand -= 1
            self._found_nothing = False
            self._slots.release()
            self._one_ended.set()

    async def _settle(self, message: Message) -> None:
        tries = self._rules.max_dequeue_count
        if (body := self._decode(message.text)) is None:
            await self._poison(message, "it is not base64")
        elif message.dequeue_count > tries:
            await self._poison(message, f"it has been received more than {tries} times")
        elif await self._invoke(message, body):
            await self._shift.insist(lambda: self._queue.delete(message))
        elif message.dequeue_count == tries:
            await self._poison(message, f"it has failed {tries} times")
        else:
            delay = math.ceil(self._rules.visibility_timeout)
            await self._shift.insist(lambda: self._queue.extend(message, delay))

    def _decode(self, text: str) -> bytes | None:
        if self._rules.message_encoding == "none":
            return text.encode()
        with suppress(ValueError):
            return base64.b64decode("".join(text.split()), validate=True)
        return None

    async def _invoke(self, message: Message, body: bytes) -> bool:
        argument = QueueMessage(  # type: ignore[no-untyped-call]
            id=message.id,
            body=body,
            dequeue_count=message.dequeue_count,
            insertion_time=moment(message.inserted),
            pop_receipt=message.receipt,
        )
        invocation = asyncio.create_task(self._function(argument))
        renew_after: float | None = _RENEW_AFTER
        while not (await asyncio.wait([invocation], timeout=renew_after))[0]:
            renew_after = await self._renew(message)
        error = asyncio.CancelledError() if invocation.cancelled() else invocation.exception()
        if isinstance(error, Unavailable):
            self._shift.complain(error)
        elif error:
            log.error("Message %s on %s failed.", message.id, self._name, exc_info=error)
        return error is None

    async def _renew(self, message: Message) -> float | None:
        """Keep the message hidden, and say when to do so next: never, once it is someone else's."""
        try:
            return _RENEW_AFTER if await self._queue.extend(message, INVISIBLE_FOR) else None
        except Unavailable as error:
            self._shift.complain(error)
            return _RENEW_AGAIN_AFTER

    async def _poison(self, message: Message, reason: str) -> None:
        async def move() -> None:
            await self._poison_queue.send(message.text)
            await self._queue.delete(message)

        log.warning("Moving message %s to %s-poison: %s.", message.id, self._name, reason)
        await self._shift.insist(move)
