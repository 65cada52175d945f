"""The JSON API. Each endpoint's annotations both check its input and describe it in OpenAPI."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any, TypedDict, TypeVar, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from drumbeat.admin import Admin, Query, views
from drumbeat.dashboard.visit import Visit, json_response
from drumbeat.options import Misfire, State

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])

# So that 0.10 reaches a Decimal parameter as it was written.
_read_json = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    function: Callable[..., Awaitable[Any]]
    takes: type["Nothing"]
    gives: Any

    async def answer(self, visit: Visit, **in_path: str) -> Response:
        try:
            given = msgspec.convert(await self._given(visit), self.takes, strict=self.method == "POST")
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise HTTPException(400, f"{error}. api/openapi.json describes what this takes.") from None
        return json_response(await self.function(visit.admin, given, **in_path))

    async def _given(self, visit: Visit) -> dict[str, Any]:
        asked = visit.request.query_params
        if self.method == "GET":
            return {name: asked.getlist(name) if name == "state" else asked[name] for name in asked}
        if asked:
            raise HTTPException(400, "An action takes its options in a JSON body, and none in the address.")
        return _read_json(await visit.body() or b"{}")


ENDPOINTS: list[Endpoint] = []


def _endpoint(method: str, path: str) -> Callable[[F], F]:
    def add(function: F) -> F:
        hints = get_type_hints(function)
        ENDPOINTS.append(Endpoint(method, f"/api{path}", function, hints["given"], hints["return"]))
        return function

    return add


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Filters(Nothing):
    job: str | None = None
    state: tuple[State, ...] = ()
    queue: str | None = None
    tenant: str | None = None
    correlation_id: str | None = None
    batch: str | None = None
    text: str | None = None
    cause: str | None = None
    since: str | None = None
    until: str | None = None

    @property
    def query(self) -> Query:
        return Query(**{field.name: getattr(self, field.name) for field in fields(Query)})


class FailureSearch(Filters):
    cursor: str | None = None


class JobSearch(FailureSearch):
    limit: int = 50


class WhichJobs(Filters):
    """Either `ids` or filters. With neither, `all` must be true."""

    ids: list[str] | None = None
    all: bool = False
    limit: int | None = None
    dry_run: bool = False

    @property
    def which(self) -> Query | list[str]:
        if self.ids is not None and self.query.given:
            raise HTTPException(400, "Give either ids or filters.")
        return self.query if self.ids is None else self.ids


class Rows(Nothing):
    """Each row gives arguments by name. `options` are those of `using()`, as texts such as "15m"."""

    job: str
    rows: list[dict[str, Any]]
    options: dict[str, str | None] = msgspec.field(default_factory=dict)
    dry_run: bool = False


class Paging(Nothing):
    cursor: str | None = None
    limit: int = 25


class RowSearch(Paging):
    prefix: str = ""


class RowKey(Nothing):
    key: str


class DryRun(Nothing):
    dry_run: bool = False


class ScheduleId(Nothing):
    id: str


class ScheduleEdit(ScheduleId):
    cron: str | None = None
    tz: str | None = None
    misfire: Misfire | None = None


class Pausable(Nothing):
    """Exactly one of the three."""

    queue: str | None = None
    job: str | None = None
    tenant: str | None = None


class Triggered(TypedDict):
    job: str


@_endpoint("GET", "/status")
async def status(admin: Admin, given: Nothing) -> views.Status:
    """Counts, queues, limits, history and the last tick."""
    return await admin.status.aio()


@_endpoint("GET", "/declared")
async def declared_jobs(admin: Admin, given: Nothing) -> list[views.JobSpec]:
    """The jobs that the app declares, with their parameters."""
    return admin.declared()


@_endpoint("POST", "/enqueue")
async def enqueue(admin: Admin, given: Rows) -> views.Enqueued:
    """Check every row, then enqueue one job or a batch."""
    return await admin.enqueue.aio(given.job, given.rows, options=given.options, from_json=True, dry_run=given.dry_run)


@_endpoint("GET", "/jobs")
async def search_jobs(admin: Admin, given: JobSearch) -> views.JobPage:
    """Search jobs, newest first. Go on from `cursor` until it is null."""
    return await admin.jobs.search.aio(given.query, cursor=given.cursor, limit=given.limit)


@_endpoint("POST", "/jobs/retry")
async def retry_jobs(admin: Admin, given: WhichJobs) -> views.Outcome:
    """Retry jobs by id or by filter."""
    return await admin.jobs.retry.aio(
        given.which, all=given.all, limit=given.limit, dry_run=given.dry_run, bounded=True
    )


@_endpoint("POST", "/jobs/cancel")
async def cancel_jobs(admin: Admin, given: WhichJobs) -> views.Outcome:
    """Cancel jobs by id or by filter."""
    return await admin.jobs.cancel.aio(
        given.which, all=given.all, limit=given.limit, dry_run=given.dry_run, bounded=True
    )


@_endpoint("GET", "/jobs/{id}")
async def show_job(admin: Admin, given: Nothing, id: str) -> views.JobDetail:
    """One job, with its result and every error."""
    return await admin.jobs.show.aio(id)


@_endpoint("GET", "/failures")
async def failures(admin: Admin, given: FailureSearch) -> views.Failures:
    """Failed jobs, grouped by cause."""
    return await admin.jobs.failures.aio(given.query, cursor=given.cursor)


@_endpoint("GET", "/batches")
async def list_batches(admin: Admin, given: Paging) -> views.BatchPage:
    """Batches, newest first."""
    return await admin.batches.list.aio(cursor=given.cursor, limit=given.limit)


@_endpoint("GET", "/batches/{id}")
async def show_batch(admin: Admin, given: Nothing, id: str) -> views.BatchView:
    """One batch."""
    return await admin.batches.show.aio(id)


@_endpoint("POST", "/batches/{id}/retry")
async def retry_batch(admin: Admin, given: DryRun, id: str) -> views.Outcome:
    """Run a batch's failed jobs again."""
    return await admin.batches.retry.aio(id, dry_run=given.dry_run)


