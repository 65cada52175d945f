"""Options that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from drumbeat.errors import InvalidArgument

AppOption = Annotated[
    str | None,
    typer.Option(
        "--app",
        metavar="MODULE:ATTR",
        help="Where the app is. By default DRUMBEAT_APP, or else the one that function_app.py uses.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
LimitOption = Annotated[int, typer.Option(min=1, metavar="N", help="The most to show.")]
AllOption = Annotated[bool, typer.Option("--all", help="Show every one, whatever --limit says.")]
TimeoutOption = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Stop waiting after this long, such as 90s or 15m.")
]
PairsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME=VALUE", help="The job's arguments. Write a list or a model as JSON."),
]

Command = Callable[..., None]


def spread(**makers: Callable[..., Any]) -> Callable[[Command], Command]:
    """Gives a command each maker's options, and passes it what the maker makes of them."""

    def decorate(command: Command) -> Command:
        taken = {name: inspect.signature(make).parameters for name, make in makers.items()}
        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name not in makers]
        parameters = [*own, *(parameter for options in reversed(taken.values()) for parameter in options.values())]

        def run(**given: Any) -> None:
            made = {name: makers[name](**{option: given.pop(option) for option in taken[name]}) for name in makers}
            command(**given, **made)

        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(run)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
        return run

    return decorate


def read_pairs(pairs: list[str] | None, form: str = "NAME=VALUE") -> dict[str, str]:
    read: dict[str, str] = {}
    for place, pair in enumerate(pairs or (), 1):
        name, equals, value = pair.partition("=")
        if not equals:
            # Its text is left out: it may be a secret whose name was forgotten.
            raise InvalidArgument(f"Value {place} has no name. Write it as {form}, in quotes if it holds a space.")
        if name in read:
            raise InvalidArgument(f"{name!r} is given twice. Give it once.")
        read[name] = value
    return read


def read_timeout(text: str | None) -> float | None:
    from drumbeat.admin.query import read_duration

    return None if text is None else read_duration(text, "timeout")
