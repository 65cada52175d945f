"""The OpenTelemetry instruments."""

import functools
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider

# OpenTelemetry's own buckets suit milliseconds.
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 150, 300, 600, 1800, 3600)


class Instruments:
    def __init__(self, provider: "MeterProvider") -> None:
        meter = provider.get_meter("drumbeat")
        timer = functools.partial(meter.create_histogram, unit="s", explicit_bucket_boundaries_advisory=_SECONDS)
        self.jobs_ended = meter.create_counter("drumbeat.jobs.ended", "{job}", "Jobs that reached a final state.")
        self.runs = meter.create_counter("drumbeat.runs", "{run}", "Runs of jobs, by outcome.")
        self.wait = timer("drumbeat.run.wait", description="From when a job was due until it started.")
        self.duration = timer("drumbeat.run.duration", description="How long a run took.")
        self.backlog_age = meter.create_gauge("drumbeat.backlog.age", "s", "The longest wait for a worker.")
        self.tick_age = meter.create_gauge("drumbeat.tick.age", "s", "At each tick, the time since the last.")
        self.conflicts = meter.create_counter("drumbeat.results.conflicts", "{write}", "Writes that met a newer row.")
        self.forced_writes = meter.create_counter("drumbeat.results.forced_writes", "{write}", "Writes with force.")
        self.cache_reads = meter.create_counter("drumbeat.cache.reads", "{read}", "Cached reads, by status.")


@functools.cache
def _instruments_of(provider: "MeterProvider") -> Instruments | None:
    # The API's own providers, the stand-in for one not yet set included, record nothing.
    return None if type(provider).__module__.startswith("opentelemetry.metrics") else Instruments(provider)


def instruments() -> Instruments | None:
    """None while nothing listens."""
    if "opentelemetry.metrics" not in sys.modules:
        return None
    from opentelemetry.metrics import get_meter_provider

    return _instruments_of(get_meter_provider())


def conflict(table: str) -> None:
    if meters := instruments():
        meters.conflicts.add(1, {"table": table})


def forced_write(table: str) -> None:
    if meters := instruments():
        meters.forced_writes.add(1, {"table": table})


def cache_read(name: str, status: str) -> None:
    if meters := instruments():
        meters.cache_reads.add(1, {"cache": name, "status": status})
