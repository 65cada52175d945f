"""The options that choose jobs."""

from typing import TYPE_CHECKING, Annotated

import typer

from drumbeat.cli.options import spread

if TYPE_CHECKING:
    from drumbeat.admin import Query


def _query(
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Jobs of this name.")] = None,
    state: Annotated[
        list[str] | None,
        typer.Option(
            "--state",
            metavar="STATE",
            help="scheduled, queued, running, succeeded, failed or cancelled. Separate several with commas.",
        ),
    ] = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="Jobs in this queue.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Jobs of this tenant.")] = None,
    correlation_id: Annotated[str | None, typer.Option(metavar="ID", help="Jobs with this correlation id.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="Jobs in this batch.")] = None,
    text: Annotated[str | None, typer.Option(metavar="WORDS", help="In arguments or errors, in any case.")] = None,
    cause: Annotated[str | None, typer.Option(metavar="ID", help="One that `jobs failures` lists.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Enqueued since: 2h, 2027-01-02T15:04.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Enqueued before. UTC unless it says.")] = None,
) -> "Query":
    from drumbeat.admin import Query

    # An unset shell variable must not widen a retry or a cancel to every job.
    for option, given in {"since": since, "until": until}.items():
        if given == "":
            raise typer.BadParameter(f"--{option} is empty. Give a time, or leave it out.")
    states = tuple(one.strip().lower() for several in state or () for one in several.split(","))
    return Query(job, states, queue, tenant, correlation_id, batch, text, cause, since, until)


with_query = spread(query=_query)
