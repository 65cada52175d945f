"""Checking a cached function's declaration, and making the job that refreshes it."""

import copy
import dataclasses
import math
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, cast, overload

from drumbeat import declaring
from drumbeat.bridge import block, on_engine
from drumbeat.cached import reading
from drumbeat.cached.function import AsyncCached, Cached, CachedFunction
from drumbeat.cached.reading import Policy
from drumbeat.cached.stored import Computed, RefreshSignature
from drumbeat.context import current_job
from drumbeat.declaring import JobOptions
from drumbeat.engine.run import Run
from drumbeat.errors import ConfigurationError
from drumbeat.job import AsyncJob, Declared, Job
from drumbeat.options import check_known
from drumbeat.times import Duration, seconds

if TYPE_CHECKING:
    from drumbeat.app import App

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", covariant=True)

_OWN_OPTIONS = ("ttl", "fallback", "max_age", "deadline")


class CachedDecorator(Protocol[F]):
    """`F` is the fallback's type."""

    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncCached[P, R | F]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, function: Callable[P, R], /) -> Cached[P, R | F]: ...


def decorator(
    app: "App", ttl: Duration, fallback: object, max_age: Duration | None, deadline: Duration, options: Any
) -> Any:
    check_known(options, (*_OWN_OPTIONS, *JobOptions.__annotations__), "A cached function")
    fresh_for, patience = seconds(ttl, "ttl", positive=True), seconds(deadline, "deadline", positive=True)
    kept_for = math.inf if max_age is None else seconds(max_age, "max_age", positive=True)
    if kept_for < fresh_for:
        raise ConfigurationError(f"max_age={max_age!r} is below ttl={ttl!r}. Raise max_age, or lower ttl.")
    if options.get("unique", True) is not True:
        raise ConfigurationError("A cached function's refreshes are always unique. Drop unique=.")
    try:
        fallback = copy.deepcopy(fallback)
    except Exception as error:
        raise ConfigurationError(f"Each miss gets a copy of fallback=, which failed ({error}). Pass data.") from None

    def declare(function: Callable[..., Any]) -> CachedFunction[..., Any]:
        plain = declaring.define(app.catalog, function, function, options | {"unique": True})
        signature = RefreshSignature(function, plain.name)
        definition = dataclasses.replace(
            plain, function=_refreshing(function, plain.is_async), signature=signature, is_cached=True
        )
        job: Declared[..., Any] = (AsyncJob if plain.is_async else Job)(app, definition, function)
        app.register(job, options)
        policy = Policy(job.name, fresh_for, kept_for, patience)
        app.caches[job.name] = (AsyncCached if plain.is_async else Cached)(job, signature, policy, fallback)
        return app.caches[job.name]

    return declare


def _refreshing(function: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
    def refresh(*args: Any, **kwargs: Any) -> Computed:
        began, epoch = block(_begin())
        return Computed(function(*args, **kwargs), began, epoch)

    async def refresh_async(*args: Any, **kwargs: Any) -> Computed:
        began, epoch = await _begin()
        return Computed(await function(*args, **kwargs), began, epoch)

    return refresh_async if is_async else refresh


async def _begin() -> tuple[float, str]:
    run = cast(Run, current_job())
    return run.started, await on_engine(reading.epoch(run.execution.engine, run.item.key_row))
