"""A hotel chain's generated data, in place of a database. The same question always gets the same answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

SITES = ("bergen", "lisbon", "lyon", "vienna")
ROOMS = range(1200)


@dataclass(frozen=True)
class Booking:
    id: int
    room_id: int
    nights: int
    email: str | None


def site_of(room_id: int) -> str:
    return SITES[room_id % len(SITES)]


def occupied_nights(room_id: int) -> list[bool]:
    """The last four weeks, oldest first."""
    random = Random(f"nights {room_id}")
    popularity = random.uniform(0.3, 0.95)
    return [random.random() < popularity for _ in range(28)]


def bookings() -> Iterator[Booking]:
    """One for each room, and a second for every fourth."""
    rooms = (room_id for room_id in ROOMS for _ in range(1 if room_id % 4 else 2))
    for number, room_id in enumerate(rooms):
        email = None if number % 25 == 24 else f"guest{number}@example.com"
        yield Booking(number, room_id, Random(f"booking {number}").randint(1, 7), email)
