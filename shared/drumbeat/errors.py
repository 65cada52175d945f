"""Every error that Drumbeat raises, and the two that a job raises to steer itself."""

import reprlib
from collections.abc import Iterable
from datetime import timedelta
from typing import Any


def shorten(text: str, length: int) -> str:
    printable = text[:length].encode(errors="backslashreplace").decode()
    return printable + "..." if len(text) > length else printable


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return super().repr_int(x, level) if x.bit_length() < 2000 else "<a huge int>"

    def repr_bytes(self, x: bytes, level: int) -> str:
        return repr(x[:80])

    def repr_instance(self, x: Any, level: int) -> str:
        # An application's own repr may be slow, or hold a password.
        if type(x).__module__ in ("builtins", "datetime", "decimal", "uuid"):
            return shorten(repr(x), 80)
        return f"<{type(x).__name__}>"


_repr = _Brief()
_repr.maxlevel = 3
_repr.maxstring = 80


def brief(value: object) -> str:
    """A value as an error message shows it, however large it is."""
    return shorten(_repr.repr(value), 100)


class DrumbeatError(Exception):
    """The base of Drumbeat's own errors."""


class ConfigurationError(DrumbeatError, ValueError):
    """A setting, a declaration or an option is wrong."""


class InvalidArgument(DrumbeatError, ValueError, TypeError):
    """A value does not fit its annotation, would not come back the same, or is too large."""


class NotFound(DrumbeatError, LookupError):
    """No such job, batch or schedule: the id is wrong, or its history has passed its retention."""


class Unavailable(DrumbeatError):
    """Storage did not answer, or refused access. A write may still have been applied."""


class Conflict(DrumbeatError):
    """A write would have replaced something that the caller has not seen."""

    def __init__(self, message: str, keys: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.keys = list(keys)


class JobFailed(DrumbeatError):
    """The job ended as failed. `type`, `text` and `traceback` describe its last error."""

    def __init__(self, message: str, type: str = "", text: str = "", traceback: str = "") -> None:
        super().__init__(message)
        self.type = type
        self.text = text
        self.traceback = traceback


class JobCancelled(DrumbeatError):
    """The job ended as cancelled."""


class WorkerLost(JobFailed):
    """The job's worker died, and the job could not safely be started again."""


class Incompatible(JobFailed):
    """No worker could read the job's name, arguments or format."""


class Expired(JobFailed):
    """The job was still waiting when it expired."""


class Permanent(Exception):
    """Raise this in a job to fail it now, whatever attempts are left."""


class Snooze(Exception):
    """Raise this in a job to run it again later, with no attempt spent.

    `window=True` also closes the job's windows until then, as a 429 reply asks.
    """

    def __init__(self, delay: timedelta | float, *, window: bool = False) -> None:
        super().__init__(delay)
        self.delay = delay
        self.window = window
