"""`drumbeat jobs`: finding jobs, and retrying or cancelling them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drumbeat.cli import terminal
from drumbeat.cli.exits import Exit
from drumbeat.cli.filters import with_query
from drumbeat.cli.options import (
    AllOption,
    DryRunOption,
    JsonOption,
    LimitOption,
    TimeoutOption,
    YesOption,
    read_timeout,
)
from drumbeat.cli.paging import collect, print_list
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import fields, heading, print_json, progress, report, say, tell
from drumbeat.cli.waiting import wait_for_job
from drumbeat.cli.wording import arguments, duration, value, when
from drumbeat.wording import clipped, counted

if TYPE_CHECKING:
    from drumbeat.admin import Admin, Query
    from drumbeat.admin.views import JobDetail, JobRow, Outcome

group = typer.Typer(name="jobs", help="Find, inspect, retry and cancel jobs.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
IdsArgument = Annotated[list[str] | None, typer.Argument(metavar="ID", help="Jobs' ids, in place of filters.")]
EveryOption = Annotated[bool, typer.Option("--all", help="Act with no filter.")]
MostOption = Annotated[int | None, typer.Option("--limit", min=1, metavar="N", help="The most to act on.")]


@group.command("list")
@with_admin
@with_query
def list_jobs(
    admin: "Admin", query: "Query", limit: LimitOption = 50, every: AllOption = False, as_json: JsonOption = False
) -> None:
    """List jobs, newest first."""
    columns: dict[str, Callable[[JobRow], object]] = {
        "id": lambda job: job["id"],
        "job": lambda job: job["name"],
        "state": lambda job: terminal.state(job["state"]),
        "enqueued": lambda job: when(job["enqueued"]),
        "tenant": lambda job: job["tenant"],
        "arguments": lambda job: clipped(arguments(job["args"])),
        "note": lambda job: clipped(_note(job)),
    }
    found = collect(partial(admin.jobs.search, query), "jobs", None if every else limit)
    print_list(found, as_json, "No job matches.", columns, cut=["tenant", "arguments", "note"])


def _progress(job: "JobRow") -> str:
    return " ".join(filter(None, ["" if job["progress"] is None else f"{job['progress']:.0f}%", job["message"]]))


def _note(job: "JobRow") -> str:
    if job["state"] == "running":
        return _progress(job)
    if error := job["error"]:
        return f"{error['type']}: {error['text']}"
    if job["waiting_for"] == "its due time":
        return f"due {when(job['due'])}"
    return f"waits for {job['waiting_for']}" if job["waiting_for"] else ""


@group.command()
@with_admin
@with_query
def failures(admin: "Admin", query: "Query", as_json: JsonOption = False) -> None:
    """Group failed jobs by cause, the commonest first."""
    if set(query.state) - {"failed"}:
        raise typer.BadParameter("Only failed jobs have a cause. Leave out --state.")
    with progress("Searching"):
        causes = admin.jobs.failures(query, bounded=False)["causes"]
    columns: dict[str, Callable[[Any], object]] = {
        "cause": lambda cause: cause["cause"],
        "count": lambda cause: cause["count"],
        "job": lambda cause: cause["name"],
        "last": lambda cause: when(cause["last"]),
        "example": lambda cause: cause["example"],
        "error": lambda cause: clipped(f"{cause['type']}: {cause['text']}"),
    }
    print_list(causes, as_json, "No failed job matches.", columns, cut=["error"])
    if causes and not as_json:
        tell(f"\nSee a traceback: drumbeat jobs show {causes[0]['example']}")
        tell(
            f"Run those again: drumbeat jobs retry --cause {causes[0]['cause']}"
            + " (and your filters)" * bool(query.given)
        )


@group.command()
@with_admin
def show(admin: "Admin", job_id: IdArgument, as_json: JsonOption = False) -> None:
    """Show a job's arguments, result and tracebacks."""
    job = admin.jobs.show(job_id)
    if as_json:
        print_json(job)
        return
    fields(_facts(job))
    for error in job["errors"]:
        say()
        heading(f"Attempt {error['attempt']}, {when(error['started'])} to {when(error['time'])}", "red")
        say(error["traceback"].rstrip() or f"{error['type']}: {error['text']}", indent="  ")


