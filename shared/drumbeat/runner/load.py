"""Whether jobs are using up this process's share of the processor."""

import time


class JobLoad:
    """For the engine's thread, whose own time does not count."""

    PERIOD = 0.03

    def __init__(self) -> None:
        self._sample = self._read()
        self._high = False

    def is_high(self) -> bool:
        if time.monotonic() - self._sample[0] >= self.PERIOD:
            (began, used_then), self._sample = self._sample, self._read()
            now, used = self._sample
            self._high = used - used_then > (now - began) / 3
        return self._high

    @staticmethod
    def _read() -> tuple[float, float]:
        return time.monotonic(), time.process_time() - time.thread_time()
