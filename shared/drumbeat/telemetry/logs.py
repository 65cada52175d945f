"""Structured logs. The Functions host forwards only a record's text, so each field is in the text too."""

import json
import logging
from collections.abc import Mapping

from drumbeat.context import JobContext, current_job

# Alerts match these.
TICK_DONE = "Tick done:"
JOB_FAILED = "Job failed:"
JOB_RETRYING = "Job will be retried:"

_LONGEST_TEXT = 300

Fields = Mapping[str, str | float | None]


def _shown(value: str | float) -> str:
    """Text is a JSON string on one line, so that it can pass for no other field and no other line."""
    if not isinstance(value, str):
        return str(value)
    return json.dumps(value[:_LONGEST_TEXT], ensure_ascii=not value.isprintable())


def _as_text(fields: Fields) -> str:
    return " ".join(f"{name}={_shown(value)}" for name, value in fields.items() if value is not None)


def ids_of(job: JobContext) -> Fields:
    return {
        "job_id": job.id,
        "attempt": job.attempt if job.id else None,
        "job": job.name,
        "tenant": job.tenant,
        "correlation_id": job.correlation_id,
    }


def add_job_ids(record: logging.LogRecord) -> bool:
    """A logging filter that names the running job in a record's attributes and at the end of its text.

    The attributes are `job_id`, `attempt`, `job`, `tenant` and `correlation_id`, and are None outside a job.
    """
    if getattr(record, "job_id", None):
        return True
    ids = ids_of(current_job())
    for name, value in ids.items():
        record.__dict__.setdefault(name, value)
    if text := _as_text(ids):
        record.job_id = ids["job_id"]
        record.msg = f"{record.msg} {text.replace('%', '%%') if record.args else text}"
    return True


def job_logger(name: str) -> logging.Logger:
    """`logging.getLogger(name)`, whose records name the job that logs them."""
    logger = logging.getLogger(name)
    logger.addFilter(add_job_ids)
    return logger


log = job_logger("drumbeat")


def log_traceback(fields: Fields, traceback: str) -> None:
    """Indented and escaped, so that an error's text can pass for no line of the log."""
    lines = (line if line.isprintable() else repr(line)[1:-1] for line in traceback.splitlines())
    log.warning("First such error: %s\n  %s", _as_text(fields), "\n  ".join(lines), extra=fields, stacklevel=2)


def log_fields(level: int, prefix: str, fields: Fields) -> None:
    if log.isEnabledFor(level):
        log.log(level, "%s %s", prefix, _as_text(fields), extra=fields, stacklevel=2)