def _facts(job: "JobDetail") -> dict[str, object]:
    return {
        "Id": job["id"],
        "Job": job["name"] + " (not in this code)" * (not job["declared"]),
        "State": terminal.state(job["state"] + ", asked to stop" * job["stopping"]),
        "Waits for": job["waiting_for"],
        "Progress": _progress(job) or None,
        "Arguments": "\n".join(arguments({name: given}) for name, given in job["args"].items()) or None,
        "Result": value(job["result"], indent=2) if job["state"] == "succeeded" else None,
        "Cause": job["cause"],
        "Attempts": f"{job['attempts']} of {job['max_attempts'] or '?'}",
        "Queue": f"{job['queue']}, {job['priority']} priority",
        "Batch": job["batch"],
        "Made batch": job["produced_batch"],
        "Tenant": job["tenant"],
        "User": job["user"],
        "Correlation id": job["correlation_id"],
        "Key": job["key"],
        "After": job["after"],
        "Windows": ", ".join(job["windows"]) or None,
        "Max running": job["max_running"],
        "Timeout": duration(job["timeout"]) if job["timeout"] else None,
        "Scheduled for": when(job["scheduled_for"]),
        "Enqueued": when(job["enqueued"]),
        "Due": when(job["due"]) if job["waiting_for"] else None,
        "Expires": when(job["expires"]),
        "Started": when(job["started"]),
        "Ended": when(job["ended"]),
    }


@group.command()
@with_admin
def wait(admin: "Admin", job_id: IdArgument, timeout: TimeoutOption = None, as_json: JsonOption = False) -> None:
    """Wait for a job to end, and print its result."""
    wait_for_job(admin, job_id, read_timeout(timeout), as_json)


@group.command()
@with_admin
@with_query
def retry(
    admin: "Admin",
    query: "Query",
    ids: IdsArgument = None,
    every: EveryOption = False,
    limit: MostOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run failed jobs again, with all their attempts.

    A filter takes cancelled jobs only with --state cancelled.
    """
    outcome = _act(partial(admin.jobs.retry, limit=limit), "Retry", _which(ids, query, every, dry_run), dry_run, yes)
    print_outcome(outcome, "retry", "Retried", as_json)
    if ids and not outcome["count"]:
        tell("Only a failed or cancelled job can be retried, and a unique one only while no twin of it waits.")
        raise typer.Exit(Exit.FAILED)


@group.command()
@with_admin
@with_query
def cancel(
    admin: "Admin",
    query: "Query",
    ids: IdsArgument = None,
    every: EveryOption = False,
    limit: MostOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Cancel jobs that have not ended.

    A waiting job never starts, and a running one is told to stop.
    """
    outcome = _act(partial(admin.jobs.cancel, limit=limit), "Cancel", _which(ids, query, every, dry_run), dry_run, yes)
    print_outcome(outcome, "cancel", "Cancelled", as_json)
    if ids and not outcome["count"]:
        tell("A job that has ended cannot be cancelled.")
        raise typer.Exit(Exit.FAILED)


def _which(ids: list[str] | None, query: "Query", every: bool, dry_run: bool) -> "Query | list[str]":
    if ids and (query.given or every):
        raise typer.BadParameter("Give ids or filters, not both.")
    if not (ids or query.given or every or dry_run):
        raise typer.BadParameter("Say which jobs: give ids, a filter such as --job NAME, or --all.")
    return ids or query


def _act(act: Callable[..., "Outcome"], verb: str, which: "Query | list[str]", dry_run: bool, yes: bool) -> "Outcome":
    total = None
    if not (dry_run or yes or isinstance(which, list)) and terminal.is_attended():
        with progress("Counting"):
            planned = act(which, dry_run=True)
        if not (total := planned["count"]):
            return {**planned, "dry_run": False}
        terminal.confirm(f"{verb} {counted(total)}?")
        # The answer was about those that were counted, and not about any enqueued since.
        which = replace(which, until=which.until or planned["as_of"])
    with progress("Counting" if dry_run else verb, total) as update:
        return act(which, all=True, dry_run=dry_run, progress=update)


def print_outcome(outcome: "Outcome", verb: str, done: str, as_json: bool) -> None:
    report(outcome, as_json, f"{f'Would {verb}' if outcome['dry_run'] else done} {counted(outcome['count'])}.")
