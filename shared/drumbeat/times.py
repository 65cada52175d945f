"""Users' durations and times, to and from the seconds that the engine counts in."""

from datetime import UTC, datetime, timedelta

from drumbeat.errors import ConfigurationError

Duration = timedelta | float

_LONGEST = timedelta(days=1000 * 365).total_seconds()


def seconds(duration: Duration, option: str, *, positive: bool = False) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ConfigurationError(f"{option}={duration!r} is not a duration. Pass a timedelta or seconds.")
    if not 0 <= value <= _LONGEST or (positive and value == 0):
        least = "above zero" if positive else "of zero or more"
        raise ConfigurationError(f"{option}={duration!r} is out of range. Pass a duration {least}, up to 1,000 years.")
    return float(value)


def epoch(moment: datetime, option: str) -> float:
    if not isinstance(moment, datetime):
        raise ConfigurationError(f"{option}={moment!r} is not a datetime. Pass one with a time zone.")
    if moment.utcoffset() is None:
        raise ConfigurationError(
            f"{option}={moment.isoformat()} is a naive datetime. Give it a time zone, such as tzinfo=UTC."
        )
    return moment.timestamp()


def moment(epoch_seconds: float) -> datetime:
    return datetime.fromtimestamp(epoch_seconds, UTC)
