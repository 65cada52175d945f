"""`drumbeat enqueue`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drumbeat.cli.options import (
    DryRunOption,
    JsonOption,
    PairsArgument,
    TimeoutOption,
    read_pairs,
    read_timeout,
    spread,
)
from drumbeat.cli.rows import Dialect, Rows, read_rows
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import print_json, progress, say, tell
from drumbeat.cli.waiting import wait_for_batch, wait_for_job
from drumbeat.cli.wording import arguments
from drumbeat.errors import InvalidArgument
from drumbeat.wording import counted

if TYPE_CHECKING:
    from drumbeat.admin import Admin
    from drumbeat.admin.views import Enqueued, JobSpec

_ROWS_PREVIEWED = 5


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _using(
    delay: Annotated[str | None, _text("DURATION", "Start no sooner than this from now, such as 15m.")] = None,
    at: Annotated[str | None, _text("TIME", "Start no sooner than this. UTC unless it says.")] = None,
    after: Annotated[str | None, _text("ID", "Start when that job has succeeded.")] = None,
    expires: Annotated[str | None, _text("DURATION", "Fail if it is still waiting by then.")] = None,
    spacing: Annotated[str | None, _text("DURATION", "Start the rows' jobs this far apart.")] = None,
    key: Annotated[str | None, _text("TEXT", "An idempotency key: the same key gives the same job.")] = None,
    queue: Annotated[str | None, _text("NAME", "In place of the job's own queue.")] = None,
    priority: Annotated[str | None, _text("LEVEL", "high, normal or low.")] = None,
    tenant: Annotated[str | None, _text("NAME", "The tenant that it is for.")] = None,
    user: Annotated[str | None, _text("NAME", "The user that it is for.")] = None,
    correlation_id: Annotated[str | None, _text("ID", "Carried into its logs, and the jobs that it makes.")] = None,
) -> dict[str, str | None]:
    return dict(locals())


def _dialect(
    column: Annotated[list[str] | None, _text("HEADING=NAME", "Read this column as that parameter.")] = None,
    ignore: Annotated[list[str] | None, _text("HEADING", "Leave out this column, or with '*' any unknown.")] = None,
    encoding: Annotated[str | None, _text("NAME", "For a file that is not Unicode, such as cp1252.")] = None,
    delimiter: Annotated[str | None, _text("CHARACTER", "What separates cells, if the header does not show.")] = None,
    decimal: Annotated[str | None, _text("MARK", "'.' or ',', if the numbers do not show.")] = None,
    date_format: Annotated[str | None, _text("FORMAT", "Such as '%d/%m/%Y', if the dates do not show.")] = None,
) -> Dialect:
    return Dialect(read_pairs(column, "HEADING=NAME"), ignore or [], encoding, delimiter, decimal, date_format)


@with_admin
@spread(dialect=_dialect, options=_using)
def enqueue(
    admin: "Admin",
    options: dict[str, str | None],
    dialect: Dialect,
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")],
    pairs: PairsArgument = None,
    file: Annotated[
        str | None, typer.Option("--from", metavar="FILE", help="CSV or JSON Lines, a job a row. - is stdin.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the end, and print the result.")] = False,
    timeout: TimeoutOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Enqueue a job, or a batch from a file, and print its id.

    Every row is checked before any is enqueued. NAME=VALUE beside --from applies to every row.
    """
    from drumbeat.settings import is_local_mode

    if timeout is not None and not wait:
        raise typer.BadParameter("--timeout limits --wait. Add --wait, or drop --timeout.")
    if file is None and dialect != Dialect():
        raise typer.BadParameter("That option says how to read a file. Add --from FILE, or drop it.")
    spec, common, patience = admin.spec(job), read_pairs(pairs), read_timeout(timeout)
    rows = Rows([common], [1]) if file is None else _from_file(file, spec, dialect, common)
    with progress("Checking" if dry_run else "Enqueueing", len(rows.values)) as update:
        made = admin.enqueue(
            job,
            rows.values,
            options=options,
            row_numbers=rows.numbers,
            from_json=rows.from_json,
            as_batch=file is not None,
            dry_run=dry_run,
            progress=update,
        )
    if dry_run:
        _preview(made, spec, rows, as_json)
        return
    made_id = made["job"] or made["batch"] or ""
    tell(_describe(made))
    if wait or is_local_mode():  # In local mode the job would end with this process.
        (wait_for_job if made["job"] else wait_for_batch)(admin, made_id, patience, as_json)
    elif as_json:
        print_json(made)
    else:
        say(made_id)


def _from_file(file: str, spec: "JobSpec", dialect: Dialect, common: Mapping[str, str]) -> Rows:
    rows = read_rows(file, spec, dialect, given=common.keys())
    for remark in rows.remarks:
        tell(remark)
    for row in rows.values:
        if twice := row.keys() & common.keys():
            raise InvalidArgument(f"{min(twice)!r} is both in the file and on the command line. Give it once.")
        row.update(common)
    return rows


def _describe(made: "Enqueued") -> str:
    if made["job"]:
        return (
            f"{made['name']} was there already, as {made['job']}."
            if made["skipped"]
            else f"Enqueued {made['name']} as {made['job']}."
        )
    merged = f" {counted(made['skipped'], 'row')} merged into jobs that were there." * bool(made["skipped"])
    return f"Enqueued {counted(made['count'])} of {made['name']} as batch {made['batch']}.{merged}"


def _preview(made: "Enqueued", spec: "JobSpec", rows: Rows, as_json: bool) -> None:
    from drumbeat.codec import MASK

    if as_json:
        print_json(made)
        return
    say(f"Would enqueue {counted(made['count'])} of {made['name']}.")
    parameters = {parameter["name"]: parameter["secret"] for parameter in spec["parameters"]}
    others = any(parameter["secret"] and parameter["gathers"] for parameter in spec["parameters"])
    for row in rows.values[:_ROWS_PREVIEWED]:
        say(arguments({name: MASK if parameters.get(name, others) else cell for name, cell in row.items()}), "  ")
