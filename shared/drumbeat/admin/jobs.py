"""Finding jobs, and retrying or cancelling them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from drumbeat.admin.causes import cause_of
from drumbeat.admin.operator import Section
from drumbeat.admin.query import Query
from drumbeat.admin.showing import job_detail, job_row
from drumbeat.admin.views import Cause, Failures, JobDetail, JobPage, Outcome, Searched, iso
from drumbeat.bridge import dual, on_engine
from drumbeat.engine import census, control, ledger, lookup, search
from drumbeat.engine.browsing import Browse, Place
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import JobId
from drumbeat.engine.polling import poll
from drumbeat.engine.search import Filter
from drumbeat.engine.span import Item, Span
from drumbeat.errors import ConfigurationError, NotFound
from drumbeat.options import check_count

LARGEST_PAGE = 1000
EVERY_JOB = Query()


@dataclass(frozen=True)
class _Verb:
    name: str
    narrow: Callable[[Filter], Filter | None]
    one: Callable[[Engine, JobId], Awaitable[bool]]
    many: Callable[[Engine, Filter, int | None, control.Report | None], Any]


_RETRY = _Verb("retry", control.retryable, control.retry, control.retry_all)
_CANCEL = _Verb("cancel", control.cancellable, control.cancel, control.cancel_all)


def check_page_size(limit: int) -> None:
    check_count(limit, "limit")
    if limit > LARGEST_PAGE:
        raise ConfigurationError(f"limit={limit} is more than a page holds. Ask for up to {LARGEST_PAGE:,} at a time.")


def _searched(browse: Browse) -> Searched:
    place = browse.stopped_at
    return {"cursor": str(place) if place else None, "looked_back_to": iso(place.time) if place else None}


async def _read(engine: Engine, job: JobId) -> tuple[Span, Item]:
    span = await lookup.require(engine, job)
    return span, next(item for item in span.items if item.position == job.position)


async def _count(engine: Engine, wanted: Filter, bounded: bool) -> tuple[int, bool]:
    """The ledger answers for names, queues and states. Any other filter needs a walk."""
    if wanted == Filter(wanted.names, wanted.states, wanted.queue, batch=wanted.batch):
        counted = (
            census.Census(await ledger.total(engine, wanted.batch)) if wanted.batch else await census.count(engine)
        )
        if bounded or not counted.capped:
            return sum(
                jobs
                for (name, queue, state), jobs in counted.tally.jobs.items()
                if name in (wanted.names or (name,)) and state in wanted.states and wanted.queue in (None, queue)
            ), counted.capped and "queued" in wanted.states
    if not bounded:
        return await search.count(engine, wanted), False
    browse = Browse(engine, wanted)
    return await browse.count(), browse.stopped_at is not None


class Jobs(Section):
    def _browse(self, query: Query, cursor: str | None) -> Browse:
        return Browse(self._app.engine, query.filter(self._app), Place.parse(cursor) if cursor else None)

    @staticmethod
    def is_id(text: str) -> bool:
        try:
            JobId.parse(text)
        except NotFound:
            return False
        return True

    @dual
    async def search(self, query: Query = EVERY_JOB, *, cursor: str | None = None, limit: int = 50) -> JobPage:
        """One page, newest first, at a bounded cost. It may be short or empty: only `cursor` None means the end."""
        check_page_size(limit)
        browse = self._browse(query, cursor)
        found: list[tuple[Span, Item]] = []

        async def fill() -> Searched:
            async for span, items in browse.matches():
                found.extend((span, item) for item in items[: limit + 1])
                if len(found) > limit:
                    span, item = found[limit - 1]
                    return {"cursor": str(Place(span.key, item.position)), "looked_back_to": None}
            return _searched(browse)

        searched = await on_engine(fill())
        return {"jobs": [job_row(self._app, span, item) for span, item in found[:limit]], **searched}

    @dual
    async def show(self, job_id: str) -> JobDetail:
        return job_detail(self._app, *await on_engine(_read(self._app.engine, JobId.parse(job_id))))

    @dual
    async def wait(self, job_id: str, timeout: float | None = None) -> JobDetail:
        """The job once it has ended, or as it is when the time is up."""
        engine, job = self._app.engine, JobId.parse(job_id)
        waited = poll(lambda: _read(engine, job), lambda read: read[0].head.has_ended, timeout)
        return job_detail(self._app, *await on_engine(waited))

    @dual
    async def failures(self, query: Query = EVERY_JOB, *, cursor: str | None = None, bounded: bool = True) -> Failures:
        """Failed jobs by cause, the commonest first. Unless `bounded` is False, of as many as the budget allows."""
        query, catalog = replace(query, state=("failed",)), self._app.catalog
        causes: dict[str, Cause] = {}

        async def gather(browse: Browse) -> Searched:
            async for span, items in browse.matches():
                for item in items:
                    error = item.errors[-1]
                    cause, time = cause_of(span.head.name, error), iso(int(error.time))
                    fresh: Cause = {
                        "cause": cause,
                        "name": catalog.names_of(span.head.name)[0],
                        "type": error.type,
                        "text": error.text,
                        "count": 0,
                        "first": time,
                        "last": time,
                        "example": str(span.job_id(item.position)),
                    }
                    known = causes.get(cause, fresh)
                    causes[cause] = latest = fresh if time > known["last"] else known
                    latest["count"], latest["first"] = known["count"] + 1, min(time, known["first"])
            return _searched(browse)

        while True:
            searched = await on_engine(gather(self._browse(query, cursor)))
            if bounded or not (cursor := searched["cursor"]):
                return {"causes": sorted(causes.values(), key=lambda cause: -cause["count"]), **searched}

    @dual
    async def retry(
        self,
        which: Query | Sequence[str],
        *,
        all: bool = False,
        limit: int | None = None,
        dry_run: bool = False,
        bounded: bool = False,
        progress: control.Report | None = None,
    ) -> Outcome:
        """By ids, or the failed jobs that match: cancelled ones only if the query names that state.

        An empty query needs `all`. A `bounded` dry run stops counting at a page's budget. `progress` is given
        the count so far, on another thread.
        """
        return await self._act(_RETRY, which, all, limit, dry_run, bounded, progress)

    @dual
    async def cancel(
        self,
        which: Query | Sequence[str],
        *,
        all: bool = False,
        limit: int | None = None,
        dry_run: bool = False,
        bounded: bool = False,
        progress: control.Report | None = None,
    ) -> Outcome:
        """By ids, or the unfinished jobs that match. The options are those of `retry`."""
        return await self._act(_CANCEL, which, all, limit, dry_run, bounded, progress)

    async def _act(
        self,
        verb: _Verb,
        which: Query | Sequence[str],
        everything: bool,
        limit: int | None,
        dry_run: bool,
        bounded: bool,
        progress: control.Report | None,
    ) -> Outcome:
        engine = self._app.engine
        if limit is not None:
            check_count(limit, "limit")
        await on_engine(engine.storage.sync_clock())
        outcome: Outcome = {"count": 0, "at_least": False, "dry_run": dry_run, "as_of": iso(engine.now() + 0.001)}
        if not isinstance(which, Query):
            outcome["count"] = await self._act_on_ids(verb, list(dict.fromkeys(which))[:limit], dry_run)
            return outcome
        if not (which.given or everything or dry_run):
            raise ConfigurationError(f"With no filter this would {verb.name} every job. Give a filter, or ask for all.")
        wanted = which.filter(self._app)
        if not dry_run:
            with self._acting(f"{verb.name} jobs", **which.given, limit=limit) as done:
                done["count"] = outcome["count"] = await on_engine(verb.many(engine, wanted, limit, progress))
        elif narrowed := verb.narrow(wanted):
            count, outcome["at_least"] = await on_engine(_count(engine, narrowed, bounded))
            outcome["count"] = min(count, limit or count)
        return outcome

    async def _act_on_ids(self, verb: _Verb, ids: list[str], dry_run: bool) -> int:
        """An unknown id stops it before any job is changed."""
        engine, jobs = self._app.engine, [JobId.parse(job_id) for job_id in ids]
        spans = await on_engine(each(jobs, lambda job: lookup.require(engine, job)))
        if dry_run:
            return sum(verb.narrow(Filter(states=(span.head.state,))) is not None for span in spans)
        with self._acting(f"{verb.name} jobs", ids=ids) as done:
            done["count"] = count = sum(await on_engine(each(jobs, lambda job: verb.one(engine, job), at_once=4)))
        return count
