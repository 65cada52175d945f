"""Read by type checkers, never run. A line marked `wrong` must be reported, and no other line may be."""

from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import assert_type

from drumbeat import App, Batch, Call, Counts, Handle, Retry, Row

jobs = App("typed")


@jobs.job
def bare(order_id: int) -> str:
    return str(order_id)


@jobs.job(unique=True, retry=Retry(attempts=2))
def price(room_id: int, *, nights: int = 1) -> float:
    return 1.0


@jobs.job(queue="mail")
async def send(to: str) -> bool:
    return True


@jobs.job
async def bare_async(to: str) -> bytes:
    return b""


@jobs.job
def report(batch_id: str) -> None: ...


@jobs.job
def needs_more(batch_id: str, more: int) -> None: ...


@jobs.producer(price, cron="0 * * * *", then=report)
def rooms(floor: int = 0) -> Iterator[dict[str, int]]:
    yield {"room_id": floor}


@jobs.producer(price.using(priority="low"), spacing=10)
async def calls() -> AsyncIterator[Call[float]]:
    yield price.call(1)


@jobs.producer(price)  # wrong
def not_arguments() -> Iterator[int]:
    yield 1


@jobs.producer(price, then=bare)  # wrong
def bad_then() -> Iterator[dict[str, int]]:
    yield {}


@jobs.job(retries=3)  # wrong
def unknown_option() -> None: ...


def right() -> None:
    assert_type(bare(1), str)
    assert_type(bare.enqueue(1), Handle[str])
    assert_type(price.enqueue(room_id=1, nights=2).result(timeout=3), float)
    assert_type(price.using(delay=timedelta(hours=1)).using(tenant="a").enqueue(1).result(), float)
    assert_type(price.using(after=bare.enqueue(1)).call(1), Call[float])
    assert_type(price.call(1).enqueue(), Handle[float])
    assert_type(price.latest(1), Row[float] | None)
    assert_type(send.enqueue("a").result(), bool)
    assert_type(bare_async.enqueue("a").result(), bytes)
    assert_type(price.enqueue_many([{"room_id": 1}], then=report), Batch[float])
    assert_type(price.enqueue_many(price.call(n) for n in range(3)).results(), Iterator[float])
    assert_type(price.enqueue_many([], then=report.using(delay=1)).failures(), Iterator[Handle[float]])
    assert_type(price.enqueue_many([], then=send).wait(), Counts)
    assert_type(rooms.using(tenant="a").enqueue(floor=2).result(), str)
    jobs.schedules.put("s", price.call(1), cron="0 * * * *", misfire="skip")
    jobs.pause(job=price)
    assert_type(jobs.find(job=send, state="failed").count(), int)


async def right_async() -> None:
    assert_type(await send("a"), bool)
    handle = await price.using(priority="high").enqueue.aio(1)
    assert_type(await handle.result.aio(), float)
    assert_type(await (await send.enqueue.aio(to="a")).result.aio(), bool)
    async for value in (await price.enqueue_many.aio([{"room_id": 1}], then=report)).results.aio():
        assert_type(value, float)


def mistakes() -> None:
    bare("1")  # wrong
    bare.enqueue("1")  # wrong
    bare.enqueue()  # wrong
    price.enqueue(1, 2)  # wrong
    price.enqueue(1, night=2)  # wrong
    price.using(delay=1).enqueue("1")  # wrong
    price.using(delay=1).using(tenant="a").call("1")  # wrong
    price.using(dealy=1)  # wrong
    price.using(priority="urgent")  # wrong
    price.using(at=1)  # wrong
    price.using(after="an id")  # wrong
    price.latest("1")  # wrong
    send.enqueue(1)  # wrong
    bare_async.call(1)  # wrong
    price.enqueue_many([1, 2])  # wrong
    price.enqueue_many([bare.call(1)])  # wrong
    price.enqueue_many([], then=bare)  # wrong
    price.enqueue_many([], then=bare.using(delay=1))  # wrong
    price.enqueue_many([], then=needs_more)  # wrong
    rooms.enqueue("1")  # wrong
    jobs.schedules.put("s", price, cron="0 * * * *")  # wrong
    jobs.find(state="done")  # wrong
    price.using(delay=1).enqueue(1).result().upper()  # wrong
    price.call(1).enqueue().result().upper()  # wrong
    next(price.enqueue_many([]).results()).upper()  # wrong
    rooms.enqueue().result().is_integer()  # wrong


async def async_mistakes() -> None:
    await price.enqueue.aio("1")  # wrong
    await price.using(tenant="a").enqueue.aio(1, nights="2")  # wrong
    await price.enqueue(1)  # wrong
    await price.enqueue_many.aio([], then=bare)  # wrong
    (await (await price.enqueue.aio(1)).result.aio()).upper()  # wrong
    (await send("a")).upper()  # wrong
