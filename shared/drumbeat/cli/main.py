"""The command tree. Commands import what they need when they run, which keeps --help quick."""

import io
import os
import sys
from typing import Annotated

import typer

from drumbeat.cli import batches, enqueue, hosts, jobs, messages, pausing, project, results, schedules, status
from drumbeat.cli.exits import Exit, exit_for
from drumbeat.cli.options import AppOption
from drumbeat.cli.terminal import tell
from drumbeat.errors import DrumbeatError

cli = typer.Typer(
    name="drumbeat",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can print local variables, and those can hold a connection string.
    pretty_exceptions_enable=False,
    # Rich would double the time that --help takes.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (
    *(project.init, hosts.dev, hosts.worker, project.dashboard, project.doctor),
    *(enqueue.enqueue, status.status, pausing.pause, pausing.resume, messages.messages),
):
    cli.command()(command)
for group in (jobs.group, batches.group, schedules.group, results.group):
    cli.add_typer(group)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"drumbeat {version('drumbeat')}")
        raise typer.Exit


@cli.callback()
def root(
    app: AppOption = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show logs, each action's among them.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Background jobs on an Azure Function App and a storage account."""
    if app:
        os.environ["DRUMBEAT_APP"] = app
    if verbose:
        from drumbeat.runner.logs import configure_logs

        configure_logs("INFO")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows pipe cannot take every character.
    try:
        cli(prog_name="drumbeat")
    except DrumbeatError as error:
        tell(f"Error: {error}")
        sys.exit(exit_for(error))
    except KeyboardInterrupt:
        sys.exit(Exit.INTERRUPTED)
