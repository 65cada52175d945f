"""A search for jobs, as an operator types it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from drumbeat.admin.causes import CauseFilter
from drumbeat.app import App
from drumbeat.engine.search import Filter
from drumbeat.errors import ConfigurationError
from drumbeat.times import moment

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw]?)")


def read_duration(text: str, option: str) -> float:
    if not (found := _DURATION.fullmatch(text.strip().lower())):
        raise ConfigurationError(f"{option}={text!r:.80} is not a duration. Write it like 90s, 15m, 2h or 7d.")
    return float(found[1]) * _UNITS[found[2] or "s"]


def read_time(text: str, option: str) -> datetime:
    """A time with no offset is in UTC, as are all the times that operators are shown."""
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ConfigurationError(
            f"{option}={text!r:.80} is not a time. Write it like 2027-01-02T15:04 (UTC) or 2027-01-02T15:04+01:00."
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _past_time(text: str | None, option: str, now: float) -> datetime | None:
    if text is None:
        return None
    if (found := _DURATION.fullmatch(text.strip().lower())) and found[2]:
        return moment(now) - timedelta(seconds=min(now, read_duration(text, option)))
    return read_time(text, option)


@dataclass(frozen=True)
class Query:
    """`find`'s filters, and a `cause` from `failures`. `since` and `until` are ISO times, or ages such as "2h"."""

    job: str | None = None
    state: Sequence[str] = ()
    queue: str | None = None
    tenant: str | None = None
    correlation_id: str | None = None
    batch: str | None = None
    text: str | None = None
    cause: str | None = None
    since: str | None = None
    until: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, (), [])}

    def filter(self, app: App) -> Filter:
        now = app.engine.now()
        options: dict[str, Any] = self.given | {
            "since": _past_time(self.since, "since", now),
            "until": _past_time(self.until, "until", now),
        }
        cause = options.pop("cause", None)
        if cause is None:
            return app.find(**options).filter
        if not re.fullmatch("[0-9a-f]{12}", cause):
            raise ConfigurationError(f"cause={cause!r:.80} is not known. Take one from the list of failures.")
        options.setdefault("state", "failed")
        return CauseFilter(**vars(app.find(**options).filter), cause=cause)
