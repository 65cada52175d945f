"""Logs, traces and metrics. OpenTelemetry is imported only in a process that has imported it already."""

from drumbeat.telemetry.logs import JOB_FAILED, JOB_RETRYING, TICK_DONE, add_job_ids, job_logger
from drumbeat.telemetry.metrics import cache_read, conflict, forced_write

__all__ = [
    "JOB_FAILED",
    "JOB_RETRYING",
    "TICK_DONE",
    "add_job_ids",
    "cache_read",
    "conflict",
    "forced_write",
    "job_logger",
]
