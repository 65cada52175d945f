"""A loopback HTTP proxy in front of Azurite, which counts requests and spoils those it is told to."""

import asyncio
import re
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

_ENDPOINT = re.compile(r"(Queue|Table)Endpoint=http://([^:/]+):(\d+)")


class Request(NamedTuple):
    service: str  # "queue" or "table"
    method: str
    target: str
    body: bytes


@dataclass
class _Fault:
    replies: dict[str, bytes] | None  # By service. None forwards the request, then hangs up.
    times: float
    when: object


class Proxy:
    """Runs on a thread of its own, so it serves blocking callers and other processes too.

    with Proxy(azurite.connection_string) as proxy:
        proxy.drop_replies(1, when=lambda request: request.method == "POST")
        connect(proxy.connection_string)
    """

    def __init__(self, connection_string):
        self.connection_string = connection_string
        self.delay = 0.0  # Seconds added to each request.
        self.requests = Counter()  # By service and method, as in "table.POST".
        self._faults = []

    def drop_replies(self, times=1, when=None):
        """Let the request be applied, then hang up. aiohttp repeats a GET, PUT or DELETE once by itself."""
        self._faults.append(_Fault(None, times, when))

    def answer(self, status=503, code="ServerBusy", times=1, when=None):
        """Answer with an error, and forward nothing. `times` may be `math.inf`."""

        def reply(service, kind, body):
            head = f"HTTP/1.1 {status} Error\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
            return service, (head + body).encode()

        as_json = f'{{"odata.error":{{"code":"{code}","message":{{"value":"No."}}}}}}'
        as_xml = f"<Error><Code>{code}</Code><Message>No.</Message></Error>"
        replies = dict([reply("table", "application/json", as_json), reply("queue", "application/xml", as_xml)])
        self._faults.append(_Fault(replies, times, when))

    def heal(self):
        self._faults = []
        self.delay = 0.0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._servers = []
        self._conversations = set()
        self.connection_string = _ENDPOINT.sub(self._listen, self.connection_string)
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _listen(self, endpoint):
        service, host, port = endpoint.groups()
        accept = partial(self._accept, service.lower(), host, int(port))
        server = self._loop.run_until_complete(asyncio.start_server(accept, "127.0.0.1", 0))
        self._servers.append(server)
        return f"{service}Endpoint=http://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def _stop(self):
        for server in self._servers:
            server.close()
        for conversation in self._conversations:
            conversation.cancel()
        await asyncio.gather(*self._conversations, return_exceptions=True)

    def _accept(self, *args):
        conversation = asyncio.create_task(self._converse(*args))
        self._conversations.add(conversation)
        conversation.add_done_callback(self._conversations.discard)

    async def _converse(self, service, host, port, from_client, to_client):
        to_server = relay = None
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                from_server, to_server = await asyncio.open_connection(host, port)
                muted = asyncio.Event()
                relay = asyncio.create_task(_relay(from_server, to_client, muted))
                while True:
                    request, raw = await _read_request(service, from_client)
                    self.requests[f"{service}.{request.method}"] += 1
                    await asyncio.sleep(self.delay)
                    fault = self._fault_for(request)
                    if fault and fault.replies:
                        to_client.write(fault.replies[service])
                        continue
                    if fault:
                        muted.set()
                    to_server.write(raw)
        finally:
            for end in filter(None, (to_client, to_server)):
                end.close()
            if relay:
                await relay

    def _fault_for(self, request):
        for fault in self._faults:
            if fault.times > 0 and (fault.when is None or fault.when(request)):
                fault.times -= 1
                return fault
        return None


async def _read_request(service, reader):
    line, headers = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n", 1)
    method, target, version = line.decode().split()
    length = re.search(rb"(?im)^content-length: *(\d+)", headers)
    body = await reader.readexactly(int(length[1]) if length else 0)
    # A client that takes this for its HTTP_PROXY sends the whole URL.
    target = urlsplit(target)._replace(scheme="", netloc="").geturl()
    return Request(service, method, target, body), f"{method} {target} {version}\r\n".encode() + headers + body


async def _relay(from_server, to_client, muted):
    with suppress(OSError):
        while (data := await from_server.read(1 << 16)) and not muted.is_set():
            to_client.write(data)
    to_client.close()
