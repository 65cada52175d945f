"""Dramatiq with all that it can shed: no results and no middleware."""

import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.rig import tally

dramatiq.set_broker(RedisBroker(url=os.environ["BENCH_BROKER"], middleware=[]))


@dramatiq.actor
def trivial(n: int) -> None:
    tally.trivial(n)


send = trivial.send
