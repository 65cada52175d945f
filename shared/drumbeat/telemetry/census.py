"""Drumbeat's and jobs' logs, with their dimensions, through opencensus-ext-azure."""

import copy
import logging
import os
import threading

from opencensus.ext.azure.log_exporter import AzureLogHandler  # type: ignore[import-untyped]

from drumbeat.context import current_job
from drumbeat.errors import ConfigurationError
from drumbeat.telemetry.logs import add_job_ids

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime", "custom_dimensions"}


class _Handler(AzureLogHandler):  # type: ignore[misc]
    def createLock(self) -> None:
        self.lock = threading.RLock()  # The library has None here, which Python 3.13 cannot log with.

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.partition(".")[0] != "drumbeat" and not current_job().id:
            return
        record = copy.copy(record)
        add_job_ids(record)
        try:
            record.message = record.getMessage()
        except Exception:
            self.handleError(record)
            return
        record.msg, record.args = record.message, None  # It is sent later, from another thread.
        extras = {name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES}
        dimensions = extras | getattr(record, "custom_dimensions", {})
        record.custom_dimensions = {name: str(value) for name, value in dimensions.items() if value is not None}
        super().emit(record)


def open_handler(connection: str) -> logging.Handler:
    # Statsbeat sends usage figures to Microsoft, and calls the machine's metadata address.
    os.environ["APPLICATIONINSIGHTS_STATSBEAT_DISABLED_ALL"] = "true"
    try:
        handler: logging.Handler = _Handler(
            connection_string=connection.strip().rstrip(";"), export_interval=1.0, enable_local_storage=False
        )
    except ValueError:
        raise ConfigurationError(
            "APPLICATIONINSIGHTS_CONNECTION_STRING is not valid. Copy it from the Application Insights resource."
        ) from None
    return handler
