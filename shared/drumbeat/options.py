"""The options that are objects: how a job is retried, and the limits that it runs under."""

import difflib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from drumbeat.errors import ConfigurationError, InvalidArgument, brief
from drumbeat.times import Duration, seconds

Priority = Literal["high", "normal", "low"]
State = Literal["scheduled", "queued", "running", "succeeded", "failed", "cancelled"]
Misfire = Literal["latest", "all", "skip"]

PRIORITIES: tuple[Priority, ...] = get_args(Priority)
STATES: tuple[State, ...] = get_args(State)
ENDED: tuple[State, ...] = ("succeeded", "failed", "cancelled")
MISFIRES: tuple[Misfire, ...] = get_args(Misfire)

LONGEST_TEXT = 1000
_SHORTEST_WINDOW = 1.0


def check_choice(value: object, option: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ConfigurationError(f"{option}={brief(value)} is not known. Use one of: {', '.join(choices)}.")


def suggestion(name: object, known: Iterable[str]) -> str:
    names = sorted(known)
    if nearest := difflib.get_close_matches(str(name), names, 1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Those known are: {', '.join(names[:30])}." if names else "None is declared."


def check_known(options: Iterable[str], known: Collection[str], where: str) -> None:
    for option in options:
        if option not in known:
            raise InvalidArgument(f"{where} has no option {option!r}. {suggestion(option, known)}")


def check_count(value: object, option: str, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value < 2**53:
        raise ConfigurationError(f"{option}={brief(value)} is out of range. Pass a whole number of {least} or more.")


def check_text(value: object, option: str, longest: int = LONGEST_TEXT) -> None:
    if not isinstance(value, str) or not 0 < len(value) <= longest:
        raise ConfigurationError(f"{option}={brief(value)} will not do. Pass a str of 1 to {longest:,} characters.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ConfigurationError(f"{option}={brief(value)} holds a lone surrogate. Pass valid text.") from None


@dataclass(frozen=True)
class Retry:
    """`attempts` counts the first. The wait doubles from `backoff` to `max_backoff`, less up to a quarter."""

    attempts: int = 5
    backoff: Duration = 30
    max_backoff: Duration = 3600
    on: type[BaseException] | tuple[type[BaseException], ...] = Exception

    def __post_init__(self) -> None:
        check_count(self.attempts, "attempts")
        seconds(self.backoff, "backoff")
        seconds(self.max_backoff, "max_backoff")
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in self.errors):
            raise ConfigurationError(f"on={self.on!r} will not do. Pass an exception class, or a tuple of them.")

    @property
    def errors(self) -> tuple[type[BaseException], ...]:
        return self.on if isinstance(self.on, tuple) else (self.on,)


@dataclass(frozen=True)
class Window:
    """At most `limit` starts in each `per` seconds, for each value of `by`: an argument, or "tenant"."""

    limit: int | Callable[[Any], int]
    per: Duration = 1
    by: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.limit):
            check_count(self.limit, "limit")
        elif self.by is None:
            raise ConfigurationError("A window's limit can be a function only of its by= value. Add by=.")
        if seconds(self.per, "per") < _SHORTEST_WINDOW:
            raise ConfigurationError(
                f"per={self.per!r} is finer than the storage account's clock. Use a second or more."
            )
        if self.by is not None:
            check_text(self.by, "by")


@dataclass(frozen=True)
class MaxRunning:
    """At most `limit` runs at once, for each value of `by`: an argument, or "tenant"."""

    limit: int
    by: str | None = None

    def __post_init__(self) -> None:
        check_count(self.limit, "max_running")
        if self.by is not None:
            check_text(self.by, "by")
