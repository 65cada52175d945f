"""Drumbeat on a stage: real `drumbeat worker` processes, reached through the public API."""

import asyncio
import resource
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import psutil

from benchmarks import app
from benchmarks.rig.bench import Sample
from benchmarks.rig.callers import in_tasks
from benchmarks.rig.stage import WORKERS, Stage
from benchmarks.rig.tally import check_answers
from drumbeat import Handle
from drumbeat.host_json import HostJson

PATIENCE = 300
_WARM_UP = 48


def slots() -> int:
    """The messages that one worker runs at once."""
    return HostJson.read().messages_at_once


def start(stage: Stage, workers: int = WORKERS, *options: str, children: int = 1) -> list[psutil.Process]:
    """Azurite, and workers that have started and run some jobs."""
    stage.start_azurite()
    started = start_workers(stage, workers, *options, children=children)
    handles = [app.trivial.enqueue(n) for n in range(_WARM_UP)]
    stage.tally.wait(_WARM_UP)
    check_handles(stage, handles)
    return started


def start_workers(stage: Stage, workers: int = WORKERS, *options: str, children: int = 1) -> list[psutil.Process]:
    return stage.python("drumbeat", "worker", *options, ready="Worker ready", copies=workers, each_says=children)


def peak_megabytes() -> float:
    """Of this process."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def numbered(count: int) -> Iterable[dict[str, int]]:
    return ({"n": n} for n in range(count))


def time_batch(
    stage: Stage, job: Any, count: int, items: Iterable[Any] | None = None, runs: Callable[[int], int] | None = None
) -> Sample:
    """From the call of `enqueue_many` until storage holds the last result."""
    with stage.timed() as lap:
        batch = job.enqueue_many(numbered(count) if items is None else items)
        stage.tally.wait(count, runs)
        batch.wait(PATIENCE)
    check_answers(batch.results(), count)
    stage.tally.settle(count, runs)
    return lap.per(count)


def time_calls(stage: Stage, enqueue_all: Callable[[], Sequence[Handle[int]]]) -> Sample:
    """From the first `enqueue` until storage holds the result of the job that started last."""
    with stage.timed() as lap:
        handles = enqueue_all()
        stage.tally.wait(count := len(handles))
        handles[max(range(count), key=stage.tally.starts.__getitem__)].result(PATIENCE)
    check_handles(stage, handles)
    return lap.per(count)


def check_handles(stage: Stage, handles: Sequence[Handle[int]]) -> None:
    check_answers(asyncio.run(in_tasks(lambda n: handles[n].result.aio(PATIENCE), len(handles))), len(handles))
    stage.tally.settle(len(handles))
