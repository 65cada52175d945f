"""Meters' packets, folded into a row for each site and hour. Each counts once, though its job may run twice."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random

from pydantic import AwareDatetime, BaseModel

from drumbeat import current_job
from functions import hotel
from functions.app import jobs


class Packet(BaseModel):
    site: str
    time: AwareDatetime
    watt_hours: int


class SiteHour(BaseModel):
    packets: int = 0
    watt_hours: int = 0
    peak: int = 0


usage = jobs.results("SiteHours", SiteHour)


@jobs.job
async def fold_packet(packet: Packet) -> None:
    def folded(old: SiteHour | None) -> SiteHour:
        old = old or SiteHour()
        return SiteHour(
            packets=old.packets + 1,
            watt_hours=old.watt_hours + packet.watt_hours,
            peak=max(old.peak, packet.watt_hours),
        )

    await usage.update.aio(f"{packet.site}/{packet.time.astimezone(UTC):%Y-%m-%dT%H}", folded)


def readings(until: datetime) -> Iterator[Packet]:
    """What each site's meter sent in the hour before `until`: a packet every five minutes."""
    for minutes in range(60, 0, -5):
        time = until - timedelta(minutes=minutes)
        for site in hotel.SITES:
            yield Packet(site=site, time=time, watt_hours=Random(f"{site} {time.timestamp()}").randint(2000, 9000))


@jobs.producer(fold_packet, cron="30 * * * *", misfire="all")
def packets() -> Iterator[dict[str, Packet]]:
    # By the schedule's time, not the clock's, so that a late or repeated run reads the same packets.
    for packet in readings(current_job().scheduled_for or datetime.now(UTC)):
        yield {"packet": packet}
