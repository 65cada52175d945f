"""Each peer's figures, by name. The counts take a few seconds, and keep queues too shallow to slow Azurite."""

from benchmarks.peers import brokered, textbook
from benchmarks.rig.bench import Bench, Figures

DRAMATIQ = "Dramatiq on Redis"
CELERY_ON_REDIS = "Celery on Redis"
CELERY_ON_QUEUES = "Celery on Storage Queues"


def textbooks(bench: Bench, job: str = "trivial") -> dict[str, Figures]:
    return {
        name: bench.repeat(textbook.measure, tuned, bench.sized(500), job)
        for name, tuned in (("Textbook, SDK defaults", False), ("Textbook, tuned", True))
    }


def on_redis(bench: Bench) -> dict[str, Figures]:
    """Neither has a bulk call that keeps jobs apart, so a loop is their fastest way as well as their usual one."""
    return {
        DRAMATIQ: bench.repeat(brokered.dramatiq_on_redis, bench.sized(10_000)),
        CELERY_ON_REDIS: bench.repeat(brokered.celery_on_redis, bench.sized(2_500)),
    }


def on_queues(bench: Bench, callers: int, count: int = 300) -> dict[str, Figures]:
    return {CELERY_ON_QUEUES: bench.repeat(brokered.celery_on_queues, bench.sized(count), callers)}
