"""One request: what it asks, and the ways to answer it."""

from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from drumbeat.admin import Admin
from drumbeat.app import App
from drumbeat.dashboard import Access
from drumbeat.dashboard.guard import SESSION_COOKIE, for_cookie, from_cookie
from drumbeat.dashboard.rendering import TEMPLATES

Form = ImmutableMultiDict[str, str]

_LARGEST_BODY = 16 * 1024 * 1024
_LARGEST_ANONYMOUS_BODY = 16 * 1024
_NOTICE_COOKIE = "drumbeat_notice"


def json_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


class Visit:
    admin: Admin

    def __init__(self, jobs: App, request: Request) -> None:
        self._jobs = jobs
        self.request = request
        self.access: Access | None = None
        root = request.scope.get("root_path", "").rstrip("/")
        path: str = request.scope["path"]
        self.root = quote(root)
        self.path = "/" + (path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path).strip("/")

    def admit(self, access: Access) -> None:
        self.access = access
        self.admin = Admin(self._jobs, access.name, read_only=access.read_only)

    def asked(self, name: str) -> str | None:
        return self.request.query_params.get(name) or None

    def url(self, path: str = "/", /, **query: Any) -> str:
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
        return f"{self.root}{path}{'?' if given else ''}{given}"

    @property
    def here(self) -> str:
        """Below the root, as `redirect` takes it."""
        query = urlencode(self.request.query_params.multi_items())
        return quote(self.path) + (f"?{query}" if query else "")

    async def body(self) -> bytes:
        largest, body = _LARGEST_BODY if self.access else _LARGEST_ANONYMOUS_BODY, bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > largest:
                raise HTTPException(413, f"The request is over {largest // 1024:,} KiB. Send less at a time.")
        # The Functions host drops a body that has no stated length, and a "dry_run" would go with it.
        if not body and "transfer-encoding" in self.request.headers:
            raise HTTPException(411, "The body did not arrive, so nothing was done. Send it with a Content-Length.")
        return bytes(body)

    async def form(self) -> Form:
        return Form(parse_qsl((await self.body()).decode(errors="replace")))

    def page(self, template: str, status_code: int = 200, /, **context: Any) -> Response:
        notice = from_cookie(self.request.cookies.get(_NOTICE_COOKIE, ""))
        common = {
            "url": self.url,
            "here": self.here,
            "app_name": self._jobs.name if self.access else None,
            "access": self.access,
            "can_act": bool(self.access and not self.access.read_only),
            "has_session": SESSION_COOKIE in self.request.cookies,
            "notice": notice,
            "clock": lambda: self.admin.now(),
        }
        response = HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(common | context), status_code)
        if notice:
            self.set_cookie(response, _NOTICE_COOKIE, "gone", 0)
        return response

    def redirect(self, place: str, notice: str = "") -> Response:
        """Only ever to a page of the dashboard, whatever a form names."""
        is_ours = place.startswith("/") and place[1:2] not in ("/", "\\") and place.isprintable() and ".." not in place
        response = RedirectResponse(self.root + (place if is_ours else "/"), 303)
        if notice:
            self.set_cookie(response, _NOTICE_COOKIE, for_cookie(notice[:300]), 30)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        # Each proxy on the way may add its own scheme to the header.
        secure = self.request.scope.get("scheme") == "https" or "https" in self.request.headers.get(
            "x-forwarded-proto", ""
        )
        response.set_cookie(name, value, seconds, path=self.root or "/", secure=secure, httponly=True, samesite="lax")
