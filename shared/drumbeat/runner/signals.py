"""Signals that ask a process to stop."""

import logging
import os
import signal
import time
from collections.abc import Callable
from types import FrameType

# Wrappers such as `timeout` forward a signal that the whole process group has already had.
_ECHO = 0.1

log = logging.getLogger(__name__)


def on_stop_signal(stop: Callable[[], object], abort: Callable[[], object] | None) -> None:
    """The first SIGINT, SIGTERM or SIGHUP calls `stop`. A second calls `abort` and exits at once.

    With no `abort`, further signals change nothing: that is for a child whose parent counts them.
    """
    first: float | None = None
    hangup = getattr(signal, "SIGHUP", None)

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            stop()
            if abort:
                log.info("Finishing the jobs that have started. Press Ctrl-C again to exit at once.")
        elif abort and number != hangup and time.monotonic() - first > _ECHO:
            abort()
            log.warning("Exiting at once. Jobs that were running will be recovered when their leases end.")
            os._exit(128 + number)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    if hangup and signal.getsignal(hangup) != signal.SIG_IGN:  # As under nohup.
        signal.signal(hangup, handle)
