"""`drumbeat schedules`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from drumbeat.cli import terminal
from drumbeat.cli.options import JsonOption, PairsArgument, read_pairs
from drumbeat.cli.paging import print_list
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import fields, print_json, report
from drumbeat.cli.wording import arguments, when

if TYPE_CHECKING:
    from drumbeat.admin import Admin
    from drumbeat.admin.views import ScheduleView

group = typer.Typer(name="schedules", help="See and steer schedules.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="For a schedule in code, its job's name.")]
_CRON = typer.Option(metavar="EXPRESSION", help="Such as '30 2 * * *'.")
_ZONE = typer.Option(metavar="ZONE", help="Such as Europe/Paris.")
_MISFIRE = typer.Option(metavar="RULE", help="Which missed runs to make up: latest, all or skip.")


def _state(schedule: "ScheduleView") -> terminal.Coloured:
    states = {"removed": schedule["removed"], "broken": schedule["error"], "paused": schedule["paused"]}
    return terminal.state(next((word for word, applies in states.items() if applies), "active"))


def _source(schedule: "ScheduleView") -> str:
    return "stored" if not schedule["declared"] else "code, edited" if schedule["edited"] else "code"


def _print(schedule: "ScheduleView", as_json: bool) -> None:
    if as_json:
        print_json(schedule)
        return
    fields(
        {
            "Id": schedule["id"],
            "Job": f"{schedule['job']} {arguments(schedule['args'])}".rstrip(),
            "State": _state(schedule),
            "Error": schedule["error"],
            "Cron": f"{schedule['cron']} ({schedule['tz']})",
            "Means": schedule["description"] or None,
            "Misfire": schedule["misfire"],
            "Source": _source(schedule),
            "Last run": when(schedule["last_run"]),
            "Next runs": "\n".join(str(when(run)) for run in schedule["next_runs"]) or None,
        }
    )


@group.command("list")
@with_admin
def list_schedules(admin: "Admin", as_json: JsonOption = False) -> None:
    """List schedules and their next runs."""
    columns: dict[str, Callable[[ScheduleView], object]] = {
        "id": lambda schedule: schedule["id"],
        "job": lambda schedule: schedule["job"],
        "state": _state,
        "source": _source,
        "cron": lambda schedule: schedule["cron"],
        "zone": lambda schedule: schedule["tz"],
        "next run": lambda schedule: when(next(iter(schedule["next_runs"]), None)),
        "means": lambda schedule: schedule["error"] or schedule["description"],
    }
    print_list(admin.schedules.list(), as_json, "There is no schedule.", columns, cut=["means"])


@group.command()
@with_admin
def show(admin: "Admin", schedule: IdArgument, as_json: JsonOption = False) -> None:
    """Show one schedule."""
    _print(admin.schedules.show(schedule), as_json)


@group.command()
@with_admin
def put(
    admin: "Admin",
    schedule: IdArgument,
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")],
    cron: Annotated[str, _CRON],
    pairs: PairsArgument = None,
    tz: Annotated[str, _ZONE] = "UTC",
    misfire: Annotated[str, _MISFIRE] = "latest",
    as_json: JsonOption = False,
) -> None:
    """Add a schedule, or replace one."""
    admin.schedules.put(schedule, job, read_pairs(pairs), cron=cron, tz=tz, misfire=misfire)
    _print(admin.schedules.show(schedule), as_json)


@group.command()
@with_admin
def edit(
    admin: "Admin",
    schedule: IdArgument,
    cron: Annotated[str | None, _CRON] = None,
    tz: Annotated[str | None, _ZONE] = None,
    misfire: Annotated[str | None, _MISFIRE] = None,
    as_json: JsonOption = False,
) -> None:
    """Change when it runs. This outlives deploys, until a reset."""
    if (cron, tz, misfire) == (None, None, None):
        raise typer.BadParameter("Say what to change: --cron, --tz or --misfire.")
    admin.schedules.edit(schedule, cron=cron, tz=tz, misfire=misfire)
    _print(admin.schedules.show(schedule), as_json)


@group.command()
@with_admin
def pause(admin: "Admin", schedule: IdArgument, as_json: JsonOption = False) -> None:
    """Stop firing. This outlives deploys."""
    admin.schedules.pause(schedule)
    _print(admin.schedules.show(schedule), as_json)


@group.command()
@with_admin
def resume(admin: "Admin", schedule: IdArgument, as_json: JsonOption = False) -> None:
    """Fire again, from now on."""
    admin.schedules.resume(schedule)
    _print(admin.schedules.show(schedule), as_json)


@group.command()
@with_admin
def reset(admin: "Admin", schedule: IdArgument, as_json: JsonOption = False) -> None:
    """Go back to what the code declares."""
    admin.schedules.reset(schedule)
    _print(admin.schedules.show(schedule), as_json)


@group.command()
@with_admin
def remove(admin: "Admin", schedule: IdArgument, as_json: JsonOption = False) -> None:
    """Remove a schedule. A reset brings back one that is in code."""
    admin.schedules.remove(schedule)
    report({"removed": schedule}, as_json, f"Removed schedule {schedule!r}.")


@group.command()
@with_admin
def trigger(admin: "Admin", schedule: IdArgument, as_json: JsonOption = False) -> None:
    """Run it once now, and print the job's id."""
    job = admin.schedules.trigger(schedule)
    report({"job": job}, as_json, job)
