"""What this version of the app declares: the engine's whole view of users' code."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from drumbeat.codec import Signature
from drumbeat.engine.span import Context, Keyed, RetryRule
from drumbeat.options import PRIORITIES, MaxRunning, Misfire, Priority, Retry, Window
from drumbeat.times import seconds

DAY = 86_400.0


def class_name(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def retry_rule(retry: Retry) -> RetryRule:
    backoff, longest = seconds(retry.backoff, "backoff"), seconds(retry.max_backoff, "max_backoff")
    if longest == Retry.max_backoff:  # The default must not cut short a backoff that was asked for.
        longest = max(longest, backoff)
    return RetryRule(retry.attempts, backoff, longest, tuple(class_name(kind) for kind in retry.errors))


class Options(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """How a call is to be run. Calls with equal options can share a span."""

    name: str
    queue: str
    priority: Priority
    keyed: Keyed = ""
    tenant: str | None = None
    retry: RetryRule | None = None
    delay: float = 0
    at: float = 0
    expires_in: float = 0
    expires_at: float = 0
    after: str = ""
    spacing: float = 0
    scheduled_for: float = 0


class Request(Struct, frozen=True, omit_defaults=True, gc=False):
    """A call, ready to be stored. `identity` stands for the arguments of an idempotent call."""

    options: Options
    args: bytes
    context: Context | None = None
    key_row: str = ""
    identity: str = ""
    former_key_rows: tuple[str, ...] = ()  # Where its idempotency key would be under the job's aliases.


class Recurrence(Struct, frozen=True):
    request: Request
    cron: str
    tz: str
    misfire: Misfire


@dataclass(frozen=True)
class Definition:
    name: str
    function: Callable[..., Any]
    is_async: bool
    signature: Signature
    parameters: frozenset[str]
    aliases: tuple[str, ...]
    queue: str
    priority: Priority
    retry: RetryRule
    timeout: float
    expires: float
    unique: bool
    windows: tuple[str, ...]
    max_running: MaxRunning | None
    is_cached: bool = False


@dataclass
class Catalog:
    retention: float = 7 * DAY
    failed_retention: float = 30 * DAY
    rate: Window | None = None
    windows: dict[str, Window] = field(default_factory=dict)
    queues: list[str] = field(default_factory=list)
    jobs: dict[str, Definition] = field(default_factory=dict)  # By name and by alias.
    schedules: dict[str, Callable[[], Recurrence]] = field(default_factory=dict)
    # Each is given the engine once an hour, by the tick, and at the next tick too if it returns True.
    hourly: list[Callable[[Any], Awaitable[bool | None]]] = field(default_factory=list)

    @property
    def lanes(self) -> list[tuple[str, Priority]]:
        return [(queue, priority) for queue in self.queues for priority in PRIORITIES]

    def names_of(self, name: str) -> tuple[str, ...]:
        """Every name under which this job's history may be stored."""
        definition = self.jobs.get(name)
        return (definition.name, *definition.aliases) if definition else (name,)

    def kept_for(self, state: str) -> float:
        return self.failed_retention if state == "failed" else self.retention
