"""The dashboard and its JSON API. Importing this loads no web library, so a Function App still indexes quickly."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.types import ASGIApp

    from drumbeat.app import App

__all__ = ["Access", "Authorize", "dashboard"]


@dataclass(frozen=True)
class Access:
    """Who is let in. Their actions are logged under `name`."""

    name: str
    read_only: bool = False


Authorize = Callable[["Request"], Awaitable[Access | bool | None] | Access | bool | None]


def dashboard(jobs: "App", authorize: Authorize | None = None) -> "ASGIApp":
    """An ASGI app to mount under any prefix. It refuses everyone until a token or `authorize` is set."""
    from drumbeat.dashboard.application import Dashboard

    return Dashboard(jobs, authorize)
