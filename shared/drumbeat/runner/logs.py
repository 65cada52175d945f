"""Logs for a terminal."""

import logging


def configure_logs(level: str) -> None:
    """An app that has set up logging for itself keeps its handlers and its format."""
    logging.basicConfig(
        level=level,
        format="%(asctime)s %(levelname)-7s [%(process)d] %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )
    logging.getLogger("drumbeat").setLevel(level)
    for chatty in ("azure", "filelock", "watchfiles"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
