"""Cached reads: a visitor gets the last value at once, and a unique job computes the next."""

from drumbeat.cached.counts import read_counts
from drumbeat.cached.function import AsyncCached, Cached, CachedFunction, Read

__all__ = ["AsyncCached", "Cached", "CachedFunction", "Read", "read_counts"]
