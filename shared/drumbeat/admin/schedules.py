"""Schedules: when each runs next, and steering them."""

from typing import cast

from drumbeat.admin.nesting import within
from drumbeat.admin.operator import Section
from drumbeat.admin.views import ScheduleView, iso
from drumbeat.bridge import dual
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


def _view(schedule: Schedule) -> ScheduleView:
    return {
        "id": schedule.id,
        "job": schedule.job,
        "args": schedule.args,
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
        return await within(self._app.schedules.list)(removed=True)

    @dual
    async def show(self, id: str) -> ScheduleView:
        known = {schedule.id: schedule for schedule in await self._all()}
        if id not in known:
            raise NotFound(f"There is no schedule {id!r:.200}. {suggestion(id, known)}")
        return _view(known[id])

    @dual
    async def edit(
        self, id: str, *, cron: str | None = None, tz: str | None = None, misfire: str | None = None
    ) -> None:
        with self._acting("edit schedule", id=id, cron=cron, tz=tz, misfire=misfire):
            await within(self._app.schedules.edit)(id, cron=cron, tz=tz, misfire=cast(Misfire | None, misfire))

    @dual
    async def pause(self, id: str) -> None:
        with self._acting("pause schedule", id=id):
            await within(self._app.schedules.pause)(id)

    @dual
    async def resume(self, id: str) -> None:
        with self._acting("resume schedule", id=id):
            await within(self._app.schedules.resume)(id)

    @dual
    async def reset(self, id: str) -> None:
        """Back to what the code declares."""
        with self._acting("reset schedule", id=id):
            await within(self._app.schedules.reset)(id)

    @dual
    async def remove(self, id: str) -> None:
        with self._acting("remove schedule", id=id):
            await within(self._app.schedules.remove)(id)

    @dual
    async def trigger(self, id: str) -> str:
        """Run it now, and return the job's id."""
        with self._acting("trigger schedule", id=id) as done:
            done["job"] = job = (await within(self._app.schedules.trigger)(id)).id
        return job

    @dual
    async def list(self) -> list[ScheduleView]:
        """By id. Those of the code that were removed are there too, so that they can be reset."""
        return [_view(schedule) for schedule in await self._all()]
