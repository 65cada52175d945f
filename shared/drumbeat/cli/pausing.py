"""`drumbeat pause` and `drumbeat resume`."""

from typing import TYPE_CHECKING, Annotated

import typer

from drumbeat.cli.options import JsonOption, spread
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import report

if TYPE_CHECKING:
    from drumbeat.admin import Admin


def _target(
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="Every job in this queue.")] = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Every job of this name.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Every job of this tenant.")] = None,
) -> dict[str, str]:
    given = {kind: name for kind, name in {"queue": queue, "job": job, "tenant": tenant}.items() if name is not None}
    if len(given) != 1:
        raise typer.BadParameter("Give exactly one of --queue, --job and --tenant.")
    return given


@with_admin
@spread(target=_target)
def pause(admin: "Admin", target: dict[str, str], as_json: JsonOption = False) -> None:
    """Start no more jobs of a queue, a name or a tenant.

    Enqueues are still accepted, and running jobs finish.
    """
    admin.pause(**target)
    [(kind, name)] = target.items()
    report(admin.paused(), as_json, f"Paused {kind} {name!r}.")


@with_admin
@spread(target=_target)
def resume(admin: "Admin", target: dict[str, str], as_json: JsonOption = False) -> None:
    """Undo a pause."""
    before = admin.paused()
    admin.resume(**target)
    [(kind, name)], after = target.items(), admin.paused()
    report(after, as_json, f"Resumed {kind} {name!r}." if after != before else f"The {kind} {name!r} was not paused.")
