"""Checking a job's declaration, and turning it into what the engine reads."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from drumbeat.codec import Signature
from drumbeat.engine.catalog import Catalog, Definition, retry_rule
from drumbeat.engine.schedules import parsed
from drumbeat.errors import ConfigurationError
from drumbeat.options import (
    MISFIRES,
    PRIORITIES,
    MaxRunning,
    Misfire,
    Priority,
    Retry,
    check_choice,
    check_known,
    check_text,
    suggestion,
)
from drumbeat.times import Duration, seconds

DEFAULT_QUEUE = "default"
LONGEST_NAME = 200
_DEFAULT_TIMEOUT = 600
_MOST_WINDOWS = 10


class JobOptions(TypedDict, total=False):
    name: str | None
    aliases: Sequence[str]
    queue: str | None
    priority: Priority | None
    retry: Retry | None
    timeout: Duration | None
    expires: Duration | None
    unique: bool
    window: str | Sequence[str] | None
    max_running: int | MaxRunning | None
    cron: str | None
    tz: str | None
    misfire: Misfire | None


def names(value: str | Sequence[str] | None, option: str) -> tuple[str, ...]:
    listed = () if value is None else value if isinstance(value, list | tuple | set) else (value,)
    for name in listed:
        check_text(name, option, LONGEST_NAME)
    return tuple(dict.fromkeys(map(str, listed)))


def checked_retry(retry: object) -> Retry:
    if not isinstance(retry, Retry):
        raise ConfigurationError(f"retry={retry!r} will not do. Pass a Retry, such as Retry(attempts=3).")
    return retry


def check_times(cron: str, tz: str, misfire: str) -> None:
    check_text(cron, "cron")
    check_text(tz, "tz")
    parsed(cron, tz)
    check_choice(misfire, "misfire", MISFIRES)


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function))


def _runnable(body: Callable[..., Any]) -> Callable[..., Any]:
    """A plain wrapper around an `async def` may return its coroutine, or run it. On a thread, both work."""
    if inspect.iscoroutinefunction(body) or not is_async(body):
        return body

    async def run(*args: Any, **kwargs: Any) -> Any:
        result = await asyncio.to_thread(body, *args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    return run


def define(
    catalog: Catalog,
    function: Callable[..., Any],
    body: Callable[..., Any],
    options: JobOptions,
    returns: Any = None,
) -> Definition:
    """`function` gives the name and the signature, and `body` is what a worker calls for a `returns`."""
    check_known(options, JobOptions.__annotations__, "A job")
    if not callable(function):
        raise ConfigurationError(f"{function!r} is not a function. Give options by name, as in @jobs.job(name=...).")
    given: dict[str, Any] = {option: value for option, value in options.items() if value is not None}
    name: Any = given.get("name", getattr(function, "__name__", None))
    check_text(name, "name", LONGEST_NAME)
    if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        raise ConfigurationError(f"{name} is a generator, so calling it would run nothing. Use @jobs.producer.")
    if "cron" not in options and given.keys() & {"tz", "misfire"}:
        raise ConfigurationError(f"Job {name!r} has tz= or misfire= but no schedule. Add cron=, or drop them.")
    check_times(given.get("cron", "0 0 * * *"), given.get("tz", "UTC"), given.get("misfire", "latest"))
    check_choice(given.get("priority", "normal"), "priority", PRIORITIES)
    check_text(given.get("queue", DEFAULT_QUEUE), "queue", LONGEST_NAME)
    if not isinstance(unique := given.get("unique", False), bool):
        raise ConfigurationError(f"unique={unique!r} will not do. Pass True or False.")
    most = given.get("max_running")
    signature = Signature(function, name, returns)
    definition = Definition(
        name=name,
        function=_runnable(body),
        is_async=is_async(body),
        signature=signature,
        parameters=frozenset(signature.declaration.parameters),
        aliases=names(given.get("aliases"), "aliases"),
        queue=given.get("queue", DEFAULT_QUEUE),
        priority=given.get("priority", "normal"),
        retry=retry_rule(checked_retry(given.get("retry", Retry()))),
        timeout=seconds(given.get("timeout", _DEFAULT_TIMEOUT), "timeout", positive=True),
        expires=seconds(given["expires"], "expires", positive=True) if "expires" in given else 0,
        unique=unique,
        windows=names(given.get("window"), "window"),
        max_running=most if most is None or isinstance(most, MaxRunning) else MaxRunning(most),
    )
    _check_against(catalog, definition, "cron" in given)
    return definition


def _check_against(catalog: Catalog, definition: Definition, recurs: bool) -> None:
    name, signature = definition.name, definition.signature.declaration
    for taken in (name, *definition.aliases):
        if taken in catalog.jobs:
            raise ConfigurationError(f"A job named {taken!r} is already declared. Give one of them another name=.")
    for window in definition.windows:
        if window not in catalog.windows:
            raise ConfigurationError(
                f"Job {name!r} names the window {window!r}, which App(windows=...) does not declare. "
                + suggestion(window, catalog.windows)
            )
    if len(definition.windows) > _MOST_WINDOWS:
        raise ConfigurationError(f"Job {name!r} has too many windows. Give it at most {_MOST_WINDOWS}.")
    for rule in (
        *(catalog.windows[window] for window in definition.windows),
        definition.max_running,
        catalog.rate,
    ):
        if rule and rule.by not in (None, "tenant", *signature.parameters):
            raise ConfigurationError(
                f"A limit of job {name!r} goes by={rule.by!r}, which is neither one of its parameters nor 'tenant'. "
                + suggestion(rule.by, [*signature.parameters, "tenant"])
            )
    if recurs:
        try:
            signature.bind()
        except TypeError as error:
            raise ConfigurationError(
                f"Job {name!r} has a cron, but cannot be called with no arguments: {error}. "
                "Give its parameters defaults, or use jobs.schedules.put."
            ) from None
