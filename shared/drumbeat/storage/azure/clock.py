"""The account's clock, learnt from the Date header of its replies."""

import time
from collections.abc import Callable
from typing import NamedTuple

_DRIFT = 5e-5  # Seconds a second by which two clocks may part.
# A busy server's Date can lag, so the upper bound is never believed to within less than this.
_NARROWEST = 0.5


class _Bounds(NamedTuple):
    """On the account's time less the monotonic clock's, which a jump of the local clock leaves alone."""

    low: float
    high: float
    learnt_at: float
    local_offset: float

    def at(self, moment: float) -> tuple[float, float]:
        drift = (moment - self.learnt_at) * _DRIFT
        return self.low - drift, self.high + drift


class AccountClock:
    def __init__(self, local: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic) -> None:
        self.monotonic = monotonic
        self._local = local
        self._bounds: _Bounds | None = None

    @property
    def trusted(self) -> bool:
        """Not before the first reply, nor after a jump, which may have been the machine sleeping."""
        bounds = self._bounds
        return bounds is not None and abs(self._local() - self.monotonic() - bounds.local_offset) < 1

    def observe(self, date: float, sent_at: float) -> None:
        """A reply dated `date`, cut to the second, answers a request sent at monotonic `sent_at`."""
        moment = self.monotonic()
        low, high = date - moment, date + 1 - sent_at
        if self._bounds:
            old_low, old_high = self._bounds.at(moment)
            if high >= old_low - _NARROWEST:  # Or else the account's clock went back.
                high = min(high, old_high) if low <= old_high else high
                low = max(low, old_low)
        self._bounds = _Bounds(low, high, moment, self._local() - moment)

    def now(self) -> float:
        return self._clamped(self._local())

    def skew(self) -> float:
        """The seconds by which the local clock is known to be ahead. Negative if it is behind."""
        local = self._local()
        return local - self._clamped(local)

    def _clamped(self, local: float) -> float:
        if (bounds := self._bounds) is None:
            return local
        moment = self.monotonic()
        low, high = bounds.at(moment)
        return min(max(local, moment + low), moment + max(high, low + _NARROWEST))
