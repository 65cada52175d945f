"""Schedules: when each runs next, and steering them."""

from collections.abc import Mapping
from typing import Any, cast

from drumbeat.admin.enqueueing import checked_calls
from drumbeat.admin.operator import Section
from drumbeat.admin.views import ScheduleView, iso
from drumbeat.app import App
from drumbeat.bridge import dual
from drumbeat.codec import MASK
from drumbeat.engine.schedules import parsed
from drumbeat.errors import NotFound
from drumbeat.options import Misfire, suggestion
from drumbeat.schedules import Schedule

_RUNS_SHOWN = 3


def _next_runs(schedule: Schedule) -> list[str]:
    runs = [schedule.next_run.timestamp()] if schedule.next_run else []
    while 0 < len(runs) < _RUNS_SHOWN:
        runs.append(parsed(schedule.cron, schedule.tz).after(runs[-1]))
    return [iso(run) for run in runs]


def _arguments(app: App, schedule: Schedule) -> dict[str, Any]:
    """A schedule outlives deploys, so it may have been stored before a parameter became a secret."""
    definition = app.catalog.jobs.get(schedule.job)
    secrets = (
        {parameter.name for parameter in definition.signature.parameters if parameter.secret} if definition else ()
    )
    return {name: MASK if name in secrets else value for name, value in schedule.args.items()}


def _view(app: App, schedule: Schedule) -> ScheduleView:
    return {
        "id": schedule.id,
        "job": schedule.job,
        "args": _arguments(app, schedule),
        "cron": schedule.cron,
        "tz": schedule.tz,
        "misfire": schedule.misfire,
        "description": schedule.description,
        "next_runs": _next_runs(schedule),
        "last_run": iso(schedule.last_run),
        "paused": schedule.paused,
        "declared": schedule.declared,
        "edited": schedule.edited,
        "removed": schedule.removed,
        "error": schedule.error,
    }


class Schedules(Section):
    async def _all(self) -> list[Schedule]:
        return await self._app.schedules.list.inline(removed=True)

    @dual
    async def show(self, id: str) -> ScheduleView:
        known = {schedule.id: schedule for schedule in await self._all()}
        if id not in known:
            raise NotFound(f"There is no schedule {id!r:.200}. {suggestion(id, known)}")
        return _view(self._app, known[id])

    @dual
    async def put(
        self, id: str, job: str, args: Mapping[str, str], *, cron: str, tz: str = "UTC", misfire: str = "latest"
    ) -> None:
        """Add a schedule or replace it. `args` are texts, as in a row for `enqueue`."""
        [call] = checked_calls(self._app.jobs[self._app.definition(job).name], [args], None, from_json=False)
        with self._acting("put schedule", id=id, name=job, cron=cron, tz=tz, misfire=misfire):
            await self._app.schedules.put.inline(id, call, cron=cron, tz=tz, misfire=cast(Misfire, misfire))

    @dual
    async def edit(
        self, id: str, *, cron: str | None = None, tz: str | None = None, misfire: str | None = None
    ) -> None:
        with self._acting("edit schedule", id=id, cron=cron, tz=tz, misfire=misfire):
            await self._app.schedules.edit.inline(id, cron=cron, tz=tz, misfire=cast(Misfire | None, misfire))

    @dual
    async def pause(self, id: str) -> None:
        with self._acting("pause schedule", id=id):
            await self._app.schedules.pause.inline(id)

    @dual
    async def resume(self, id: str) -> None:
        with self._acting("resume schedule", id=id):
            await self._app.schedules.resume.inline(id)

    @dual
    async def reset(self, id: str) -> None:
        """Back to what the code declares."""
        with self._acting("reset schedule", id=id):
            await self._app.schedules.reset.inline(id)

    @dual
    async def remove(self, id: str) -> None:
        with self._acting("remove schedule", id=id):
            await self._app.schedules.remove.inline(id)

    @dual
    async def trigger(self, id: str) -> str:
        """Run it now, and return the job's id."""
        with self._acting("trigger schedule", id=id) as done:
            done["job"] = job = (await self._app.schedules.trigger.inline(id)).id
        return job

    @dual
    async def list(self) -> list[ScheduleView]:
        """By id. Those of the code that were removed are there too, so that they can be reset."""
        return [_view(self._app, schedule) for schedule in await self._all()]
