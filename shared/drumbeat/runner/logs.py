"""Logs for a terminal."""

import logging
from collections import Counter

from drumbeat.telemetry import JOB_FAILED, JOB_RETRYING, add_job_ids

_MOST_ALIKE = 5

log = logging.getLogger(__name__)


class Repeats(logging.Filter):
    """Passes a few lines a minute for each job and type of error. More would scroll the traceback away."""

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._seen: Counter[tuple[object, ...]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        if "error" not in fields or not record.getMessage().startswith((JOB_FAILED, JOB_RETRYING)):
            return True
        if (minute := record.created // 60) != self._minute:
            self._minute, self._seen = minute, Counter()
        alike = record.levelno, fields["job"], fields["error"]
        self._seen[alike] += 1
        if self._seen[alike] == _MOST_ALIKE + 1:
            log.log(
                record.levelno,
                "More such lines for %r and %r are left out this minute. `drumbeat jobs failures` counts the failures.",
                *alike[1:],
            )
        return self._seen[alike] <= _MOST_ALIKE


def configure_logs(level: str) -> None:
    """An app that has set up logging for itself keeps its handlers and its format."""
    terminal = logging.StreamHandler()
    terminal.addFilter(add_job_ids)
    logging.basicConfig(
        handlers=[terminal],
        level=level,
        format="%(asctime)s %(levelname)-7s [%(process)d] %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )
    logging.getLogger("drumbeat").setLevel(level)
    for chatty in ("azure", "filelock", "watchfiles"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
