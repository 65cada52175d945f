"""host.json, held against the app and against the alerts."""

from collections.abc import Iterator
from pathlib import Path

from drumbeat.admin.doctor.findings import Finding, or_ok, problem, warning
from drumbeat.host_json import HostJson, HostValues

_CHECK = "host.json"
_SLOW_POLLING = 5
_SHOWS_TICKS = ("trace", "debug", "information")


def check_host_json(longest_timeout: float) -> list[Finding]:
    host, path = HostJson.read(Path()), Path("host.json")
    host.check_timeout(longest_timeout)
    if not path.exists():
        fix = "Run this in the Function App's folder, or copy host.json from a `drumbeat init`."
        return [warning(_CHECK, "There is none here. `drumbeat worker` needs none, but Azure does.", fix)]
    values = HostValues(path)
    timeout = "functionTimeout is above every job's timeout"
    return or_ok(
        [*_queues(host, values), *_logs(values)],
        _CHECK,
        f"Queues are polled every {host.max_polling_interval:g} s at most, and {timeout}. "
        f"messageEncoding is {host.message_encoding}, and either value works.",
    )


def _queues(host: HostJson, values: HostValues) -> Iterator[Finding]:
    if not values.text("extensionBundle.id"):
        yield problem(
            _CHECK,
            "It names no extension bundle, so on Azure no queue trigger would start.",
            'Add "extensionBundle": {"id": "Microsoft.Azure.Functions.ExtensionBundle", "version": "[4.0.0, 5.0.0)"}.',
        )
    elif (values.text("extensionBundle.version") or "").startswith(("[1.", "[2.", "[3.")):
        fix = 'Set extensionBundle.version to "[4.0.0, 5.0.0)".'
        yield problem(_CHECK, "Its extension bundle is older than Flex Consumption accepts.", fix)
    if host.max_polling_interval > _SLOW_POLLING:
        yield warning(
            _CHECK,
            f"After a quiet spell a job can wait {host.max_polling_interval:g} s to be noticed.",
            'Set extensions.queues.maxPollingInterval to "00:00:01".',
        )
    if (values.text("concurrency.dynamicConcurrencyEnabled") or "").lower() == "true":
        yield warning(
            _CHECK,
            "With dynamic concurrency Azure ignores batchSize and newBatchThreshold, which `drumbeat worker` obeys.",
            "Remove concurrency.dynamicConcurrencyEnabled.",
        )


def _logs(values: HostValues) -> Iterator[Finding]:
    sampling = "logging.applicationInsights.samplingSettings."
    is_sampled = (values.text(f"{sampling}isEnabled") or "true").lower() == "true"
    is_host_exporting = (values.text("telemetryMode") or "").lower() != "opentelemetry"
    if is_host_exporting and is_sampled and "trace" not in (values.text(f"{sampling}excludedTypes") or "").lower():
        yield warning(
            _CHECK,
            "Under load, sampling drops log lines that the alerts count.",
            f'Set {sampling}excludedTypes to "Trace;Exception".',
        )
    level = values.text("logging.logLevel.Function") or values.text("logging.logLevel.default")
    if level and level.lower() not in _SHOWS_TICKS:
        yield warning(
            _CHECK,
            f"At the log level {level} ticks are not logged, so the alerts take them for missing.",
            'Set logging.logLevel.Function to "Information".',
        )
