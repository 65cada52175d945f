"""What the pages' forms do. Each ends in a redirect, so that reloading repeats nothing."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.responses import Response

from drumbeat.dashboard.pages import query_of
from drumbeat.dashboard.visit import Visit
from drumbeat.errors import ConfigurationError, InvalidArgument
from drumbeat.wording import counted

_DONE = {
    "retry": "Retried",
    "cancel": "Cancelled",
    "pause": "Paused",
    "resume": "Resumed",
    "reset": "Reset",
    "remove": "Removed",
}
_OPTIONS = ("priority", "delay", "spacing", "tenant", "correlation_id")


async def on_chosen_jobs(verb: str, visit: Visit) -> Response:
    form = await visit.form()
    ids = form.getlist("id")
    changed = (await getattr(visit.admin.jobs, verb).aio(ids))["count"]
    left = f" {counted(len(ids) - changed, 'job')} could not be {_DONE[verb].lower()}." if changed < len(ids) else ""
    notice = f"{_DONE[verb]} {counted(changed, 'job')}.{left}" if ids else "No job was selected."
    return visit.redirect(form.get("back", "/jobs"), notice)


async def on_matching_jobs(verb: str, visit: Visit) -> Response:
    form = await visit.form()
    outcome = await getattr(visit.admin.jobs, verb).aio(query_of(form))
    return visit.redirect(form.get("back", "/jobs"), f"{_DONE[verb]} {counted(outcome['count'], 'job')}.")


async def on_batch(verb: str, visit: Visit, id: str) -> Response:
    outcome = await getattr(visit.admin.batches, verb).aio(id)
    return visit.redirect(f"/batches/{id}", f"{_DONE[verb]} {counted(outcome['count'], 'job')}.")


async def on_schedule(verb: str, visit: Visit) -> Response:
    id = (await visit.form()).get("id", "")
    await getattr(visit.admin.schedules, verb).aio(id)
    return visit.redirect("/schedules", f"{_DONE[verb]} the schedule {id}.")


async def trigger_schedule(visit: Visit) -> Response:
    id = (await visit.form()).get("id", "")
    return visit.redirect(f"/jobs/{await visit.admin.schedules.trigger.aio(id)}", f"Triggered the schedule {id}.")


async def edit_schedule(visit: Visit) -> Response:
    form, schedules = await visit.form(), visit.admin.schedules
    id = form.get("id", "")
    try:
        await schedules.edit.aio(id, cron=form.get("cron"), tz=form.get("tz"), misfire=form.get("misfire"))
    except ConfigurationError as error:
        return visit.page("schedule", 400, schedule=await schedules.show.aio(id), typed=form, problem=str(error))
    return visit.redirect("/schedules", f"Saved the schedule {id}.")


async def on_pause(verb: str, visit: Visit) -> Response:
    form = await visit.form()
    named = {kind: form[kind] for kind in ("queue", "job", "tenant") if kind in form}
    await getattr(visit.admin, verb).aio(**named)
    kind, name = named.popitem()
    return visit.redirect(form.get("back", "/pauses"), f"{_DONE[verb]} the {kind} {name}.")


async def discard_message(visit: Visit, id: str) -> Response:
    await visit.admin.messages.discard.aio(id)
    return visit.redirect("/messages", "Discarded the message.")


async def run(visit: Visit) -> Response:
    form, admin = await visit.form(), visit.admin
    spec = admin.spec(form.get("job", ""))
    texts = {name[4:]: text.replace("\r\n", "\n") for name, text in form.items() if name.startswith("arg.")}
    pasted = form.get("items", "").strip()
    try:
        rows = admin.rows_for_each(spec["name"], texts, form.get("each", ""), pasted) if pasted else [texts]
        made = await admin.enqueue.aio(spec["name"], rows, options={option: form.get(option) for option in _OPTIONS})
    except (InvalidArgument, ConfigurationError) as error:
        return visit.page("run", 400, spec=spec, typed=form, problem=str(error))
    merged = f" {counted(made['skipped'], 'call')} joined a job that was waiting already." if made["skipped"] else ""
    place = f"/jobs/{made['job']}" if made["job"] else f"/batches/{made['batch']}"
    return visit.redirect(place, f"Enqueued {counted(made['count'], 'job')}.{merged}")


ROUTES: dict[str, Callable[..., Awaitable[Response]]] = {
    **{f"/chosen/{verb}": partial(on_chosen_jobs, verb) for verb in ("retry", "cancel")},
    **{f"/matching/{verb}": partial(on_matching_jobs, verb) for verb in ("retry", "cancel")},
    **{f"/batches/{{id}}/{verb}": partial(on_batch, verb) for verb in ("retry", "cancel")},
    **{f"/schedules/{verb}": partial(on_schedule, verb) for verb in ("pause", "resume", "reset", "remove")},
    **{f"/{verb}": partial(on_pause, verb) for verb in ("pause", "resume")},
    "/schedules/trigger": trigger_schedule,
    "/schedules/edit": edit_schedule,
    "/messages/{id}/discard": discard_message,
    "/run": run,
}
