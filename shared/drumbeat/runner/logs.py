"""Logs for a terminal."""

import logging

from drumbeat.telemetry import add_job_ids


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
