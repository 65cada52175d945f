"""Celery with all that it can shed: no results, events, remote control or rate limits."""

import os

from celery import Celery

from benchmarks.rig import tally

app = Celery("bench", broker=os.environ["BENCH_BROKER"])
app.conf.update(
    broker_pool_limit=32,
    broker_transport_options={} if app.conf.broker_url.startswith("redis") else {"polling_interval": 0.02},
    task_ignore_result=True,
    task_protocol=1,
    worker_disable_rate_limits=True,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=0,
)
send = app.task(tally.trivial, name="trivial").delay
