"""The dashboard behind an HTTP function.

Microsoft's own ASGI adapter cannot say where an app is mounted, and logs each reply, cookies included.
"""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

import azure.functions as func
from starlette.types import ASGIApp, Message

from drumbeat.telemetry.relay import relaying


async def answer(app: ASGIApp, route: str, request: func.HttpRequest) -> func.HttpResponse:
    url = urlsplit(request.url)
    path = unquote(url.path)
    # host.json's routePrefix comes before the route, and the host matches both in any letter case.
    root = re.match(rf"(.*?/{re.escape(route)}(?=/|$))?", path, re.IGNORECASE)
    headers = {"host": url.netloc, **request.headers}
    scope: dict[str, Any] = {
        "type": "http",
        "method": request.method,
        "scheme": url.scheme,
        "path": path,
        "root_path": root[0] if root else "",
        "query_string": url.query.encode(),
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
    }
    sent: list[Message] = []

    async def receive() -> Message:
        return {"type": "http.request", "body": request.get_body() or b""}

    async def send(message: Message) -> None:
        sent.append(message)

    async def run() -> None:
        await app(scope, receive, send)

    await relaying(run())
    start, *parts = sent
    response = func.HttpResponse(b"".join(part["body"] for part in parts), status_code=start["status"])
    for name, value in start["headers"]:
        response.headers.add(name.decode(), value.decode("latin-1"))
    return response
