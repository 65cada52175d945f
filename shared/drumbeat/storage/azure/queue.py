"""The queue port over Queue storage."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from azure.storage.queue.aio import QueueClient

from drumbeat.storage import limits
from drumbeat.storage.azure.failures import Absent
from drumbeat.storage.azure.link import UNTRACED, Link
from drumbeat.storage.ports import Message, Refused

R = TypeVar("R")

_NEVER_EXPIRES = -1


class AzureQueue:
    def __init__(self, link: Link, name: str) -> None:
        limits.check_queue_name(name)
        self._link = link
        self._name = name

    async def send(self, text: str, delay: int = 0) -> None:
        limits.check_message(text, delay)
        client = self._link.clients.queue(self._name)
        await self._link.request_creating(
            "queue",
            "send",
            lambda: client.send_message(
                text, visibility_timeout=delay or None, time_to_live=_NEVER_EXPIRES, **UNTRACED
            ),
            self._name,
            client.create_queue,
        )

    async def receive(self, count: int, invisible_for: int) -> list[Message]:
        limits.check_message_count(count)
        limits.check_delay(invisible_for, least=1)

        async def first_page(client: QueueClient) -> list[Message]:
            pages = client.receive_messages(messages_per_page=count, visibility_timeout=invisible_for, **UNTRACED)
            page = await anext(pages.by_page(), None)
            return [_message(received) async for received in page] if page else []

        return await self._unless_gone("receive", first_page) or []

    async def extend(self, message: Message, invisible_for: int) -> bool:
        limits.check_delay(invisible_for)
        renewed = await self._unless_gone(
            "extend",
            lambda client: client.update_message(
                message.id, message.receipt, visibility_timeout=invisible_for, **UNTRACED
            ),
        )
        if renewed is not None:
            message.receipt = renewed.pop_receipt or ""
        return renewed is not None

    async def delete(self, message: Message) -> None:
        await self._unless_gone("delete", lambda client: client.delete_message(message.id, message.receipt, **UNTRACED))

    async def peek(self, count: int) -> list[Message]:
        limits.check_message_count(count)
        peeked = await self._unless_gone("peek", lambda client: client.peek_messages(count, **UNTRACED))
        return [_message(message) for message in peeked or ()]

    async def count(self) -> int:
        properties = await self._unless_gone("count", lambda client: client.get_queue_properties(**UNTRACED))
        return 0 if properties is None else properties.approximate_message_count or 0

    async def _unless_gone(self, kind: str, send: Callable[[QueueClient], Awaitable[R]]) -> R | None:
        client = self._link.clients.queue(self._name)
        try:
            return await self._link.request("queue", kind, lambda: send(client))
        except (Absent, Refused):
            return None


def _message(sent: Any) -> Message:
    inserted = sent.inserted_on.timestamp()
    return Message(sent.id, sent.content or "", inserted, sent.dequeue_count or 0, sent.pop_receipt or "")
