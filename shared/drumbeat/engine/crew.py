"""The strands that run one span: one in its own place, and others in borrowed ones."""

from collections.abc import Callable

from drumbeat.engine.capacity import Capacity
from drumbeat.engine.execution import Execution, Strand
from drumbeat.engine.run import Run

_MOST_STRANDS = 32


class Crew:
    def __init__(self, execution: Execution, capacity: Capacity, on_end: Callable[[], None]) -> None:
        self._execution = execution
        self._capacity = capacity
        self._on_end = on_end
        self._worked = 0.0  # By strands that have gone.
        self._has_place = False
        self._faulty: Strand | None = None
        self.strands: list[Strand] = []

    @property
    def runs(self) -> list[Run]:
        return [run for strand in self.strands if (run := strand.current)]

    @property
    def seconds_worked(self) -> float:
        """On jobs that have ended."""
        return self._worked + sum(strand.last_ended - strand.began for strand in self.strands)

    async def take_place(self) -> bool:
        self._has_place = await self._capacity.take()
        return self._has_place

    def start(self) -> None:
        self._add(self._execution.start())

    def grow(self, width: int) -> None:
        wanted = min(min(width, _MOST_STRANDS) - len(self.strands), len(self._execution.todo))
        for _ in range(self._capacity.borrow(wanted)):
            self._add(self._execution.start(self._capacity.recalls))

    def raise_fault(self) -> None:
        """One in Drumbeat's own code: what a job raises is its outcome."""
        if self._faulty:
            self._faulty.running.result()

    def drop(self, strand: Strand) -> None:
        self.strands.remove(strand)
        self._worked += strand.last_ended - strand.began
        if self.strands:
            self.strands[0].recalls = None
            self._capacity.give_back()

    def disband(self) -> None:
        while self.strands:
            self.drop(self.strands[-1])

    def leave(self) -> None:
        """No more jobs will run, so even the span's own place is free."""
        self.disband()
        if self._has_place:
            self._has_place = False
            self._capacity.release()

    def _add(self, strand: Strand) -> None:
        strand.running.add_done_callback(lambda _: self._ended(strand))
        self.strands.append(strand)

    def _ended(self, strand: Strand) -> None:
        if strand in self.strands:
            self.drop(strand)
            if strand.running.cancelled() or strand.running.exception():
                self._faulty = strand
            self._on_end()
