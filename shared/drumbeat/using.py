"""The options of `using()`: checked when given, and resolved against a job when it is sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict

from drumbeat.context import JobContext
from drumbeat.declaring import checked_retry
from drumbeat.engine import layout
from drumbeat.engine.catalog import Catalog, Definition, Options, Request, retry_rule
from drumbeat.engine.ids import digest
from drumbeat.engine.span import Context
from drumbeat.errors import ConfigurationError, brief
from drumbeat.handle import Handle
from drumbeat.options import PRIORITIES, Priority, Retry, check_choice, check_known, check_text, suggestion
from drumbeat.times import Duration, epoch, seconds

# A job that is enqueued by another has that one's, unless it is given its own or None.
INHERITED = ("tenant", "user", "correlation_id")
_LATEST = 253_402_128_000  # Two days before the end of the year 9999.


class CallOptions(TypedDict, total=False):
    delay: Duration | None
    at: datetime | None
    after: Handle[Any] | None
    expires: Duration | datetime | None
    spacing: Duration | None
    key: str | None
    queue: str | None
    priority: Priority | None
    retry: Retry | None
    tenant: str | None
    user: str | None
    correlation_id: str | None


def _time(moment: datetime, option: str) -> float:
    if (time := epoch(moment, option)) > _LATEST:
        raise ConfigurationError(f"{option}={moment.isoformat()} is too far ahead. Pass an earlier time.")
    return max(1.0, time)


def checked(catalog: Catalog, given: CallOptions) -> dict[str, Any]:
    """By the names of the engine's `Options`, with `key`, `user` and `correlation_id`."""
    check_known(given, CallOptions.__annotations__, "using()")
    options: dict[str, Any] = {
        option: value for option, value in given.items() if value is not None or option in INHERITED
    }
    for option in ("key", "queue", *INHERITED):
        if options.get(option) is not None:
            check_text(options[option], option)
    for option in ("delay", "spacing"):
        if option in options:
            options[option] = seconds(options[option], option)
    if "at" in options:
        options["at"] = _time(options["at"], "at")
    if isinstance(expires := options.pop("expires", None), datetime):
        options["expires_at"] = _time(expires, "expires")
    elif expires is not None:
        options["expires_in"] = seconds(expires, "expires", positive=True)
    if "after" in options:
        if not isinstance(after := options["after"], Handle):
            raise ConfigurationError(f"after={brief(after)} is not a handle. Pass one, such as jobs.handle(job_id).")
        options["after"] = after.id
    if "priority" in options:
        check_choice(options["priority"], "priority", PRIORITIES)
    if "retry" in options:
        options["retry"] = retry_rule(checked_retry(options["retry"]))
    if "queue" in options and options["queue"] not in catalog.queues:
        raise ConfigurationError(
            f"No job and no App(queues=...) names the queue {options['queue']!r}, so it would have no trigger. "
            + suggestion(options["queue"], catalog.queues)
        )
    return options


def combined(definition: Definition, earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    options = {**earlier, **later}
    if "expires_in" in later:
        options.pop("expires_at", None)
    if "at" in options and "delay" in options:
        raise ConfigurationError("at= and delay= both say when the job is due. Pass only one.")
    if "key" in options and definition.unique:
        raise ConfigurationError(
            f"Job {definition.name!r} is unique, so its arguments are its key. Drop key=, or unique=True."
        )
    return options


def refuse(options: Mapping[str, Any], names: tuple[str, ...], why: str) -> None:
    for name in names:
        if name in options:
            raise ConfigurationError(f"{name.replace('expires_at', 'expires')}= {why}")


@dataclass(slots=True)
class Template:
    """Makes the requests for one job with one set of options."""

    options: Options
    context: Context | None
    definition: Definition

    @classmethod
    def of(
        cls, definition: Definition, chosen: Mapping[str, Any], parent: JobContext, trace: str | None = None
    ) -> "Template":
        given = {
            "queue": definition.queue,
            "priority": definition.priority,
            "expires_in": definition.expires,
            **chosen,
        }
        user, correlation_id = (
            given.pop("user", parent.user),
            given.pop("correlation_id", parent.correlation_id),
        )
        key = given.pop("key", None)
        given.setdefault("tenant", parent.tenant)
        options = Options(definition.name, keyed="unique" if definition.unique else "key" if key else "", **given)
        context = Context(user, correlation_id, trace, key) if user or correlation_id or trace or key else None
        return cls(options, context, definition)

    def request(self, args: bytes) -> Request:
        options = self.options
        if not options.keyed:
            return Request(options, args, self.context)
        identity = self.definition.signature.identity(args)
        if self.context and self.context.key:
            names = options.name, *self.definition.aliases
            key_row, *former = (layout.idempotency_key(name, options.tenant, self.context.key) for name in names)
            return Request(options, args, self.context, key_row, digest(identity), tuple(former))
        return Request(options, args, self.context, layout.unique_key(options.name, options.tenant, identity))
