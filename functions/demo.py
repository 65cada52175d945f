"""`python -m functions.demo`: the example app on a throwaway Azurite, through its own timer and queue functions."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from azure.functions.timer import TimerRequest
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table

from drumbeat import Batch, Conflict, DrumbeatError, Handle
from drumbeat.azure.triggers import Triggers
from drumbeat.runner.azurite import Azurite
from drumbeat.runner.worker import Worker
from functions import hotel, jobs, rooms, sites

PATIENCE = 120

console = Console(highlight=False)


class WrongResult(Exception):
    pass


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WrongResult(f"{what}: expected {expected}, found {found}.")


def fire_producer() -> Handle[Any]:
    """Bring the hourly schedule forward to this moment, and call the timer function as the host would."""
    for schedule in jobs.schedules.list():
        if schedule.id != "rooms":
            jobs.schedules.pause(schedule.id)
    timer, deadline = Triggers(jobs).timer, time.monotonic() + PATIENCE
    # An edit never fires for the past, so a machine too busy to make it in time goes round again.
    while not (fired := list(jobs.find(job=rooms.rooms))) and time.monotonic() < deadline:
        soon = datetime.now(UTC) + timedelta(seconds=2)
        jobs.schedules.edit("rooms", cron=f"{soon.second} {soon.minute} {soon.hour} * * *", tz="UTC")
        time.sleep(2.5)
        asyncio.run(timer.get_user_function()(TimerRequest()))
    check("Producers that the timer fired", len(fired), 1)
    console.print(f"The timer function {timer.get_function_name()} fired the hourly producer.")
    return fired[0]


@contextmanager
def queue_functions() -> Iterator[None]:
    worker = Worker(jobs)
    running = worker.start()
    try:
        yield
    finally:
        worker.stop()
        running.result(PATIENCE)


def watch(batch: Batch[int]) -> None:
    deadline = time.monotonic() + PATIENCE
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()) as progress:
        bar, finished = progress.add_task("Updating rooms"), False
        while not finished and time.monotonic() < deadline:
            time.sleep(0.2)
            info = batch.info()
            progress.update(bar, total=info.counts.total, completed=info.counts.succeeded + info.counts.failed)
            finished = info.finished is not None


def check_rooms(batch: Batch[int]) -> None:
    counts = batch.counts()
    retried = sum(info.attempts > 1 for info in jobs.find(batch=batch).infos())
    check("Jobs that succeeded", counts.succeeded, len(hotel.ROOMS))
    check("Duplicates merged", counts.skipped, len(list(hotel.bookings())) - len(hotel.ROOMS))
    check("Jobs retried", retried, sum(map(rooms.is_flaky, hotel.ROOMS)))
    check("Updates stored", sum(row.value.revision for _, row in rooms.rates.items()), len(hotel.ROOMS))
    console.print(
        f"{counts.total + counts.skipped:,} calls became {counts.total:,} jobs: {counts.skipped} were duplicates.\n"
        f"All succeeded, {retried} of them after a retry."
    )


def show_etags(site: str) -> None:
    """Two writers read one row. The second to write is refused, until it insists."""
    read = sites.metrics.get(site)
    if read is None:
        raise WrongResult(f"{site} has no metrics.")
    emptied = read.value.model_copy(update={"rooms": 0, "total_cents": 0})
    sites.metrics.put(site, emptied, etag=read.etag)
    try:
        sites.metrics.put(site, read.value, etag=read.etag)
    except Conflict:
        console.print(f"A write to {site} with a stale ETag was [bold]refused[/] with Conflict.")
    else:
        raise WrongResult("A write with a stale ETag was accepted.")
    sites.metrics.put(site, read.value, force=True)
    stored = sites.metrics.get(site)
    check("The row after a forced write", stored and stored.value, read.value)
    console.print("The same write with force=True was [bold]accepted[/].")


def show_totals() -> None:
    stored = {site: row.value for site, row in sites.metrics.items()}
    table = Table("Site", "Rooms", "Occupancy", "Sum of rates", title="Read back from SiteMetrics")
    for column in table.columns[1:]:
        column.justify = "right"
    for site, metrics in stored.items():
        table.add_row(site, f"{metrics.rooms:,}", f"{metrics.occupancy:.0%}", f"{metrics.total_cents / 100:,.2f}")
    count, cents = sum(m.rooms for m in stored.values()), sum(m.total_cents for m in stored.values())
    table.add_section()
    table.add_row("Total", f"{count:,}", "", f"{cents / 100:,.2f}")
    console.print(table)
    check("Rooms in the table", count, len(hotel.ROOMS))
    check("Cents in the table", cents, sum(rooms.price(room_id)[1] for room_id in hotel.ROOMS))


def run() -> None:
    producer = fire_producer()
    with queue_functions():
        batch = jobs.batch(producer.result(PATIENCE))
        watch(batch)
        check_rooms(batch)
        jobs.batch(sites.sites.enqueue().result(PATIENCE)).wait(PATIENCE)
    show_etags(hotel.SITES[0])
    show_totals()


def main() -> int:
    began = time.monotonic()
    # The retries and the forced write are meant, and their warnings would break up the progress bar.
    logging.getLogger("drumbeat").setLevel(logging.ERROR)
    logging.getLogger("drumbeat.runner").setLevel(logging.WARNING)
    try:
        with Azurite() as azurite:
            console.print("Azurite, the storage emulator, is running.")
            # Whatever this machine's settings say, the demo touches no other storage, and exports nothing.
            os.environ.update(AzureWebJobsStorage=azurite.connection_string, DRUMBEAT_TELEMETRY="opentelemetry")
            os.environ.pop("DRUMBEAT_MODE", None)
            run()
    except (WrongResult, DrumbeatError, TimeoutError) as error:
        print(f"The demo failed. {error}", file=sys.stderr)
        return 1
    console.print(f"Every total matches the generated data. That took {time.monotonic() - began:.0f} s.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
