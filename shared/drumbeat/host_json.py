"""What host.json says about queues and timeouts, read as the Functions host reads it."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from drumbeat.errors import ConfigurationError
from drumbeat.settings import read_json

MAX_BATCH = 32

_OVERRIDE = "azurefunctionsjobhost__"
_TIME_SPAN = re.compile(r"(?:(\d+)\.)?([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?")


@dataclass(frozen=True)
class HostJson:
    """Durations are seconds. The defaults here are the values that Drumbeat ships."""

    batch_size: int = 4
    new_batch_threshold: int = 20
    max_polling_interval: float = 1
    max_dequeue_count: int = 5
    visibility_timeout: float = 5
    message_encoding: str = "base64"
    function_timeout: float = 1800

    @classmethod
    def read(cls, folder: Path | None = None) -> Self:
        """The shipped values if there is no file. What a file leaves out takes Azure's default."""
        path = Path(folder or os.environ.get("AzureWebJobsScriptRoot", "."), "host.json")  # noqa: SIM112
        values = HostValues(path)
        if not path.exists():
            return cls()._with(values)
        is_classic_consumption = os.environ.get("WEBSITE_SKU", "").lower() == "dynamic"
        development = os.environ.get("AZURE_FUNCTIONS_ENVIRONMENT", "").lower() == "development"
        batch_size = values.number("extensions.queues.batchSize", 16, 1, MAX_BATCH)
        return cls(
            batch_size=batch_size,
            new_batch_threshold=batch_size // 2 * (os.cpu_count() or 1),
            max_polling_interval=2 if development else 60,
            visibility_timeout=0,
            function_timeout=300 if is_classic_consumption else 1800,
        )._with(values)

    @property
    def messages_at_once(self) -> int:
        """For each queue function and process. A host that has several processes divides its messages among them."""
        processes = os.environ.get("FUNCTIONS_WORKER_PROCESS_COUNT", "")
        return (self.batch_size + self.new_batch_threshold) // max(1, int(processes) if processes.isdecimal() else 1)

    def check_timeout(self, longest: float) -> None:
        if longest >= self.function_timeout:
            raise ConfigurationError(
                f"A job has timeout={longest:g} seconds, which is not below the host's functionTimeout of "
                f"{self.function_timeout:g} seconds: the host would kill it, and every job beside it. "
                'Lower the timeout, or raise "functionTimeout" in host.json ("-1" means no limit).'
            )

    def _with(self, values: "HostValues") -> Self:
        queues = "extensions.queues."
        unlimited = values.text("functionTimeout") == "-1"
        return type(self)(
            batch_size=values.number(f"{queues}batchSize", self.batch_size, 1, MAX_BATCH),
            new_batch_threshold=values.number(f"{queues}newBatchThreshold", self.new_batch_threshold, 0),
            max_polling_interval=values.span(f"{queues}maxPollingInterval", self.max_polling_interval, 0.1),
            max_dequeue_count=values.number(f"{queues}maxDequeueCount", self.max_dequeue_count, 1),
            visibility_timeout=values.span(f"{queues}visibilityTimeout", self.visibility_timeout, 0),
            message_encoding=values.choice(f"{queues}messageEncoding", "base64", "none"),
            function_timeout=(math.inf if unlimited else values.span("functionTimeout", self.function_timeout, 1)),
        )


class HostValues:
    """Settings by dotted path. The host ignores case, and takes a number in quotes."""

    def __init__(self, file: Path) -> None:
        self._values = dict(_flatten(read_json(file))) | _overrides()

    def text(self, path: str) -> str | None:
        value = self._values.get(path.lower())
        return None if value is None else str(value).strip()

    def number(self, path: str, default: int, least: int, most: float = math.inf) -> int:
        if (text := self.text(path)) is None:
            return default
        if text.isdecimal() and least <= int(text) <= most:
            return int(text)
        bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise self._wrong(path, f"a whole number {bounds}")

    def span(self, path: str, default: float, least: float) -> float:
        if (text := self.text(path)) is None:
            return default
        if match := _TIME_SPAN.fullmatch(text):
            days, hours, minutes, seconds = map(float, match.groups("0"))
            if (total := ((days * 24 + hours) * 60 + minutes) * 60 + seconds) >= least:
                return total
        raise self._wrong(path, f'a time of at least {least:g} s, written as "hh:mm:ss" or "d.hh:mm:ss"')

    def choice(self, path: str, default: str, other: str) -> str:
        if (text := (self.text(path) or default).lower()) in (default, other):
            return text
        raise self._wrong(path, f'"{default}" or "{other}"')

    def _wrong(self, path: str, wanted: str) -> ConfigurationError:
        return ConfigurationError(f"host.json: {path} is {self.text(path)!r}. Set it to {wanted}.")


def _flatten(section: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key.lower()}.")
        else:
            yield prefix + key.lower(), value


def _overrides() -> dict[str, object]:
    """App settings such as AzureFunctionsJobHost__functionTimeout win over the file."""
    return {
        name.lower().removeprefix(_OVERRIDE).replace("__", "."): value
        for name, value in os.environ.items()
        if name.lower().startswith(_OVERRIDE)
    }
