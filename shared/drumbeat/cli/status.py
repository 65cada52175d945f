"""`drumbeat status`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from drumbeat.cli.options import JsonOption
from drumbeat.cli.session import with_admin
from drumbeat.cli.terminal import Coloured, fields, heading, print_json, say, table
from drumbeat.cli.wording import duration, tally

if TYPE_CHECKING:
    from drumbeat.admin import Admin
    from drumbeat.admin.views import LimitUse, Status


@with_admin
def status(admin: "Admin", as_json: JsonOption = False) -> None:
    """Show counts, failures, the backlog and the last tick."""
    now = admin.status()
    if as_json:
        print_json(now)
        return
    _summary(now)
    states = list(now["counts"])
    if now["jobs"]:
        say()
        table(["job", *states, "note"], ([job["name"], *job["counts"].values(), _note(job)] for job in now["jobs"]))
    say()
    table(
        ["queue", *states[:3], "oldest due", "note"],
        ([q["name"], *list(q["counts"].values())[:3], _age(q["oldest_wait"]), _note(q)] for q in now["queues"]),
    )
    if now["limits"]:
        say()
        table(["limit", "used", "of", "per", "note"], map(_limit, now["limits"]), cut=["limit"])
    if now["caches"]:
        say()
        table(
            ["cache", "fresh", "stale", "miss"], ([c["name"], c["fresh"], c["stale"], c["miss"]] for c in now["caches"])
        )
    for warning in now["warnings"]:
        say()
        heading(warning, "red")
    if now["counts"]["failed"]:
        say("\nSee why jobs failed: drumbeat jobs failures")


def _summary(now: "Status") -> None:
    tick = now["tick"]
    waits = [queue["oldest_wait"] for queue in now["queues"] if queue["oldest_wait"] is not None]
    ticked = "never" if tick["age"] is None else f"{duration(tick['age'])} ago"
    fields(
        {
            "App": now["app"],
            "Namespace": now["namespace"] if now["namespace"] != now["app"] else None,
            "Jobs": "at least " * now["at_least"] + tally(now["counts"]),
            "Oldest due": f"waiting for {duration(max(waits))}" if waits else "none",
            "Last tick": Coloured(ticked, "red" if tick["overdue"] else None),
            "Paused": ", ".join(f"{pause['kind']} {pause['name']!r}" for pause in now["paused"]) or None,
        }
    )


def _age(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds)


def _note(row: Mapping[str, Any]) -> Coloured:
    notes = {"paused": row["paused"], "not in this code": not row.get("declared", True)}
    return Coloured(", ".join(note for note, applies in notes.items() if applies), "yellow")


def _limit(use: "LimitUse") -> list[object]:
    note = f"closed until {use['closed_until']}" if use["closed_until"] else "jobs wait" * use["waiting"]
    return [use["label"], use["used"], use["limit"], f"{use['per']:g}s" if use["per"] else "at once", note]
