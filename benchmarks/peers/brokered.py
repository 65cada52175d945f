"""Celery and Dramatiq. They keep no results, and their clock stops when the last job starts."""

import os
from collections.abc import Callable

from benchmarks.rig.callers import in_threads
from benchmarks.rig.stage import WORKERS, Stage
from drumbeat.runner.azurite import KEY

_WARM_UP = 48


def dramatiq_on_redis(stage: Stage, count: int) -> dict[str, float]:
    stage.start_redis()
    # By default it fetches two messages a thread and then sleeps, for up to a second when it is idle.
    os.environ.update(dramatiq_queue_prefetch="1000", dramatiq_worker_timeout="50")
    options = "--processes", str(WORKERS), "--threads", "1"
    stage.python("dramatiq", "benchmarks.peers.dramatiq_app", *options, ready="ready for action", each_says=WORKERS)
    from benchmarks.peers.dramatiq_app import send

    return _time(stage, send, count, 1)


def celery_on_redis(stage: Stage, count: int) -> dict[str, float]:
    stage.start_redis()
    return _celery(stage, count, 1)


def celery_on_queues(stage: Stage, count: int, callers: int) -> dict[str, float]:
    os.environ["BENCH_BROKER"] = f"azurestoragequeues://{KEY}@{stage.start_azurite().endpoints['queue']}"
    return _celery(stage, count, callers)


def _celery(stage: Stage, count: int, callers: int) -> dict[str, float]:
    # Each solo worker has a consumer of its own, where a prefork pool shares one and pipes every job.
    options = "--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"
    stage.python("celery", "--app=benchmarks.peers.celery_app", "worker", *options, ready="[queues]", copies=WORKERS)
    from benchmarks.peers.celery_app import send

    return _time(stage, send, count, callers)


def _time(stage: Stage, send: Callable[[int], object], count: int, callers: int) -> dict[str, float]:
    for size in (_WARM_UP, count):
        with stage.timed() as lap:
            if callers > 1:
                in_threads(send, size, callers)
            else:
                for n in range(size):
                    send(n)
            stage.tally.wait(size)
        stage.tally.settle(size)
    return lap.per(count)
