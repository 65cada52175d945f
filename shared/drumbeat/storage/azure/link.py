"""The way to one account: its clients, and the single try that every request gets."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
from azure.data.tables.aio import TableClient
from azure.storage.queue.aio import QueueClient

from drumbeat.storage.azure.account import SERVICES, Account, Service
from drumbeat.storage.azure.clock import AccountClock
from drumbeat.storage.azure.credentials import Credential, SharedToken
from drumbeat.storage.azure.failures import SDK_ERRORS, Absent, translate
from drumbeat.storage.azure.transport import Transport
from drumbeat.storage.ports import Refused

R = TypeVar("R")

REQUEST_TIMEOUT = 15.0
# A small request that stalls is given up in time for another try within an enqueue's deadline.
_SMALL_REQUEST_TIMEOUT = 4.0
# The SDK's default is newer than any Azurite knows, and nothing here needs it.
_QUEUE_API_VERSION = "2021-02-12"

# The SDKs log each request twice at INFO, which the Functions host would send on and bill for.
_http_log = logging.getLogger("drumbeat.storage.http")
_http_log.setLevel(logging.WARNING)
# Likewise their spans, which only an option on each call turns off.
UNTRACED: dict[str, Any] = {"tracing_options": {"enabled": False}}


class Clients:
    """All that belongs to one event loop."""

    def __init__(self, account: Account, credential: Credential | None, clock: AccountClock) -> None:
        self.loop = asyncio.get_running_loop()
        self.syncing = asyncio.Lock()
        self.creating = asyncio.Lock()
        self._endpoints = account.endpoints
        self._credential = _signer(account, credential)
        self._transports = {
            service: Transport(account.endpoints[service], clock, local=account.is_local(service))
            for service in SERVICES
        }
        self._tables: dict[str, TableClient] = {}
        self._queues: dict[str, QueueClient] = {}

    def table(self, name: str) -> TableClient:
        if name not in self._tables:
            self._tables[name] = TableClient(self._endpoints["table"], name, **self._options("table"))
        return self._tables[name]

    def queue(self, name: str) -> QueueClient:
        if name not in self._queues:
            self._queues[name] = QueueClient(
                self._endpoints["queue"], name, api_version=_QUEUE_API_VERSION, **self._options("queue")
            )
        return self._queues[name]

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()
        if isinstance(self._credential, SharedToken):
            await self._credential.close()

    def _options(self, service: Service) -> dict[str, Any]:
        return {
            "credential": self._credential,
            "transport": self._transports[service],
            "retry_total": 0,
            "permit_redirects": False,
            "auto_request_id": False,
            "logger": _http_log,
        }


def _signer(account: Account, given: Credential | None) -> object:
    if account.key:
        return AzureNamedKeyCredential(account.name, account.key)
    return AzureSasCredential(account.sas) if account.sas else SharedToken(account.setting, given)


class Link:
    def __init__(self, account: Account, credential: Credential | None) -> None:
        self.account = account
        self.clock = AccountClock()
        self.requests: Counter[str] = Counter()
        self._credential = credential
        self._clients: Clients | None = None
        self._retired: list[Clients] = []
        self._creations: Counter[tuple[Service, str]] = Counter()

    @property
    def clients(self) -> Clients:
        if self._clients and self._clients.loop is not asyncio.get_running_loop():
            # After a fork. They are kept, since collecting them would close the parent's connections.
            self._retired.append(self._clients)
            self._clients = None
        if self._clients is None:
            self._clients = Clients(self.account, self._credential, self.clock)
        return self._clients

    async def request(self, service: Service, kind: str, send: Callable[[], Awaitable[R]], small: bool = True) -> R:
        self.requests[f"{service}.{kind}"] += 1
        try:
            async with asyncio.timeout(min(REQUEST_TIMEOUT, _SMALL_REQUEST_TIMEOUT) if small else REQUEST_TIMEOUT):
                return await send()
        except SDK_ERRORS as error:
            failure = translate(error, self.account, service, self.clock.skew())
        raise failure  # Out here, the SDK's error is not even its context.

    async def request_creating(
        self,
        service: Service,
        kind: str,
        send: Callable[[], Awaitable[R]],
        name: str,
        create: Callable[..., Awaitable[object]],
        small: bool = True,
    ) -> R:
        """A write that makes its table or queue if need be: once, however many find it missing together."""
        creations = self._creations[service, name]
        with suppress(Absent):
            return await self.request(service, kind, send, small)
        async with self.clients.creating:
            if self._creations[service, name] == creations:
                with suppress(Refused):  # Another process made it first.
                    await self.request(service, "create", lambda: create(**UNTRACED), small=False)
                self._creations[service, name] += 1
        return await self.request(service, kind, send, small)

    async def close(self) -> None:
        clients, self._clients = self._clients, None
        if clients and clients.loop is asyncio.get_running_loop():
            await clients.close()
        elif clients:
            self._retired.append(clients)
