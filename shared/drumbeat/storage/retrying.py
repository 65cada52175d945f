"""Patience over any adapter: passing faults are tried again, well inside a lease."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ParamSpec, TypeVar, cast

from drumbeat.errors import Unavailable
from drumbeat.storage.ports import Queue, Storage, Table, Transient

P = ParamSpec("P")
R = TypeVar("R")

PAUSES = (0.0, 0.1, 0.3, 0.8, 1.6, 2.5)
_GIVE_UP_AFTER = 6.0


def _patient(request: Callable[P, Awaitable[R]], pauses: Sequence[float]) -> Callable[P, Awaitable[R]]:
    async def tried(*args: P.args, **kwargs: P.kwargs) -> R:
        now = asyncio.get_running_loop().time
        deadline = now() + _GIVE_UP_AFTER
        waits = iter(pauses)
        while True:
            try:
                return await request(*args, **kwargs)
            except Transient as fault:
                pause = next(waits, None)
                if pause is None or now() + pause > deadline:
                    raise Unavailable(str(fault)) from fault
            await asyncio.sleep(pause)

    return tried


class _PatientProxy:
    def __init__(self, target: object, pauses: Sequence[float]) -> None:
        self._target = target
        self._pauses = pauses

    def __getattr__(self, name: str) -> Any:
        method = _patient(getattr(self._target, name), self._pauses)
        setattr(self, name, method)
        return method


class RetryingStorage:
    """Raises `Unavailable` in place of `Transient`.

    A write whose reply was lost is sent again, so its caller can be refused by its own first try.
    """

    def __init__(self, storage: Storage, pauses: Sequence[float] = PAUSES) -> None:
        self._storage = storage
        self._pauses = pauses

    def table(self, name: str) -> Table:
        return cast(Table, _PatientProxy(self._storage.table(name), self._pauses))

    def queue(self, name: str) -> Queue:
        return cast(Queue, _PatientProxy(self._storage.queue(name), self._pauses))

    def now(self) -> float:
        return self._storage.now()

    async def sync_clock(self) -> None:
        await _patient(self._storage.sync_clock, self._pauses)()

    async def close(self) -> None:
        await self._storage.close()
