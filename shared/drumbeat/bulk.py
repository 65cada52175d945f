"""The caller's side of `enqueue_many`: reading its input, on its own thread, into a batch."""

from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from typing import Any

from drumbeat.bridge import is_blocking, on_engine
from drumbeat.context import JobContext
from drumbeat.engine.catalog import Options, Request
from drumbeat.engine.core import Engine
from drumbeat.engine.filling import Filler
from drumbeat.engine.texts import clipped, describe
from drumbeat.errors import DrumbeatError, InvalidArgument


class _Stopped(DrumbeatError):
    """The producer was cancelled, timed out or lost its lease."""


async def fill(
    engine: Engine,
    options: Options,
    items: Iterable[Any] | AsyncIterable[Any],
    to_request: Callable[[Any], Request],
    then: Callable[[str], Request] | None,
    producer: JobContext | None = None,
) -> str:
    if isinstance(items, Mapping | str | bytes) or not isinstance(items, Iterable | AsyncIterable):
        raise InvalidArgument(f"enqueue_many takes an iterable of dicts or calls, not a {type(items).__name__}.")
    if not isinstance(items, Iterable) and is_blocking():
        raise InvalidArgument("An async iterable needs an event loop. Use `await job.enqueue_many.aio(...)`.")
    taken = 0

    def encoded(item: Any) -> Request:
        nonlocal taken
        taken += 1
        try:
            return to_request(item)
        except InvalidArgument as error:
            raise InvalidArgument(f"Item {taken - 1} of the batch: {error}") from None

    # An input that is all there is checked whole, so that a bad item leaves nothing behind.
    requests = [encoded(item) for item in items] if isinstance(items, list | tuple) else None
    filler = Filler(engine, options, producer)
    batch = await on_engine(filler.name_batch())
    if not await on_engine(filler.begin(then(batch) if then else None)):
        return batch

    def must_stop() -> bool:
        if producer and producer.stop_requested:
            raise _Stopped("The producer was told to stop.")
        return filler.cancelled

    try:
        if isinstance(items, Iterable):
            for request in map(encoded, items) if requests is None else requests:
                if filler.add(request):
                    await on_engine(filler.flush())
                if must_stop():
                    break
        else:
            async for item in items:
                if filler.add(encoded(item)):
                    await on_engine(filler.flush())
                if must_stop():
                    break
        await on_engine(filler.seal())
    except BaseException as error:
        try:
            kept = await on_engine(filler.seal(clipped(f"{type(error).__name__}: {describe(error)}", 1000)))
        except DrumbeatError:
            kept = True  # The tick will mark it as incomplete.
        if kept:
            vars(error)["batch_id"] = batch
            error.add_note(f"The jobs accepted before this still run, in the incomplete batch {batch}.")
        raise
    return batch
