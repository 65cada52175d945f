"""A schedule from text, as `enqueue` makes a job from text."""

from collections.abc import Mapping
from typing import cast

from drumbeat.admin.api import Admin
from drumbeat.admin.enqueueing import checked_calls
from drumbeat.options import Misfire


def put_schedule(admin: Admin, id: str, job: str, args: Mapping[str, str], *, cron: str, tz: str, misfire: str) -> None:
    app = admin._app
    [call] = checked_calls(app.jobs[app.definition(job).name], [args], None, from_json=False)
    with admin._acting("put schedule", id=id, name=job, cron=cron, tz=tz, misfire=misfire):
        app.schedules.put(id, call, cron=cron, tz=tz, misfire=cast(Misfire, misfire))