@_endpoint("POST", "/batches/{id}/cancel")
async def cancel_batch(admin: Admin, given: DryRun, id: str) -> views.Outcome:
    """Cancel a batch's unfinished jobs."""
    return await admin.batches.cancel.aio(id, dry_run=given.dry_run)


@_endpoint("GET", "/schedules")
async def list_schedules(admin: Admin, given: Nothing) -> list[views.ScheduleView]:
    """Schedules, with their next runs."""
    return await admin.schedules.list.aio()


@_endpoint("POST", "/schedules/edit")
async def edit_schedule(admin: Admin, given: ScheduleEdit) -> views.ScheduleView:
    """Change when a schedule fires."""
    await admin.schedules.edit.aio(given.id, cron=given.cron, tz=given.tz, misfire=given.misfire)
    return await admin.schedules.show.aio(given.id)


@_endpoint("POST", "/schedules/pause")
async def pause_schedule(admin: Admin, given: ScheduleId) -> views.ScheduleView:
    """Pause a schedule."""
    await admin.schedules.pause.aio(given.id)
    return await admin.schedules.show.aio(given.id)


@_endpoint("POST", "/schedules/resume")
async def resume_schedule(admin: Admin, given: ScheduleId) -> views.ScheduleView:
    """Resume a schedule."""
    await admin.schedules.resume.aio(given.id)
    return await admin.schedules.show.aio(given.id)


@_endpoint("POST", "/schedules/reset")
async def reset_schedule(admin: Admin, given: ScheduleId) -> views.ScheduleView:
    """Put a schedule back as the code declares it."""
    await admin.schedules.reset.aio(given.id)
    return await admin.schedules.show.aio(given.id)


@_endpoint("POST", "/schedules/remove")
async def remove_schedule(admin: Admin, given: ScheduleId) -> None:
    """Remove a schedule."""
    await admin.schedules.remove.aio(given.id)


@_endpoint("POST", "/schedules/trigger")
async def trigger_schedule(admin: Admin, given: ScheduleId) -> Triggered:
    """Run a schedule's job now."""
    return {"job": await admin.schedules.trigger.aio(given.id)}


@_endpoint("GET", "/pauses")
async def list_pauses(admin: Admin, given: Nothing) -> list[views.Pause]:
    """What is paused."""
    return await admin.paused.aio()


@_endpoint("POST", "/pause")
async def pause(admin: Admin, given: Pausable) -> list[views.Pause]:
    """Pause a queue, a job or a tenant."""
    await admin.pause.aio(queue=given.queue, job=given.job, tenant=given.tenant)
    return await admin.paused.aio()


@_endpoint("POST", "/resume")
async def resume(admin: Admin, given: Pausable) -> list[views.Pause]:
    """Resume a queue, a job or a tenant."""
    await admin.resume.aio(queue=given.queue, job=given.job, tenant=given.tenant)
    return await admin.paused.aio()


@_endpoint("GET", "/results")
async def list_result_tables(admin: Admin, given: Nothing) -> list[views.ResultTable]:
    """The result tables that the app declares."""
    return admin.results.tables()


@_endpoint("GET", "/results/{table}")
async def list_result_rows(admin: Admin, given: RowSearch, table: str) -> views.ResultPage:
    """A result table's rows, in key order."""
    return await admin.results.rows.aio(table, prefix=given.prefix, cursor=given.cursor, limit=given.limit)


@_endpoint("GET", "/results/{table}/row")
async def show_result_row(admin: Admin, given: RowKey, table: str) -> views.ResultRow:
    """One row of a result table."""
    return await admin.results.row.aio(table, given.key)


@_endpoint("GET", "/messages")
async def list_messages(admin: Admin, given: Nothing) -> list[views.KeptMessage]:
    """The newest foreign and poisoned messages."""
    return await admin.messages.list.aio()


@_endpoint("POST", "/messages/{id}/discard")
async def discard_message(admin: Admin, given: Nothing, id: str) -> None:
    """Discard a message."""
    await admin.messages.discard.aio(id)
