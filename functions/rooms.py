"""An hourly producer fans out one unique job for each room. A few fail, and are retried."""

from collections.abc import Iterator

from pydantic import BaseModel

from drumbeat import Retry, current_job
from functions import hotel
from functions.app import jobs


class RoomRate(BaseModel):
    occupancy: float
    cents: int
    revision: int


rates = jobs.results("RoomRates", RoomRate)


def is_flaky(room_id: int) -> bool:
    return room_id % 100 == 7


def price(room_id: int) -> tuple[float, int]:
    """A room's occupancy, in which recent nights count for more, and the rate in cents that follows from it."""
    nights = hotel.occupied_nights(room_id)
    weights = range(1, len(nights) + 1)
    occupancy = sum(weight for weight, taken in zip(weights, nights, strict=True) if taken) / sum(weights)
    return occupancy, round(8000 * (0.7 + occupancy))


@jobs.job(unique=True, retry=Retry(attempts=3, backoff=1, on=ConnectionError))
def update_room(room_id: int) -> int:
    if is_flaky(room_id) and current_job().attempt == 1:
        raise ConnectionError(f"The door sensor of room {room_id} did not answer.")
    occupancy, cents = price(room_id)
    rates.update(
        f"{hotel.site_of(room_id)}/{room_id:04}",
        lambda old: RoomRate(occupancy=occupancy, cents=cents, revision=old.revision + 1 if old else 1),
    )
    return cents


@jobs.producer(update_room, cron="1 * * * *", tz="Europe/Paris")
def rooms() -> Iterator[dict[str, int]]:
    """A room with two bookings is asked for twice, and updated once."""
    for booking in hotel.bookings():
        yield {"room_id": booking.room_id}
