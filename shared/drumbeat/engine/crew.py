"""The strands that run one span: one in its message's own place, and others in borrowed ones."""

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
        self.strands: list[Strand] = []

    @property
    def runs(self) -> list[Run]:
        return [run for strand in self.strands if (run := strand.current)]

    @property
    def seconds_worked(self) -> float:
        """On jobs that have ended."""
        return self._worked + sum(strand.last_ended - strand.began for strand in self.strands)

    def start(self) -> None:
        self._add(self._execution.start(recalled=()))

    def grow(self, most: int) -> None:
        for _ in range(self._capacity.borrow(min(most, _MOST_STRANDS - len(self.strands)))):
            self._add(self._execution.start(recalled=self._capacity.wanted))

    def drop_ended(self) -> None:
        for strand in [strand for strand in self.strands if strand.running.done()]:
            self.drop(strand)
            strand.running.result()

    def drop(self, strand: Strand) -> None:
        self.strands.remove(strand)
        self._worked += strand.last_ended - strand.began
        if self.strands:
            self.strands[0].recalled = ()
            self._capacity.give_back()

    def disband(self) -> None:
        while self.strands:
            self.drop(self.strands[-1])

    def _add(self, strand: Strand) -> None:
        strand.running.add_done_callback(lambda _: self._on_end())
        self.strands.append(strand)
