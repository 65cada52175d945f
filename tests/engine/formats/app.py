"""The app whose storage the fixtures hold. Its names and signatures are stored data: add to them, change none."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace

from drumbeat import App, Permanent, Window, current_job


@dataclass
class Site:
    visits: int
    price: Decimal
    seen: datetime
    tags: list[str]
    note: str | None = None


def make(midway=lambda: None):
    """`midway` is called in the middle of some jobs, so that a dump can catch them running."""
    jobs = App("stored", queues=["mail"], windows={"hourly": Window(1, per=3600, by="tenant")})
    sites = jobs.results("Sites", Site)

    @jobs.job
    def echo(text: str) -> str:
        if text == "bad":
            raise Permanent("bad text")
        if text == "flaky" and current_job().attempt == 1:
            raise OSError("try again")
        if text == "held":
            current_job().progress(40, "held")
            midway()
        return text

    @jobs.job(unique=True, max_running=1)
    def single(text: str) -> str:
        return echo(text)

    @jobs.job(window="hourly")
    def limited(text: str) -> str:
        return text

    @jobs.job
    def report(batch_id: str) -> str:
        return batch_id

    @jobs.job(cron="30 * * * *", tz="Europe/Paris", misfire="all")
    def beat() -> None: ...

    @jobs.job
    def visit() -> None:
        sites.update("a/b", lambda old: Site(old.visits + 1, old.price, old.seen, old.tags))
        midway()

    @jobs.producer(echo, then=report)
    def produce():
        yield {"text": "first"}
        midway()
        yield {"text": "second"}

    @jobs.cached(ttl=86_400, fallback="unknown")
    def quote(model: str) -> str:
        return model.upper()

    return SimpleNamespace(**jobs.jobs | {"app": jobs, "sites": sites, "quote": quote})
