"""Who is acting, whether they may, and the log of what they did."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from drumbeat.app import App
from drumbeat.errors import DrumbeatError

audit = logging.getLogger("drumbeat.audit")
audit.setLevel(logging.INFO)


class ReadOnly(DrumbeatError, PermissionError):
    """The operator may look, and not act."""


@dataclass(frozen=True)
class Operator:
    app: App
    actor: str
    read_only: bool

    def check(self, action: str) -> None:
        if self.read_only:
            self._log(action, {"stopped_by": ReadOnly.__name__})
            raise ReadOnly("This sign-in is read-only. Sign in with the right to act.")

    @contextmanager
    def acting(self, action: str, **subject: Any) -> Iterator[dict[str, Any]]:
        """Every change happens in here. One that fails is logged too, since part of it may have been applied."""
        details = {name: value for name, value in subject.items() if value is not None}
        self.check(action)
        try:
            yield details
        except BaseException as error:
            details["stopped_by"] = type(error).__name__
            raise
        finally:
            self._log(action, details)

    def _log(self, action: str, details: dict[str, Any]) -> None:
        # repr keeps a name with a line break in it on one line.
        told = " ".join(f"{name}={value!r:.2000}" for name, value in details.items())
        audit.info("%s by %r: %s", action, self.actor, told, extra={"action": action, "actor": self.actor})


class Section:
    def __init__(self, operator: Operator) -> None:
        self._app = operator.app
        self._acting = operator.acting
