"""A fan-out that is spaced over time and rate-limited, with a closing report."""

from collections.abc import Iterator
from itertools import islice

from pydantic import BaseModel

from drumbeat import Permanent, job_logger
from functions import hotel
from functions.app import jobs
from functions.hotel import Booking

ARRIVALS = 60

log = job_logger(__name__)


class Letter(BaseModel):
    to: str
    text: str


class Report(BaseModel):
    sent: int
    not_reached: list[int]


outbox = jobs.results("Outbox", Letter)
reports = jobs.results("ReminderReports", Report)


@jobs.job(window="mail", priority="low")
def send_reminder(booking: Booking) -> None:
    if booking.email is None:
        raise Permanent(f"Booking {booking.id} has no email address.")
    site = hotel.site_of(booking.room_id).title()
    letter = Letter(to=booking.email, text=f"Room {booking.room_id} in {site} is yours. Nights: {booking.nights}.")
    outbox.update(f"{booking.id:05}", lambda _: letter)


@jobs.job
def report_reminders(batch_id: str) -> Report:
    failed = jobs.find(batch=batch_id, state="failed").infos()
    report = Report(
        sent=jobs.batch(batch_id).counts().succeeded,
        not_reached=sorted(info.args["booking"].id for info in failed),
    )
    reports.update(batch_id, lambda _: report)
    log.info("%d reminders were sent, and %d guests were not reached.", report.sent, len(report.not_reached))
    return report


@jobs.producer(send_reminder, cron="0 9 * * *", tz="Europe/Paris", spacing=0.05, then=report_reminders)
def reminders() -> Iterator[dict[str, Booking]]:
    for booking in islice(hotel.bookings(), ARRIVALS):
        yield {"booking": booking}
