"""The commands about an app as a whole: making one, checking it and showing it."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from drumbeat.cli import terminal
from drumbeat.cli.exits import Exit
from drumbeat.cli.options import AppOption, JsonOption
from drumbeat.cli.session import load
from drumbeat.cli.terminal import fields, print_json, say
from drumbeat.wording import counted


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Make a new Function App.

    It has a job, a schedule, a test and infra/. Nothing is overwritten.
    """
    from drumbeat.scaffold import create

    say(f"Wrote {counted(len(create(folder)), 'file')} in {folder}. The jobs are in functions/__init__.py. Next:\n")
    steps = [
        f"cd {shlex.quote(str(folder))}",
        "drumbeat dev",
        "drumbeat enqueue greet name=Ada --wait  # in another terminal",
    ]
    say("\n".join(steps), indent="  ")


def doctor(
    app: AppOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 for a warning too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the settings, storage, host.json and what is running.

    Each finding names its fix. It exits with 1 if there is a problem.
    """
    from drumbeat.admin.doctor import examine

    with terminal.progress("Checking"):
        findings = examine(lambda: load(app))
    if as_json:
        print_json(findings)
    else:
        width = max(len(finding["check"]) for finding in findings)
        for finding in findings:
            text = finding["text"] + (f"\nFix: {finding['fix']}" if finding["fix"] else "")
            label = f"{finding['level']:<7}  {finding['check']:<{width}}"
            fields({label: terminal.Coloured(text, terminal.state(finding["level"]).colour)})
    if any(finding["level"] == "problem" or (strict and finding["level"] == "warning") for finding in findings):
        raise typer.Exit(Exit.FAILED)


def dashboard(
    app: AppOption = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="By default 8321, or else any that is free.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any address but loopback needs DRUMBEAT_DASHBOARD_TOKEN.")
    ] = "127.0.0.1",
) -> None:
    """Serve the dashboard for the configured storage account."""
    from drumbeat.dashboard.serving import serve
    from drumbeat.runner.logs import configure_logs

    jobs = load(app)
    configure_logs("INFO")
    serve(jobs, host, port)
