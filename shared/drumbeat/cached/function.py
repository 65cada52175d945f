"""A cached function, as its users see it."""

import asyncio
import copy
import functools
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from drumbeat import telemetry
from drumbeat.bridge import ENGINE_THREAD, dual, is_blocking, on_engine
from drumbeat.cached import background, reading
from drumbeat.cached.counts import tally_of
from drumbeat.cached.reading import MISS, Policy, Sighting, Status, Wanted
from drumbeat.cached.stored import RefreshSignature
from drumbeat.context import JobContext
from drumbeat.engine import layout
from drumbeat.engine.core import Engine, log
from drumbeat.engine.lone import enqueue
from drumbeat.errors import InvalidArgument
from drumbeat.handle import Handle
from drumbeat.job import Declared
from drumbeat.using import Template

if TYPE_CHECKING:
    from drumbeat.app import App

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

# Kept back from the deadline, for making the answer.
_MARGIN = 0.02


@dataclass(frozen=True, slots=True)
class Read(Generic[R]):
    """`age` is the seconds since the value's run began. On a miss it is None, and `value` is the fallback."""

    value: R
    age: float | None
    status: Status


@dataclass(slots=True)
class _Visit:
    """Reads of one key that go to the engine together."""

    wanted: Wanted
    until: float
    readers: int = 1


class CachedFunction(Generic[P, R]):
    """`get` never computes, never raises because of storage, and answers within its deadline.

    `job` is the unique job that refreshes it, for `jobs.find`, `jobs.pause` or a producer that warms the cache.
    """

    def __init__(self, job: Declared[P, R], signature: RefreshSignature, policy: Policy, fallback: Any) -> None:
        self.job = job
        self.name = job.name
        self.policy = policy
        self._app: App = job.app
        self._signature = signature
        self._fallback = fallback
        self._patience = policy.deadline - min(_MARGIN, policy.deadline / 10)
        # It inherits nothing from its reader: the value is everyone's.
        self._template = Template.of(job.definition, {}, JobContext())
        self._visits: dict[tuple[object, str], tuple[_Visit, asyncio.Task[Sighting]]] = {}
        self._function: Callable[P, Any] = job._function
        functools.update_wrapper(self, job._function, updated=())  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<Cached {self.name}>"

    @dual
    async def get(self, /, *args: P.args, **kwargs: P.kwargs) -> Read[R]:
        """The stored value, or the fallback. Unless it is fresh, one refresh is asked for, and not waited for."""
        until = time.monotonic() + self._patience
        visit = _Visit(self._wanted(args, kwargs), until)
        status, encoded, age = self._wait(visit) if is_blocking() else await self._join(visit)
        read: Read[R] | None = None
        if status != "miss":
            try:
                read = Read(self._signature.decode_value(encoded), age, status)
            except InvalidArgument as error:
                log.warning("A cached value counts as a miss: %s", error)
                await on_engine(_replace(self._app.engine, visit.wanted, status))
        read = read or Read(copy.deepcopy(self._fallback), None, "miss")
        telemetry.cache_read(self.name, read.status)
        return read

    @dual
    async def refresh(self, /, *args: P.args, **kwargs: P.kwargs) -> Handle[R]:
        """Ask for a run that begins after now, however fresh the value is. Until it ends, reads get the old one."""
        job, created, _ = await on_engine(enqueue(self._app.engine, self._wanted(args, kwargs).request()))
        return Handle(self._app, job, created)

    @dual
    async def invalidate(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """From now on, reads miss until a run that began after this has ended."""
        await on_engine(reading.invalidate(self._app.engine, self._wanted(args, kwargs).key))

    def _wanted(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Wanted:
        encoded = self._signature.encode(args, kwargs)
        key = layout.unique_key(self.name, None, self._signature.identity(encoded))
        return Wanted(self.policy, key, functools.partial(self._template.request, encoded))

    # Each face keeps the deadline on its caller's side, so that it holds whatever the engine loop is doing.
    def _wait(self, visit: _Visit) -> Sighting:
        try:
            return ENGINE_THREAD.submit(self._look(visit)).result(visit.until - time.monotonic())
        except TimeoutError:
            return MISS

    async def _join(self, visit: _Visit) -> Sighting:
        place = asyncio.get_running_loop(), visit.wanted.key
        if place in self._visits and not self._visits[place][1].cancelled():
            self._visits[place][0].readers += 1
        else:
            self._visits[place] = visit, asyncio.create_task(self._send(place, visit))
        return await asyncio.shield(self._visits[place][1])

    async def _send(self, place: tuple[object, str], visit: _Visit) -> Sighting:
        del self._visits[place]
        try:
            async with asyncio.timeout(visit.until - time.monotonic()):
                return await on_engine(self._look(visit))
        except TimeoutError:
            return MISS

    async def _look(self, visit: _Visit) -> Sighting:
        # The engine is opened here, since a process's first call imports the SDKs, which can outlast a deadline.
        # A read that its caller has given up on still asks for the refresh.
        return await asyncio.shield(background.start(_counted_read(self._app.engine, visit)))


class Cached(CachedFunction[P, R]):
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._function(*args, **kwargs)
        return result


class AsyncCached(CachedFunction[P, R]):
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        running: Coroutine[Any, Any, R] = self._function(*args, **kwargs)
        return running


async def _counted_read(engine: Engine, visit: _Visit) -> Sighting:
    sighting = await reading.reader_of(engine).read(visit.wanted)
    status = sighting.status if time.monotonic() < visit.until else "miss"
    tally_of(engine).add(visit.wanted.policy.name, status, visit.readers)
    return sighting


async def _replace(engine: Engine, wanted: Wanted, counted_as: Status) -> None:
    tally_of(engine).add(wanted.policy.name, counted_as, -1)
    tally_of(engine).add(wanted.policy.name, "miss", 1)
    await reading.reader_of(engine).replace_unreadable(wanted)
