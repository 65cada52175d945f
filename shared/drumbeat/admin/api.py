"""The admin API's front door."""

from collections.abc import Iterable, Mapping
from typing import Any

from drumbeat.admin import enqueueing
from drumbeat.admin.batches import Batches
from drumbeat.admin.jobs import Jobs
from drumbeat.admin.messages import Messages
from drumbeat.admin.operator import Operator, Section
from drumbeat.admin.query import read_duration, read_time
from drumbeat.admin.results import Results
from drumbeat.admin.schedules import Schedules
from drumbeat.admin.status import read_status, totals
from drumbeat.admin.views import Enqueued, JobSpec, Pause, Status, Totals, iso
from drumbeat.app import App
from drumbeat.bridge import dual, on_engine
from drumbeat.engine import census
from drumbeat.engine.control import Report


class Admin(Section):
    """A call that does I/O blocks, and has an `.aio` twin. Each action goes to the log "drumbeat.audit"."""

    def __init__(self, app: App, actor: str, *, read_only: bool = False) -> None:
        operator = Operator(app, actor, read_only)
        super().__init__(operator)
        self._operator = operator
        self.jobs = Jobs(operator)
        self.batches = Batches(operator)
        self.schedules = Schedules(operator)
        self.results = Results(operator)
        self.messages = Messages(operator)

    def check_may_act(self, action: str) -> None:
        """Raises ReadOnly, as the action itself would, before its input is read."""
        self._operator.check(action)

    def now(self) -> str:
        """By the storage account's clock."""
        return iso(self._app.engine.now())

    def queues(self) -> list[str]:
        return list(self._app.catalog.queues)

    def declared(self) -> list[JobSpec]:
        return [self.spec(name) for name in sorted(self._app.jobs)]

    def spec(self, job: str) -> JobSpec:
        return enqueueing.job_spec(self._app.jobs[self._app.definition(job).name])

    def rows_for_each(self, job: str, texts: Mapping[str, str], each: str, pasted: str) -> list[dict[str, str]]:
        """Rows for `enqueue` that share `texts`, with one of the pasted values for the parameter `each`."""
        return [{**texts, each: item} for item in enqueueing.pasted_items(self._app.definition(job), each, pasted)]

    @dual
    async def status(self) -> Status:
        return await on_engine(read_status(self._app))

    @dual
    async def totals(self) -> Totals:
        """The counts of `status`, for fewer requests."""
        return totals(await on_engine(census.count(self._app.engine)))

    @dual
    async def paused(self) -> list[Pause]:
        return [{"kind": kind, "name": name} for kind, name in await self._app.paused.inline()]

    @dual
    async def pause(self, *, queue: str | None = None, job: str | None = None, tenant: str | None = None) -> None:
        with self._acting("pause", queue=queue, job=job, tenant=tenant):
            await self._app.pause.inline(queue=queue, job=job, tenant=tenant)

    @dual
    async def resume(self, *, queue: str | None = None, job: str | None = None, tenant: str | None = None) -> None:
        with self._acting("resume", queue=queue, job=job, tenant=tenant):
            await self._app.resume.inline(queue=queue, job=job, tenant=tenant)

    @dual
    async def enqueue(
        self,
        job: str,
        rows: Iterable[Mapping[str, Any]],
        *,
        options: Mapping[str, str | None] | None = None,
        row_numbers: Iterable[int] | None = None,
        from_json: bool = False,
        as_batch: bool = False,
        dry_run: bool = False,
        progress: Report | None = None,
    ) -> Enqueued:
        """Check every row, raising BadRows, and then enqueue them all.

        A row gives each parameter a text, as a person types it, or a JSON value. `from_json` keeps a text as text
        where the parameter takes anything. `options` are those of `using()` but `retry`, as texts: "15m", an ISO
        time, a job's id. `row_numbers` name the rows in errors, and count from 1 unless given.
        """
        name = self._app.definition(job).name
        chosen = {option: self._option(option, text) for option, text in (options or {}).items() if text is not None}
        sender = self._app.jobs[name].using(**chosen)
        calls = enqueueing.checked_calls(sender, rows, row_numbers, from_json)
        made: Enqueued = {
            "name": name,
            "job": None,
            "batch": None,
            "count": len(calls),
            "skipped": 0,
            "dry_run": dry_run,
        }
        if dry_run:
            return made
        with self._acting("enqueue", name=name, rows=len(calls)) as done:
            if len(calls) == 1 and not as_batch and "spacing" not in chosen:
                handle = await calls[0].enqueue.inline()
                done["job"] = made["job"] = handle.id
                made["skipped"] = int(not handle.created)
            else:
                batch = await sender.enqueue_many.inline(enqueueing.reporting(calls, progress))
                done["batch"] = made["batch"] = batch.id
                made["skipped"] = (await batch.counts.inline()).skipped
        made["count"] -= made["skipped"]
        return made

    def _option(self, option: str, text: str) -> Any:
        if option in ("delay", "spacing", "expires"):
            return read_duration(text, option)
        if option == "at":
            return read_time(text, option)
        return self._app.handle(text) if option == "after" else text
