"""`drumbeat messages`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from drumbeat.cli.options import JsonOption, LimitOption
from drumbeat.cli.paging import print_list
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import report, tell
from drumbeat.cli.wording import when
from drumbeat.wording import counted

if TYPE_CHECKING:
    from drumbeat.admin import Admin
    from drumbeat.admin.views import KeptMessage


@with_admin
def messages(
    admin: "Admin",
    discard: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Delete this one. Repeat for several.")
    ] = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
) -> None:
    """List foreign and poisoned messages, newest first.

    A foreign message is not Drumbeat's. A poisoned one is, and the host gave up on it: its jobs are sent again.
    """
    if discard:
        for message_id in discard:
            admin.messages.discard(message_id)
        report({"discarded": discard}, as_json, f"Discarded {counted(len(discard), 'message')}.")
        return
    columns: dict[str, Callable[[KeptMessage], object]] = {
        "id": lambda message: message["id"],
        "kind": lambda message: message["kind"],
        "queue": lambda message: message["queue"],
        "priority": lambda message: message["priority"],
        "time": lambda message: when(message["time"]),
        "body": lambda message: message["body"],
    }
    found = admin.messages.list(limit=limit)
    print_list(found, as_json, "No message has been set aside.", columns, cut=["body"])
    if len(found) == limit:
        tell("There may be more: raise --limit.")
