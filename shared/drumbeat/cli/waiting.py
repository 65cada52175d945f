"""Waiting for a job or a batch. The exit code says how it ended."""

import math
import time
from typing import TYPE_CHECKING

import typer

from drumbeat.cli.exits import Exit
from drumbeat.cli.terminal import print_json, progress, report, say, tell
from drumbeat.cli.wording import tally, value

if TYPE_CHECKING:
    from drumbeat.admin import Admin

_REFRESH = 2.0
_HINT_AFTER = 10.0


class _Patience:
    def __init__(self, admin: "Admin", timeout: float | None) -> None:
        self._admin = admin
        self._began = time.monotonic()
        self._timeout = math.inf if timeout is None else timeout
        self._has_looked = False

    @property
    def left(self) -> float:
        return max(0, self._began + self._timeout - time.monotonic())

    def hint_once(self) -> None:
        """The usual reason for a long wait is that no worker is running."""
        if not self._has_looked and time.monotonic() - self._began > _HINT_AFTER:
            self._has_looked = True
            for warning in self._admin.status()["warnings"]:
                tell(f"Still waiting. {warning}")


def wait_for_job(admin: "Admin", job_id: str, timeout: float | None, as_json: bool) -> None:
    patience = _Patience(admin, timeout)
    with progress("Waiting") as update:
        while not (job := admin.jobs.wait(job_id, min(_REFRESH, patience.left)))["ended"] and patience.left:
            if job["progress"] is not None:
                update(job["progress"], 100)
            patience.hint_once()
    if as_json:
        print_json(job)
    elif job["result"] is not None:
        say(job["result"] if isinstance(job["result"], str) else value(job["result"], indent=2))
    if job["state"] == "succeeded":
        return
    if not job["ended"]:
        tell(f"Job {job_id} is still {job['state']}. To wait on: drumbeat jobs wait {job_id}")
        raise typer.Exit(Exit.TIMED_OUT)
    reason = f": {error['type']}: {error['text']}" if (error := job["error"]) else "."
    tell(f"Job {job_id} {'failed' if job['state'] == 'failed' else 'was cancelled'}{reason}")
    tell(f"See more: drumbeat jobs show {job_id}")
    raise typer.Exit(Exit.FAILED)


def wait_for_batch(admin: "Admin", batch_id: str, timeout: float | None, as_json: bool) -> None:
    patience, pause = _Patience(admin, timeout), 0.1
    with progress("Waiting") as update:
        while True:
            batch = admin.batches.show(batch_id)
            has_ended = batch["state"] != "filling" and batch["ended"] == batch["total"]
            if has_ended or not patience.left:
                break
            update(batch["ended"], batch["total"])
            patience.hint_once()
            time.sleep(min(pause, patience.left))
            pause = min(pause * 1.5, _REFRESH)
    report(batch, as_json, f"Batch {batch_id}: {tally(batch['counts'])}.")
    if not has_ended:
        tell(f"It has not finished. To wait on: drumbeat batches wait {batch_id}")
        raise typer.Exit(Exit.TIMED_OUT)
    if batch["error"]:
        tell(f"It is incomplete: {batch['error']}")
    if batch["counts"]["failed"]:
        tell(f"See why: drumbeat jobs failures --batch {batch_id}")
    if batch["error"] or batch["counts"]["succeeded"] < batch["total"]:
        raise typer.Exit(Exit.FAILED)
