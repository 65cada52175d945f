"""When a cron expression fires, in a time zone whose clocks may change.

As in Unix cron, an expression whose minute or hour starts with `*` follows real time: it goes on
through an hour that repeats, and has nothing to do in one that is skipped. Any other names fixed
local times: one that repeats fires the first time, and one that is skipped fires as the gap ends.
"""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta
from difflib import get_close_matches
from math import floor
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from drumbeat.errors import ConfigurationError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELD_FIXES = {
    "minute": "Use 0 to 59",
    "hour": "Use 0 to 23",
    "day-of-month": "Use a day from 1 to 31 that its months have, or L for the last",
    "month": "Use 1 to 12 or JAN to DEC",
    "day-of-week": "Use 0 to 7 (both are Sunday) or SUN to SAT",
}
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400


class Cron:
    """Five fields, or six with one fixed second first. Moments are epoch seconds."""

    def __init__(self, expression: str, tz: str = "UTC") -> None:
        self.expression = expression
        self.tz = tz
        self._second, self._fields = _read(expression)
        self._zone = _zone(tz)
        self._fixed = not any(field.startswith("*") for field in self._fields.split()[:2])

    def __repr__(self) -> str:
        return f"Cron({self.expression!r}, {self.tz!r})"

    def after(self, moment: float) -> float:
        """The first occurrence strictly after `moment`."""
        start = floor(moment) - self._second
        # Clocks about to go back will show earlier times again; ones just put forward still owe a firing.
        offset = min(self._offset(start + shift) for shift in (-_DAY, 0, _DAY))
        repeat = None
        for local in self._local_times(start + offset):
            moments = self._moments(local)
            if moments and moments[0] > moment:
                return float(min(moments[0], repeat or moments[0]))
            if moments and moments[-1] > moment:
                repeat = repeat or moments[-1]
        raise ConfigurationError(f"Cron {self.expression!r} never fires in {self.tz}. Choose another time.")

    def latest(self, after: float, until: float) -> float | None:
        """The last occurrence later than `after` and no later than `until`."""
        found = self.after(after)
        if found > until:
            return None
        # Halve the stretch that may hold a later one: about 25 steps for a year.
        while (following := self.after(found)) <= until:
            middle = (following + until) / 2
            beyond = self.after(middle)
            found, until = (beyond, until) if beyond <= until else (following, middle)
        return found

    def describe(self) -> str:
        words = CronSim(self._fields, _EPOCH).explain()
        second = f", at second {self._second}" if self._second else ""
        return f"{words}{second} ({self.tz})"

    def _local_times(self, after: int) -> Iterator[datetime]:
        return CronSim(self._fields, _EPOCH + timedelta(seconds=after))

    def _moments(self, local: datetime) -> list[int]:
        """When a local time fires, in order: once, or else twice or never when the clocks change."""
        local = local.replace(second=self._second, tzinfo=self._zone)
        first, second = int(local.timestamp()), int(local.replace(fold=1).timestamp())
        if first > second:
            return [self._end_of_gap(second, first) + self._second] if self._fixed else []
        return [first] if self._fixed else [first, second]

    def _end_of_gap(self, before: int, after: int) -> int:
        moments = range(before, after + 1)
        return moments[bisect_left(moments, self._offset(after), key=self._offset)]

    def _offset(self, moment: int) -> int:
        offset = datetime.fromtimestamp(moment, self._zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0


def _read(expression: str) -> tuple[int, str]:
    """The second, and the five other fields."""

    def refuse(cause: str) -> ConfigurationError:
        return ConfigurationError(f"Cron {expression!r:.100} {cause}.")

    if not isinstance(expression, str):
        raise refuse("is not text. Write it like '30 2 * * *'")
    fields = _SHORTHANDS.get(expression.strip().lower(), expression).split()
    if len(fields) not in (5, 6):
        raise refuse(
            "needs five fields: minute, hour, day of month, month and weekday, as in '30 2 * * *'. "
            f"One fixed second may come first. Or use {', '.join(_SHORTHANDS)}"
        )
    second, five = fields[0] if len(fields) == 6 else "0", " ".join(fields[-5:])
    if not (second.isascii() and second.isdigit() and len(second) <= 2 and int(second) < 60):
        effect = "would fire every second of those minutes" if second == "*" else "has no single second"
        raise refuse(
            f"{effect}: the first of six fields is the second, and a schedule fires at most once a minute. "
            f"Use one second from 0 to 59, as in {'0 ' + five!r:.100}"
        )
    try:
        next(CronSim(five, _EPOCH))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise refuse(
            f"has a bad {field}. {_FIELD_FIXES[field]}; or *, a list (1,3), a rising range (1-5) or a step (*/2)"
        ) from None
    except (ValueError, StopIteration):
        raise refuse("never fires. Choose a day that its months have") from None
    return int(second), five


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, TypeError, OSError):
        raise ConfigurationError(f"Time zone {name!r:.100} is unknown. {_zone_fix(str(name))}") from None


def _zone_fix(name: str) -> str:
    wanted = name[:100].strip().lower().replace(" ", "_")
    if wanted.endswith(("_standard_time", "_daylight_time")):
        return (
            "That is a Windows name. Use the IANA name, such as 'Europe/Paris' for Romance Standard Time "
            "or 'America/New_York' for Eastern Standard Time."
        )
    # An offset's nearest name would mislead: Etc/GMT+2 is two hours behind UTC.
    zones = sorted(zone for zone in available_timezones() if not any(map(str.isdigit, zone)))
    known = {spelling.lower(): zone for zone in zones for spelling in (zone.rpartition("/")[2], zone)}
    nearest = [] if any(map(str.isdigit, wanted)) else get_close_matches(wanted, known, n=1, cutoff=0.75)
    return f"Did you mean {known[nearest[0]]!r}?" if nearest else "Use an IANA name, such as 'Europe/Paris'."
