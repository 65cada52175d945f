"""The command tree. Commands import what they need when they run, which keeps --help quick."""

import os
import sys

import typer

from drumbeat.cli import hosts
from drumbeat.cli.options import AppOption
from drumbeat.errors import DrumbeatError

# Typer's own tracebacks can print local variables, and those can hold a connection string.
cli = typer.Typer(name="drumbeat", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

cli.command()(hosts.dev)
cli.command()(hosts.worker)


@cli.callback()
def root(app: AppOption = None) -> None:
    """Background jobs on an Azure Function App and a storage account."""
    if app:
        os.environ["DRUMBEAT_APP"] = app


def main() -> None:
    try:
        cli(prog_name="drumbeat")
    except DrumbeatError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
