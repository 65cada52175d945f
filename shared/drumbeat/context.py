"""What a running job knows about itself."""

import os
from collections import Counter
from contextvars import ContextVar
from datetime import datetime


class JobContext:
    """The result of `current_job()`. This base is the inert one that a direct call sees."""

    __slots__ = ()

    @property
    def id(self) -> str | None:
        return None

    @property
    def name(self) -> str | None:
        return None

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return 1

    @property
    def tenant(self) -> str | None:
        return None

    @property
    def user(self) -> str | None:
        return None

    @property
    def correlation_id(self) -> str | None:
        return None

    @property
    def scheduled_for(self) -> datetime | None:
        """The occurrence of the schedule that made this job, if one did."""
        return None

    @property
    def stop_requested(self) -> bool:
        """True once the job is cancelled, past its timeout, or its worker has lost the lease."""
        return False

    def progress(self, percent: float, message: str | None = None) -> None:
        """Report progress, from 0 to 100. It never blocks."""

    @property
    def writes(self) -> Counter[tuple[str, str]]:
        """How often this run has updated each (result table, key), so that a repeat can be told apart."""
        return Counter()


_OUTSIDE_A_JOB = JobContext()
CURRENT: ContextVar[JobContext] = ContextVar("drumbeat_job", default=_OUTSIDE_A_JOB)


if hasattr(os, "register_at_fork"):
    # A forked child outlives the job, and may go on to serve another tenant's.
    os.register_at_fork(after_in_child=lambda: CURRENT.set(_OUTSIDE_A_JOB))


def current_job() -> JobContext:
    return CURRENT.get()
