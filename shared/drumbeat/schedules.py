"""Schedules that are made and steered at run time."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from drumbeat import using
from drumbeat.bridge import dual, on_engine
from drumbeat.codec import display_unknown
from drumbeat.context import JobContext
from drumbeat.declaring import LONGEST_NAME, check_times
from drumbeat.engine import schedules
from drumbeat.engine.catalog import Recurrence
from drumbeat.engine.lone import enqueue
from drumbeat.engine.schedules import Record
from drumbeat.errors import ConfigurationError, brief
from drumbeat.handle import Handle
from drumbeat.job import Call, check_same_app
from drumbeat.options import Misfire, check_text
from drumbeat.times import moment

if TYPE_CHECKING:
    from drumbeat.app import App


@dataclass(frozen=True)
class Schedule:
    """`edited` marks one from the code that an operator has changed. `error` says why one cannot fire."""

    id: str
    job: str
    args: dict[str, Any]
    cron: str
    tz: str
    misfire: Misfire
    description: str
    paused: bool
    next_run: datetime | None
    last_run: datetime | None
    declared: bool
    edited: bool
    removed: bool
    error: str | None


def recurrence_of(call: Call[Any], cron: str, tz: str, misfire: Misfire) -> Recurrence:
    check_times(cron, tz, misfire)
    once = ("at", "after", "key", "expires_at")
    using.refuse(call.sender.options, once, "is about one moment or one job, and a schedule makes many. Drop it.")
    return Recurrence(call.sender._template(JobContext()).request(call.encoded), cron, tz, misfire)


def _describe(record: Record, recurrence: Recurrence) -> Schedule:
    try:
        description, next_run, error = (
            schedules.parsed(recurrence.cron, recurrence.tz).describe(),
            record.next_run(),
            None,
        )
    except ConfigurationError as broken:
        description, next_run, error = "", None, str(broken)
    return Schedule(
        id=record.id,
        job=recurrence.request.options.name,
        args=display_unknown(recurrence.request.args),
        cron=recurrence.cron,
        tz=recurrence.tz,
        misfire=recurrence.misfire,
        description=description,
        paused=record.paused,
        next_run=moment(next_run) if next_run else None,
        last_run=moment(record.last_run) if record.last_run else None,
        declared=record.declared is not None,
        edited=bool(record.declared and record.edited),
        removed=record.removed,
        error=error,
    )


class Schedules:
    def __init__(self, app: "App") -> None:
        self._app = app

    @dual
    async def put(self, id: str, call: Call[Any], *, cron: str, tz: str = "UTC", misfire: Misfire = "latest") -> None:
        """Add a schedule or replace it. Putting the same one again changes nothing, and a pause stays."""
        check_text(id, "id", LONGEST_NAME)
        if not isinstance(call, Call):
            raise ConfigurationError(f"{brief(call)} is not a call. Pass one, such as my_job.call(...).")
        check_same_app(self._app, call.sender)
        edited = recurrence_of(call, cron, tz, misfire)
        await on_engine(schedules.steer(self._app.engine, id, lambda r: replace(r, edited=edited, removed=False), True))

    @dual
    async def edit(
        self, id: str, *, cron: str | None = None, tz: str | None = None, misfire: Misfire | None = None
    ) -> None:
        """Change when a schedule fires, and keep its call."""
        old = await on_engine(schedules.require(self._app.engine, id))
        given = {"cron": cron, "tz": tz, "misfire": misfire}
        edited = replace(old, **{option: value for option, value in given.items() if value is not None})
        check_times(edited.cron, edited.tz, edited.misfire)
        await on_engine(schedules.steer(self._app.engine, id, lambda record: replace(record, edited=edited)))

    @dual
    async def remove(self, id: str) -> None:
        """One that the code declares stays removed until it is reset."""
        await on_engine(
            schedules.steer(self._app.engine, id, lambda record: replace(record, edited=None, removed=True))
        )

    @dual
    async def pause(self, id: str) -> None:
        await on_engine(schedules.steer(self._app.engine, id, lambda record: replace(record, paused=True)))

    @dual
    async def resume(self, id: str) -> None:
        """Occurrences that passed during the pause do not fire."""
        await on_engine(schedules.steer(self._app.engine, id, lambda record: replace(record, paused=False)))

    @dual
    async def reset(self, id: str) -> None:
        """Undo every edit, pause and removal of a schedule that the code declares."""

        def as_declared(record: Record) -> Record:
            if record.declared is None:
                raise ConfigurationError(f"The code does not declare schedule {id!r}. Edit it or remove it instead.")
            return replace(record, edited=None, paused=False, removed=False)

        await on_engine(schedules.steer(self._app.engine, id, as_declared))

    @dual
    async def trigger(self, id: str) -> Handle[Any]:
        """Run it now, even if it is paused. Its next occurrence is unchanged."""
        engine = self._app.engine
        request = (await on_engine(schedules.require(engine, id))).request
        request = replace(request, options=replace(request.options, scheduled_for=engine.now()))
        return Handle(self._app, *await on_engine(enqueue(engine, request)))

    @dual
    async def list(self, *, removed: bool = False) -> list[Schedule]:
        """By id. `removed=True` includes those of the code that an operator has removed."""
        records = await on_engine(schedules.visible(self._app.engine))
        return [
            _describe(record, recurrence)
            for record in records
            if (recurrence := record.edited or record.declared) and (removed or not record.removed)
        ]
