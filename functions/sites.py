"""Per-site metrics, stored by ETag so that a slow run never overwrites a newer one."""

from collections.abc import Iterator
from statistics import fmean

from pydantic import BaseModel

from drumbeat import Retry
from functions import hotel
from functions.app import jobs
from functions.rooms import rates


class SiteMetrics(BaseModel):
    rooms: int
    occupancy: float
    total_cents: int


metrics = jobs.results("SiteMetrics", SiteMetrics)


@jobs.job(retry=Retry(backoff=1))
def measure_site(site: str) -> SiteMetrics:
    # The ETag is read first. If someone writes meanwhile, put raises Conflict, and the retry measures afresh.
    before = metrics.get(site)
    rooms = [row.value for _, row in rates.items(prefix=f"{site}/")]
    measured = SiteMetrics(
        rooms=len(rooms),
        occupancy=fmean(room.occupancy for room in rooms) if rooms else 0,
        total_cents=sum(room.cents for room in rooms),
    )
    metrics.put(site, measured, etag=before.etag if before else None)
    return measured


@jobs.producer(measure_site, cron="10 * * * *")
def sites() -> Iterator[dict[str, str]]:
    for site in hotel.SITES:
        yield {"site": site}
