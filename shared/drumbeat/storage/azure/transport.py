"""The HTTP session under the SDKs' clients."""

import ssl
import urllib.request
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from azure.core.pipeline.transport import AioHttpTransport

from drumbeat.storage.azure.clock import AccountClock

CONNECT_TIMEOUT = 3


class Transport(AioHttpTransport):  # type: ignore[misc]  # The SDK exports it lazily, untyped.
    """Reads proxy settings once, where aiohttp would for every request, and shows each reply to the clock."""

    def __init__(self, endpoint: str, clock: AccountClock, *, local: bool) -> None:
        connector = aiohttp.TCPConnector(
            keepalive_timeout=2 if local else 30,  # Azurite hangs up after 5 idle seconds, counted from its side.
            ssl=ssl.create_default_context() if endpoint.startswith("https:") else True,
        )
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)
        # Each request has a deadline as a whole, so a timer for each read would only cost.
        super().__init__(session=session, connection_timeout=CONNECT_TIMEOUT, read_timeout=None)
        self._clock = clock
        self._proxy = None if local else _proxy_for(endpoint)

    async def send(self, request: Any, **options: Any) -> Any:
        sent_at = self._clock.monotonic()
        response = await super().send(request, proxy=self._proxy, **options)
        # A proxy's own error page has no request id, and its Date is not the account's.
        if "x-ms-request-id" in response.headers and (date := response.headers.get("Date")):
            self._clock.observe(_seconds(date), sent_at)
        return response


@lru_cache(maxsize=4)
def _seconds(date: str) -> float:
    return parsedate_to_datetime(date).timestamp()


def _proxy_for(endpoint: str) -> str | None:
    url = urlsplit(endpoint)
    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(url.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
