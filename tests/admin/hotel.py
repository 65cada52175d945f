"""An app with a little of everything, and a busy afternoon for it."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace
from typing import Literal
from uuid import UUID

from pydantic import SecretStr

from drumbeat import App, Permanent, Retry, Window, current_job
from drumbeat.bridge import block, on_engine

START = datetime(2027, 1, 2, 12, 0, tzinfo=UTC)
MARKUP = '<img src=x onerror="document.title=1"></pre>'
SECRET = "hunter2-hunter2"
EXACT = {
    "ledger_id": 1970670598291982290,
    "amount": Decimal("0.10"),
    "guest": UUID("12345678-1234-5678-1234-567812345678"),
    "paid_at": datetime(2027, 1, 2, 3, 4, 5, 678901, UTC),
}
EXACT_TEXTS = ("1970670598291982290", "0.10", "12345678-1234-5678-1234-567812345678", "03:04:05.678901")


@dataclass
class Occupancy:
    rooms: int
    revenue: Decimal
    door_code: SecretStr


def make():
    """`broken` holds the rooms whose update fails, and `ran` every room that was updated."""
    jobs = App("hotel", windows={"smtp": Window(20, per=60)})
    broken, ran = set(), []

    @jobs.job(retry=Retry(attempts=2, backoff=5))
    def update_room(room_id: int, season: Literal["low", "high"] = "low") -> float:
        """Fetch a room's rate from the booking system."""
        if room_id in broken and room_id % 5 == 0:
            raise KeyError(f"rate-plan-{room_id}")
        if room_id in broken:
            raise ConnectionError(f"The booking system answered HTTP 503 for room {room_id}")
        ran.append(room_id)
        return 99.5

    @jobs.job(queue="mail", window="smtp")
    def send_receipt(order_id: int, note: str = "") -> str:
        """Email a guest their receipt."""
        return "sent"

    @jobs.job(queue="billing")
    def charge(ledger_id: int, amount: Decimal, guest: UUID, paid_at: datetime, card: SecretStr | None = None) -> int:
        return ledger_id

    @jobs.job
    def post_review(text: str) -> None:
        current_job().progress(40, text)
        raise Permanent(text)

    @jobs.job(cron="30 2 * * *", tz="Europe/Paris")
    def night_audit() -> None: ...

    @jobs.cached(ttl=120, fallback=0.0)
    def quote(room_id: int) -> float:
        return 99.5

    occupancy = jobs.results("Occupancy", Occupancy)
    return SimpleNamespace(**locals())


def send_foreign(h, text):
    block(on_engine(h.engine.queue("default", "normal").send(text)))
    h.drain()


def make_busy(hotel, h):
    """Returns the ids of things worth looking at."""
    dice = random.Random(7)
    hotel.broken.update(dice.sample(range(300), 23))
    hotel.jobs.schedules.put("eu-digest", hotel.send_receipt.call(7, note="weekly"), cron="0 8 * * MON")
    batch = hotel.update_room.enqueue_many({"room_id": room} for room in range(300))
    review = hotel.post_review.using(tenant=MARKUP, user=MARKUP, correlation_id=MARKUP).enqueue(MARKUP)
    paid = hotel.charge.using(tenant="acme", correlation_id="checkout-91").enqueue(**EXACT, card=SecretStr(SECRET))
    h.advance(60)
    hotel.occupancy.put_many(
        {f"paris/2027-01-{day:02}": Occupancy(80 + day, Decimal("9120.50"), SecretStr(SECRET)) for day in range(1, 6)}
    )
    hotel.occupancy.put(MARKUP, Occupancy(EXACT["ledger_id"], Decimal("0.10"), SecretStr(SECRET)), force=True)
    send_foreign(h, MARKUP)
    hotel.jobs.pause(queue="billing")
    held = hotel.charge.enqueue(**EXACT)
    hotel.send_receipt.using(tenant="acme").enqueue_many({"order_id": order} for order in range(9000, 9064))
    hotel.send_receipt.using(delay=7200).enqueue(1, note="reminder")
    h.advance(10)
    return SimpleNamespace(batch=batch.id, review=review.id, paid=paid.id, held=held.id)
