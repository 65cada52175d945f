"""`drumbeat results`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from drumbeat.cli import terminal
from drumbeat.cli.options import AllOption, JsonOption, LimitOption
from drumbeat.cli.paging import collect, print_list
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import fields, print_json
from drumbeat.cli.wording import value, when

if TYPE_CHECKING:
    from drumbeat.admin import Admin
    from drumbeat.admin.views import ResultRow

group = typer.Typer(name="results", help="Read result tables.", no_args_is_help=True)

_TABLE = typer.Argument(metavar="TABLE", help="The table's name.")


@group.command()
@with_admin
def tables(admin: "Admin", as_json: JsonOption = False) -> None:
    """List the tables that the app declares."""
    columns = {"table": lambda table: table["name"], "model": lambda table: table["model"]}
    print_list(admin.results.tables(), as_json, "The app declares no result table.", columns)


@group.command("list")
@with_admin
def list_rows(
    admin: "Admin",
    table: Annotated[str, _TABLE],
    prefix: Annotated[str, typer.Option(metavar="TEXT", help="Keys that start with this.")] = "",
    limit: LimitOption = 50,
    every: AllOption = False,
    as_json: JsonOption = False,
) -> None:
    """List a table's rows, in key order."""
    columns: dict[str, Callable[[ResultRow], object]] = {
        "key": lambda row: row["key"],
        "updated": lambda row: when(row["updated_at"]),
        "write": lambda row: terminal.state("forced" * row["forced"]),
        "value": lambda row: row["error"] or value(row["value"]),
    }
    found = collect(partial(admin.results.rows, table, prefix=prefix), "rows", None if every else limit)
    print_list(found, as_json, "No row matches.", columns, cut=["value"])


@group.command()
@with_admin
def show(
    admin: "Admin",
    table: Annotated[str, _TABLE],
    key: Annotated[str, typer.Argument(metavar="KEY", help="The row's key.")],
    as_json: JsonOption = False,
) -> None:
    """Show one row."""
    row = admin.results.row(table, key)
    if as_json:
        print_json(row)
        return
    fields(
        {
            "Key": row["key"],
            "Updated": when(row["updated_at"]),
            "Forced at": when(row["forced_at"]),
            "Forced by": row["forced_by"],
            "ETag": row["etag"],
            "Error": row["error"],
            "Value": None if row["error"] else value(row["value"], indent=2),
        }
    )
