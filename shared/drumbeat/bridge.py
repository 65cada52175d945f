"""One async implementation, two faces: a blocking call and its `.aio` twin.

A public method runs on its caller's thread, so users' generators and validators do too. It reaches
storage only through `on_engine`, which hands work to this process's one engine loop.
"""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

_ENGINE = "drumbeat-engine"
_blocking = ContextVar("drumbeat_blocking", default=False)


def settle(future: concurrent.futures.Future[R], work: Callable[[], R]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


class _ThreadPerCall(ThreadPoolExecutor):
    """For name look-ups. Python's own pool refuses work once the main thread has ended, though others go on."""

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> concurrent.futures.Future[R]:
        future: concurrent.futures.Future[R] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()
        threading.Thread(target=settle, args=(future, partial(fn, *args, **kwargs)), daemon=True).start()
        return future


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these out of a task, though whoever awaits that task gets them too.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


class LoopThread:
    """An event loop on a daemon thread, started on first use, and afresh in a forked child."""

    def __init__(self, name: str, executor: type[ThreadPoolExecutor] | None = None) -> None:
        self._name = name
        self._executor = executor
        self._loop: asyncio.AbstractEventLoop | None = None
        self._retired: list[object] = []
        self._starting = threading.Lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.replace)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            with self._starting:
                if self._loop is None:
                    loop = asyncio.new_event_loop()
                    if self._executor:
                        loop.set_default_executor(self._executor())
                    threading.Thread(target=_keep_running, args=(loop,), name=self._name, daemon=True).start()
                    self._loop = loop
        return self._loop

    def replace(self) -> None:
        # The old loop is kept, since collecting it would close sockets that a parent process still uses.
        self._retired.append(self._loop)
        self._loop = None
        self._starting = threading.Lock()

    def submit(self, work: Coroutine[Any, Any, R]) -> concurrent.futures.Future[R]:
        return asyncio.run_coroutine_threadsafe(work, self.loop)


ENGINE_THREAD = LoopThread(_ENGINE, _ThreadPerCall)


class _Errand(Generic[R]):
    """Work for the engine loop. Going through `run_coroutine_threadsafe` would add a twentieth to a small call."""

    def __init__(self, work: Coroutine[Any, Any, R], tell: Callable[[], object]) -> None:
        self._tell = tell
        self._loop = ENGINE_THREAD.loop
        self._loop.call_soon_threadsafe(self._begin, work)

    def result(self) -> R:
        return self._task.result()

    def abandon(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())  # The task may not exist yet.

    def _begin(self, work: Coroutine[Any, Any, R]) -> None:
        self._task = self._loop.create_task(work)
        self._task.add_done_callback(self._ended)

    def _ended(self, _: object) -> None:
        with suppress(RuntimeError):  # The caller's loop has closed.
            self._tell()


async def on_engine(work: Coroutine[Any, Any, R]) -> R:
    """Run `work` on the engine loop. Under a blocking call this blocks, and never suspends."""
    if _blocking.get():
        return _wait_for(work)
    ended = asyncio.Event()
    errand = _Errand(work, partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set))
    try:
        await ended.wait()
    except asyncio.CancelledError:
        errand.abandon()
        raise
    return errand.result()


def _wait_for(work: Coroutine[Any, Any, R]) -> R:
    if threading.current_thread().name == _ENGINE:
        work.close()
        raise RuntimeError(
            "A blocking Drumbeat call was made on Drumbeat's own thread, as from a log handler, and would wait "
            "for itself. Put that handler behind a logging.handlers.QueueHandler."
        )
    running = threading.Lock()
    running.acquire()
    errand = _Errand(work, running.release)
    try:
        running.acquire()
    except BaseException:  # After Ctrl-C, nobody is waiting for it.
        errand.abandon()
        raise
    return errand.result()


def is_blocking() -> bool:
    return _blocking.get()


def block(call: Awaitable[R]) -> R:
    """Finish a coroutine that awaits nothing but `on_engine`. Safe inside a running loop."""
    token = _blocking.set(True)
    try:
        next(call.__await__())
    except StopIteration as finished:
        result: R = finished.value
        return result
    finally:
        _blocking.reset(token)
    raise TypeError("This needs an event loop: await the call's .aio form.")


class Dual(Generic[P, R]):
    """Call it to block, or await its `.aio`."""

    __slots__ = ("inline",)

    def __init__(self, method: Callable[P, Coroutine[Any, Any, R]]) -> None:
        self.inline = method  # For use inside another such method: it blocks or not as that one does.

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return block(self.inline(*args, **kwargs))

    async def aio(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        token = _blocking.set(False)
        try:
            return await self.inline(*args, **kwargs)
        finally:
            _blocking.reset(token)


class dual(Generic[S, P, R]):
    """Decorates an async method to give it both faces."""

    def __init__(self, method: Callable[Concatenate[S, P], Coroutine[Any, Any, R]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, instance: S, owner: type | None = None) -> Dual[P, R]:
        return Dual(partial(self._method, instance))


class Stream(Generic[R]):
    """Use it in `async for`, or await it for a list."""

    def __init__(self, pages: AsyncIterator[list[R]]) -> None:
        self._pages = pages

    async def __aiter__(self) -> AsyncIterator[R]:
        async for page in self._pages:
            for item in page:
                yield item

    def __await__(self) -> Generator[Any, None, list[R]]:
        async def collect() -> list[R]:
            return [item async for item in self]

        return collect().__await__()


class DualStream(Generic[P, R]):
    """Call it to iterate, or use its `.aio` in `async for`."""

    def __init__(self, method: Callable[P, AsyncIterator[list[R]]]) -> None:
        self.pages = method

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[R]:
        pages = self.pages(*args, **kwargs)
        while (page := block(anext(pages, None))) is not None:
            yield from page

    def aio(self, /, *args: P.args, **kwargs: P.kwargs) -> Stream[R]:
        return Stream(self.pages(*args, **kwargs))


class dual_stream(Generic[S, P, R]):
    """Decorates an async generator of pages, to give a stream of their items both faces."""

    def __init__(self, method: Callable[Concatenate[S, P], AsyncIterator[list[R]]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, instance: S, owner: type | None = None) -> DualStream[P, R]:
        return DualStream(partial(self._method, instance))


async def pages_on_engine(pages: AsyncIterator[R]) -> AsyncIterator[R]:
    """Iterate, from a public method, an async generator that belongs on the engine loop."""

    async def next_page() -> R | None:
        return await anext(pages, None)

    while (page := await on_engine(next_page())) is not None:
        yield page
