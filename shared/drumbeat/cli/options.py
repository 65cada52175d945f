"""Options that several commands share."""

from typing import Annotated

import typer

AppOption = Annotated[
    str | None,
    typer.Option(
        "--app",
        metavar="MODULE:ATTR",
        help="Where the app is. By default DRUMBEAT_APP, or else the one that function_app.py uses.",
    ),
]
