"""The ASGI app. Every request passes the guard before any route is looked up."""

import logging
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

from drumbeat.admin import BadRows, ReadOnly
from drumbeat.app import App
from drumbeat.dashboard import Authorize, actions, api, openapi, pages
from drumbeat.dashboard.guard import SESSION_COOKIE, SESSION_SECONDS, Guard, token_for
from drumbeat.dashboard.rendering import CONTENT_POLICY
from drumbeat.dashboard.visit import Visit, json_response
from drumbeat.errors import Conflict, DrumbeatError, NotFound, Unavailable

log = logging.getLogger(__name__)

Handler = Callable[..., Awaitable[Response]]

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": CONTENT_POLICY,
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_STATUSES = {ReadOnly: 403, NotFound: 404, Conflict: 409, Unavailable: 503}
_LONGEST_NAME = 80


async def _sign_in(visit: Visit) -> Response:
    form = await visit.form()
    back = form.get("back", "/")
    if (token := token_for(form.get("token", ""))) is None:
        log.warning("A sign-in to the dashboard was refused.")
        return visit.page("sign_in", 401, back=back, refused=True)
    response = visit.redirect(back)
    session = token.session(form.get("name", "").strip()[:_LONGEST_NAME], int(time.time()) + SESSION_SECONDS)
    visit.set_cookie(response, SESSION_COOKIE, session, SESSION_SECONDS)
    return response


async def _sign_out(visit: Visit) -> Response:
    response = visit.redirect("/")
    visit.set_cookie(response, SESSION_COOKIE, "gone", 0)
    return response


_HANDLERS: list[tuple[str, str, Handler]] = [
    *(("POST", path, handler) for path, handler in actions.ROUTES.items()),
    *(("GET", path, handler) for path, handler in pages.ROUTES.items()),
    *((endpoint.method, endpoint.path, endpoint.answer) for endpoint in api.ENDPOINTS),
    ("GET", "/api/openapi.json", openapi.answer),
    ("GET", "/api", openapi.page),
]
_ROUTES = [(method, compile_path(path)[0], handler) for method, path, handler in _HANDLERS]
_DOORS = {"/sign-in": _sign_in, "/sign-out": _sign_out}


async def _route(visit: Visit) -> Response:
    wanted = visit.request.method.replace("HEAD", "GET")
    allowed = []
    for method, pattern, handler in _ROUTES:
        if found := pattern.fullmatch(visit.path):
            if method != wanted:
                allowed.append(method)
                continue
            if method == "POST":
                visit.admin.check_may_act(f"POST {quote(visit.path)}")
            return await handler(visit, **found.groupdict())
    if allowed:
        raise HTTPException(405, f"This address takes {allowed[0]} requests.", {"Allow": ", ".join(allowed)})
    raise HTTPException(404, "There is no such page.")


def _refusal(visit: Visit, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, DrumbeatError):
        status, message = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400), str(error)
    else:
        log.error("The dashboard could not answer %r.", visit.path, exc_info=error)
        status, message = 500, "Something went wrong. The app's log has the details."
    if visit.path.startswith("/api/"):
        problems = {"problems": error.problems} if isinstance(error, BadRows) else {}
        response = json_response({"error": message, **problems}, status)
    elif status == 401:
        response = visit.page("sign_in", 401, back=visit.here if visit.request.method == "GET" else "/", refused=False)
    else:
        response = visit.page("error", status, status=status, message=message)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


class Dashboard:
    def __init__(self, jobs: App, authorize: Authorize | None = None, *, local_user: str | None = None) -> None:
        self._jobs = jobs
        self._guard = Guard(authorize, local_user)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        if scope["type"] != "http":
            return
        visit = Visit(self._jobs, Request(scope, receive))
        try:
            response = await self._answer(visit)
        except Exception as error:
            response = _refusal(visit, error)
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    async def _answer(self, visit: Visit) -> Response:
        self._guard.screen(visit.request)
        if visit.path in _DOORS:
            return await _DOORS[visit.path](visit) if visit.request.method == "POST" else visit.redirect("/")
        visit.admit(await self._guard.admit(visit.request))
        return await _route(visit)
