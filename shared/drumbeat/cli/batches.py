"""`drumbeat batches`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from drumbeat.cli import terminal
from drumbeat.cli.jobs import print_outcome
from drumbeat.cli.options import AllOption, DryRunOption, JsonOption, LimitOption, TimeoutOption, read_timeout
from drumbeat.cli.paging import collect, print_list
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import fields, print_json, progress, tell
from drumbeat.cli.waiting import wait_for_batch
from drumbeat.cli.wording import tally, when

if TYPE_CHECKING:
    from drumbeat.admin import Admin
    from drumbeat.admin.views import BatchView

group = typer.Typer(name="batches", help="Follow batches, and re-run their failures.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The batch's id.")]


@group.command("list")
@with_admin
def list_batches(
    admin: "Admin", limit: LimitOption = 25, every: AllOption = False, as_json: JsonOption = False
) -> None:
    """List batches, newest first."""
    columns: dict[str, Callable[[BatchView], object]] = {
        "id": lambda batch: batch["id"],
        "job": lambda batch: batch["name"],
        "state": lambda batch: terminal.state(batch["state"]),
        "created": lambda batch: when(batch["created"]),
        "total": lambda batch: batch["total"],
        "ended": lambda batch: batch["ended"],
        "failed": lambda batch: batch["counts"]["failed"],
    }
    print_list(collect(admin.batches.list, "batches", None if every else limit), as_json, "There is no batch.", columns)


@group.command()
@with_admin
def show(admin: "Admin", batch_id: IdArgument, as_json: JsonOption = False) -> None:
    """Show how far a batch has got."""
    batch = admin.batches.show(batch_id)
    if as_json:
        print_json(batch)
        return
    fields(
        {
            "Id": batch["id"],
            "Job": batch["name"],
            "State": terminal.state(batch["state"]),
            "Error": batch["error"],
            "Ended": f"{batch['ended']:,} of {batch['total']:,}",
            "Jobs": tally(batch["counts"]),
            "Skipped": batch["skipped"] or None,
            "Then": batch["then"],
            "Producer": batch["producer"],
            "Created": when(batch["created"]),
            "Finished": when(batch["finished"]),
        }
    )
    if batch["counts"]["failed"]:
        tell(f"\nSee why jobs failed: drumbeat jobs failures --batch {batch_id}")


@group.command()
@with_admin
def wait(admin: "Admin", batch_id: IdArgument, timeout: TimeoutOption = None, as_json: JsonOption = False) -> None:
    """Wait until none of a batch's jobs is unfinished."""
    wait_for_batch(admin, batch_id, read_timeout(timeout), as_json)


@group.command()
@with_admin
def retry(admin: "Admin", batch_id: IdArgument, dry_run: DryRunOption = False, as_json: JsonOption = False) -> None:
    """Run a batch's failed jobs again, and no others."""
    with progress("Retry") as update:
        outcome = admin.batches.retry(batch_id, dry_run=dry_run, progress=update)
    print_outcome(outcome, "retry", "Retried", as_json)


@group.command()
@with_admin
def cancel(admin: "Admin", batch_id: IdArgument, dry_run: DryRunOption = False, as_json: JsonOption = False) -> None:
    """Cancel a batch's unfinished jobs, and stop what fills it."""
    with progress("Cancel"):
        outcome = admin.batches.cancel(batch_id, dry_run=dry_run)
    print_outcome(outcome, "cancel", "Cancelled", as_json)
