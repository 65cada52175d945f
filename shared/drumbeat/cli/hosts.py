"""The commands that run jobs."""

from enum import StrEnum
from typing import Annotated

import typer

from drumbeat.cli.options import AppOption


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


LogLevelOption = Annotated[LogLevel, typer.Option(case_sensitive=False, help="The least that is logged.")]
ConcurrencyOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Messages that a process runs at once, over all queues, higher priorities first. "
        "By default, host.json's batchSize + newBatchThreshold for each queue and priority.",
    ),
]


def worker(
    app: AppOption = None,
    burst: Annotated[bool, typer.Option("--burst", help="Exit when nothing is queued or running.")] = False,
    processes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Run N worker processes, replacing any that dies.")
    ] = None,
    concurrency: ConcurrencyOption = None,
    queue: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Serve only this queue. Repeat it for several.")
    ] = None,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Run jobs and schedules from the configured storage account.

    On Ctrl-C or SIGTERM it finishes the jobs that it has started and hands back the rest.
    """
    from drumbeat.runner.processes import WorkerOptions, run_children, run_here

    options = WorkerOptions(app, burst, concurrency, queue or (), log_level.name)
    if processes:
        run_children(options, processes)
    else:
        run_here(options)


def dev(
    app: AppOption = None,
    concurrency: ConcurrencyOption = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="The dashboard's port. By default 8321, or else a free one."),
    ] = None,
    storage_port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65533,
            metavar="PORT",
            help="Serve blobs on PORT, and queues and tables on the next two. By default, free ports. "
            "10000 is what UseDevelopmentStorage=true expects.",
        ),
    ] = None,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Run the app on a local storage emulator, with its dashboard, and restart it when code changes.

    Data is kept in .drumbeat/. While this runs, other commands in the folder use the same storage.
    """
    from drumbeat.runner.dev import DevOptions, run_dev

    run_dev(DevOptions(app, concurrency=concurrency, log_level=log_level.name), storage_port, port)
