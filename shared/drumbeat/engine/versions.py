"""Which versions of the app are running. Each leaves a row when it ticks."""

from msgspec import Struct

from drumbeat.engine import packing
from drumbeat.engine.catalog import Catalog, Recurrence
from drumbeat.engine.core import TICK
from drumbeat.engine.ids import digest
from drumbeat.engine.span import Time

_SILENT_FOR = 3 * TICK


class Version(Struct, frozen=True):
    id: str
    since: Time
    seen: Time
    jobs: tuple[str, ...]
    schedules: tuple[str, ...]
    queues: tuple[str, ...] = ()

    def is_live(self, now: float) -> bool:
        return now - self.seen < _SILENT_FOR


def queues_served(me: Version, others: list[Version]) -> frozenset[str] | None:
    """None until this version has run for long enough to have heard from the others."""
    if me.seen - me.since < _SILENT_FOR:
        return None
    return frozenset(queue for version in (me, *others) for queue in version.queues)


def own(catalog: Catalog, declared: dict[str, Recurrence], known: dict[str, Version], now: float) -> Version:
    jobs, schedules = tuple(sorted(catalog.jobs)), tuple(sorted(declared))
    version_id = digest(jobs, catalog.queues, packing.encode([(name, declared[name]) for name in schedules]))
    last = known.get(version_id)
    return Version(
        version_id, last.since if last and last.is_live(now) else now, now, jobs, schedules, tuple(catalog.queues)
    )
