"""A price configurator that never makes a visitor wait. It shows a guide price: a checkout calls `quote` itself."""

from typing import Literal

from pydantic import BaseModel

from functions import hotel
from functions.app import jobs
from functions.rooms import price

Extra = Literal["breakfast", "parking", "spa"]

_CENTS_A_NIGHT: dict[Extra, int] = {"breakfast": 1800, "parking": 1200, "spa": 3500}


class Quote(BaseModel):
    room_id: int | None = None
    cents: int | None = None


@jobs.cached(ttl=120, fallback=Quote())
def quote(site: str, nights: int, extras: tuple[Extra, ...] = ()) -> Quote:
    """The cheapest room of the site, found by pricing every one."""
    offers = [(price(room_id)[1], room_id) for room_id in hotel.ROOMS if hotel.site_of(room_id) == site]
    if not offers:
        return Quote()
    cents, room_id = min(offers)
    total = nights * (cents + sum(_CENTS_A_NIGHT[extra] for extra in set(extras)))
    return Quote(room_id=room_id, cents=total * 9 // 10 if nights >= 7 else total)
