"""One run of one job, as the job itself and its supervisor see it."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from drumbeat.context import JobContext
from drumbeat.engine.span import Context, Item, Progress
from drumbeat.engine.texts import clipped
from drumbeat.times import moment

if TYPE_CHECKING:
    from drumbeat.engine.execution import Execution, Strand

_NO_CONTEXT = Context()

Stop = Literal["cancelled", "timeout", "lost"]


class Run(JobContext):
    __slots__ = ("_writes", "began", "execution", "interrupt", "item", "reported", "started", "stopped", "strand")

    def __init__(self, execution: "Execution", strand: "Strand", item: Item, began: float, started: float) -> None:
        self.execution = execution
        self.strand = strand
        self.item = item
        self.began = began
        self.started = started
        self.stopped: Stop | None = None
        self.reported: Progress | None = None
        self.interrupt: Callable[[], object] | None = None
        self._writes: Counter[tuple[str, str]] | None = None

    @property
    def id(self) -> str:
        return str(self.execution.claim.span.job_id(self.item.position))

    @property
    def name(self) -> str:
        return self.execution.definition.name

    @property
    def attempt(self) -> int:
        return self.execution.head.attempts + 1

    @property
    def tenant(self) -> str | None:
        return self.execution.head.tenant_of(self.item)

    @property
    def user(self) -> str | None:
        return (self.item.context or _NO_CONTEXT).user

    @property
    def correlation_id(self) -> str | None:
        return (self.item.context or _NO_CONTEXT).correlation_id

    @property
    def scheduled_for(self) -> datetime | None:
        return moment(time) if (time := self.execution.head.scheduled_for) else None

    @property
    def stop_requested(self) -> bool:
        # Read from the clock, so that it is true the moment that a frozen process wakes.
        if self.stopped is None and self.execution.lease_has_lapsed:
            self.stopped = "lost"
        return self.is_stopped

    @property
    def is_stopped(self) -> bool:
        """A lapsed lease does not count until the job has seen it: the lease may yet be renewed."""
        if self.stopped is None and self.execution.engine.monotonic() > self.began + self.execution.definition.timeout:
            self.stopped = "timeout"
        return self.stopped is not None

    def progress(self, percent: float, message: str | None = None) -> None:
        text = None if message is None else clipped(str(message), 1000)
        self.reported = Progress(self.item.position, min(100.0, max(0.0, float(percent))), text)

    @property
    def writes(self) -> Counter[tuple[str, str]]:
        if self._writes is None:
            self._writes = Counter()
        return self._writes

    def stop(self, reason: Stop) -> None:
        self.stopped = self.stopped or reason
        if interrupt := self.interrupt:
            self.interrupt = None
            interrupt()
