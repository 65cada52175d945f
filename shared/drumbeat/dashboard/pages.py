"""The pages. None of them changes anything."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import fields, replace
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from drumbeat.admin import Query
from drumbeat.dashboard import charts
from drumbeat.dashboard.visit import Form, Visit


def query_of(given: Form) -> Query:
    texts: dict[str, Any] = {field.name: given.get(field.name) or None for field in fields(Query)}
    texts["state"] = tuple(filter(None, given.getlist("state")))
    return Query(**texts)


async def overview(visit: Visit) -> Response:
    status, period = await visit.admin.status.aio(), visit.asked("period") or "minutes"
    if period not in charts.PERIODS:
        raise HTTPException(400, f"period is one of: {', '.join(charts.PERIODS)}.")
    return visit.page("overview", status=status, period=period, periods=charts.PERIODS, chart=charts.bars)


async def _search_page(visit: Visit, template: str, query: Query, search: Callable[..., Awaitable[Any]]) -> Response:
    admin, filters = visit.admin, replace(query, state=()).given
    if query.text and admin.jobs.is_id(query.text.strip()):
        return visit.redirect(f"/jobs/{query.text.strip()}")
    # The app's totals would mislead beside a narrower search.
    found, totals = await asyncio.gather(
        search(query, cursor=visit.asked("cursor")), asyncio.sleep(0) if filters else admin.totals.aio()
    )
    return visit.page(
        template,
        found=found,
        totals=totals,
        query=query,
        filters=filters,
        names=[spec["name"] for spec in admin.declared()],
        is_continued=bool(visit.asked("cursor")),
    )


async def jobs(visit: Visit) -> Response:
    return await _search_page(visit, "jobs", query_of(visit.request.query_params), visit.admin.jobs.search.aio)


async def failures(visit: Visit) -> Response:
    query = replace(query_of(visit.request.query_params), state=("failed",))
    return await _search_page(visit, "failures", query, visit.admin.jobs.failures.aio)


async def job(visit: Visit, id: str) -> Response:
    return visit.page("job", job=await visit.admin.jobs.show.aio(id))


async def confirm(visit: Visit, verb: str) -> Response:
    admin, query = visit.admin, query_of(visit.request.query_params)
    if verb not in ("retry", "cancel"):
        raise HTTPException(404, "There is no such page.")
    outcome = await (admin.jobs.retry if verb == "retry" else admin.jobs.cancel).aio(query, dry_run=True, bounded=True)
    return visit.page("confirm", verb=verb, query=query, outcome=outcome)


async def batches(visit: Visit) -> Response:
    return visit.page("batches", found=await visit.admin.batches.list.aio(cursor=visit.asked("cursor")))


async def batch(visit: Visit, id: str) -> Response:
    shown = await visit.admin.batches.show.aio(id)
    found = await visit.admin.jobs.failures.aio(Query(batch=id)) if shown["counts"]["failed"] else None
    return visit.page("batch", batch=shown, found=found)


async def schedules(visit: Visit) -> Response:
    return visit.page("schedules", schedules=await visit.admin.schedules.list.aio())


async def schedule_form(visit: Visit) -> Response:
    schedule = await visit.admin.schedules.show.aio(visit.asked("id") or "")
    return visit.page("schedule", schedule=schedule, typed=schedule, problem=None)


async def pauses(visit: Visit) -> Response:
    admin = visit.admin
    return visit.page("pauses", paused=await admin.paused.aio(), queues=admin.queues(), specs=admin.declared())


async def results(visit: Visit) -> Response:
    tables, prefix = visit.admin.results.tables(), visit.asked("prefix") or ""
    table = visit.asked("table") or next((table["name"] for table in tables), None)
    found = await visit.admin.results.rows.aio(table, prefix=prefix, cursor=visit.asked("cursor")) if table else None
    return visit.page("results", tables=tables, table=table, prefix=prefix, found=found)


async def result(visit: Visit) -> Response:
    table = visit.asked("table") or ""
    return visit.page("result", table=table, row=await visit.admin.results.row.aio(table, visit.asked("key") or ""))


async def messages(visit: Visit) -> Response:
    return visit.page("messages", messages=await visit.admin.messages.list.aio())


async def run_form(visit: Visit) -> Response:
    if name := visit.asked("job"):
        return visit.page("run", spec=visit.admin.spec(name), typed={}, problem=None)
    return visit.page("runnable", specs=visit.admin.declared())


ROUTES: dict[str, Callable[..., Awaitable[Response]]] = {
    "/": overview,
    "/jobs": jobs,
    "/jobs/{id}": job,
    "/failures": failures,
    "/confirm/{verb}": confirm,
    "/batches": batches,
    "/batches/{id}": batch,
    "/schedules": schedules,
    "/schedules/edit": schedule_form,
    "/pauses": pauses,
    "/results": results,
    "/results/row": result,
    "/messages": messages,
    "/run": run_form,
}
