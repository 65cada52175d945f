"""How much of this process's one core its jobs use, which tells whether more at once would gain anything."""

import time
from collections.abc import Callable

PERIOD = 0.03
_MEMORY = 0.3
# Short of the whole, since other processes take turns on the core too.
_FULL = 0.75


def processor_seconds() -> tuple[float, float]:
    """Used by the engine's thread, which calls this, and by all the others."""
    own = time.thread_time()
    return own, time.process_time() - own


class JobLoad:
    def __init__(self, monotonic: Callable[[], float], used: Callable[[], tuple[float, float]]) -> None:
        self._monotonic = monotonic
        self._used = used
        self._began = monotonic()
        self._sample = self._began, *used()
        self._share: float | None = None
        self.is_busy = False  # In the last period, and counting the engine's own work.

    @property
    def headroom(self) -> float:
        """How many times the present jobs would fit. 0 until that has been measured."""
        return 0 if self._share is None else _FULL / max(self._share, 0.01)

    def measure(self) -> bool:
        """False if it is too soon after the last time."""
        if (now := self._monotonic()) - self._sample[0] < PERIOD:
            return False
        before, self._sample = self._sample, (now, *self._used())
        elapsed, engine, jobs = (new - old for new, old in zip(self._sample, before, strict=True))
        self.is_busy = engine + jobs > elapsed / 3
        share = min(1, jobs / max(elapsed - engine, PERIOD / 3))
        weight = min(1, elapsed / min(now - self._began, _MEMORY))
        self._share = weight * share + (1 - weight) * (self._share or 0)
        return True
