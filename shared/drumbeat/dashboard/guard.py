"""Who may come in, and from where."""

import base64
import hashlib
import hmac
import inspect
import ipaddress
import os
import re
import time
from dataclasses import dataclass
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from drumbeat.dashboard import Access, Authorize
from drumbeat.settings import setting

SESSION_COOKIE = "drumbeat_session"
SESSION_SECONDS = 12 * 3600

_TOKEN_SETTINGS = {"DRUMBEAT_DASHBOARD_READ_TOKEN": True, "DRUMBEAT_DASHBOARD_TOKEN": False}  # Whether read-only.
_SHORTEST_ON_AZURE = 16
_CLOSED = (
    "This dashboard is closed until it has a way to sign people in. Set DRUMBEAT_DASHBOARD_TOKEN to a long random "
    "secret (DRUMBEAT_DASHBOARD_READ_TOKEN gives a read-only one), or pass authorize= to function_app(), "
    "blueprint() or dashboard()."
)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::[0-9]+)?")
_SESSION = re.compile(r"([0-9]{1,12})\.([0-9a-f]*)\.[\w-]+", re.ASCII)


def for_cookie(text: str) -> str:
    """As hex, since the Functions host percent-encodes a cookie's value and nothing decodes it again."""
    return text.encode().hex()


def from_cookie(value: str) -> str:
    try:
        return bytes.fromhex(value).decode()
    except ValueError:
        return ""


class Token(NamedTuple):
    source: str
    secret: bytes
    read_only: bool

    def check(self) -> None:
        """Wrong guesses cannot be counted across instances, so a token that invites them closes the dashboard."""
        if self.secret.lower().startswith(b"@microsoft."):
            raise HTTPException(
                403, f"{self.source} is a reference that Azure did not resolve. Let the app's identity read the secret."
            )
        if len(self.secret) < _SHORTEST_ON_AZURE and "WEBSITE_SITE_NAME" in os.environ:
            raise HTTPException(
                403,
                f"{self.source} is short enough to guess. Set it to {_SHORTEST_ON_AZURE} or more random characters.",
            )

    def access(self, name: str = "") -> Access:
        kind = "read token" if self.read_only else "token"
        return Access(f"{name} ({kind})" if name else kind, self.read_only)

    def session(self, name: str, until: int) -> str:
        """Signed with the token, so changing the token signs everyone out."""
        claim = f"{until}.{for_cookie(name)}"
        signature = hmac.digest(self.secret, f"drumbeat session {claim}".encode(), hashlib.sha256)
        return f"{claim}.{base64.urlsafe_b64encode(signature).decode().rstrip('=')}"


def tokens() -> list[Token]:
    """The read token is first, so that one secret given for both is read-only."""
    given = (Token(name, (setting(name) or "").strip().encode(), only) for name, only in _TOKEN_SETTINGS.items())
    return [token for token in given if token.secret]


def token_for(offered: str) -> Token | None:
    return next((token for token in tokens() if hmac.compare_digest(token.secret, offered.strip().encode())), None)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _by_token(request: Request) -> Access | None:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (token := token_for(offered)):
        return token.access()
    session = _SESSION.fullmatch(request.cookies.get(SESSION_COOKIE, ""))
    if not session or int(session[1]) < time.time():
        return None
    name = from_cookie(session[2])
    signers = (token for token in tokens() if hmac.compare_digest(token.session(name, int(session[1])), session[0]))
    return next((token.access(name) for token in signers), None)


def _is_from_another_site(request: Request) -> bool:
    """Browsers say where a request comes from, in one header or the other. Other clients carry no one's cookies."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()


@dataclass(frozen=True)
class Guard:
    """`local_user` is set by Drumbeat's own loopback server alone: nothing else knows that it is behind no proxy."""

    authorize: Authorize | None
    local_user: str | None

    def screen(self, request: Request) -> None:
        """Refuses a request that no sign-in could make acceptable."""
        if self.local_user:
            host = _HOST.fullmatch(request.headers.get("host", ""))
            if not (host and is_loopback(host[1] or host[2])):
                raise HTTPException(403, "This server answers only to localhost. Use the address that it printed.")
        is_local = self.local_user and not any(name in request.headers for name in _PROXY_HEADERS)
        given = tokens()
        if not (is_local or self.authorize or given):
            raise HTTPException(403, _CLOSED)
        for token in given:
            token.check()
        if request.method not in ("GET", "HEAD") and _is_from_another_site(request):
            raise HTTPException(403, "This request came from another site, so nothing was done.")

    async def admit(self, request: Request) -> Access:
        """For a request that has been screened."""
        if access := _by_token(request) or await self._by_callback(request):
            return access
        if tokens():
            raise HTTPException(
                401, "Sign in, or send a token as 'Authorization: Bearer ...'.", {"WWW-Authenticate": "Bearer"}
            )
        if self.local_user and not self.authorize:
            return Access(self.local_user)
        raise HTTPException(403, "You are not allowed in. The app's authorize= callback decides who is.")

    async def _by_callback(self, request: Request) -> Access | None:
        if self.authorize is None:
            return None
        answer = await run_in_threadpool(self.authorize, request)
        verdict = await answer if inspect.isawaitable(answer) else answer
        if isinstance(verdict, Access):
            return verdict
        if verdict is None or isinstance(verdict, bool):
            return Access("authorized user") if verdict else None
        raise TypeError(f"authorize= returned a {type(verdict).__name__}. Return Access(name), or None to refuse.")
