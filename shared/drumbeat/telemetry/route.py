"""The `DRUMBEAT_TELEMETRY` setting."""

import functools
import logging

from drumbeat.errors import ConfigurationError
from drumbeat.settings import setting
from drumbeat.telemetry.logs import log


def chosen_handler() -> logging.Handler | None:
    """None for OpenTelemetry, whose exporters the app or the Functions worker sets up."""
    route = setting("DRUMBEAT_TELEMETRY") or "opentelemetry"
    if route.lower() == "opentelemetry":
        return None
    if route.lower() != "opencensus":
        raise ConfigurationError("DRUMBEAT_TELEMETRY names no known route. Set it to opentelemetry or opencensus.")
    if not (connection := setting("APPLICATIONINSIGHTS_CONNECTION_STRING")):
        raise ConfigurationError("DRUMBEAT_TELEMETRY=opencensus needs APPLICATIONINSIGHTS_CONNECTION_STRING. Set it.")
    try:
        from drumbeat.telemetry.census import open_handler
    except ImportError:
        raise ConfigurationError(
            "DRUMBEAT_TELEMETRY=opencensus needs opencensus-ext-azure. Add it to requirements.txt."
        ) from None
    return open_handler(connection)


@functools.cache
def start() -> None:
    """A wrong setting is reported, and stops no job."""
    try:
        if handler := chosen_handler():
            logging.root.addHandler(handler)
    except ConfigurationError as error:
        log.error("%s", error)
