"""Ids. A group is a batch, or lone jobs that were written together; a job is a position in a group."""

import hashlib
import re
from random import Random
from typing import NamedTuple

from drumbeat.errors import NotFound, brief

SHARDS = range(8)

_TIME_DIGITS = 14
_END_OF_TIME = int("f" * _TIME_DIGITS, 16)
_GROUP = "[0-9a-f]{24}"
_JOB_ID = re.compile(rf"({_GROUP})([0-7])-(0|[1-9][0-9]{{0,9}})")


def digest(*parts: object, length: int = 24) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:length]


def newest_first(time: float) -> str:
    """How the ids of groups made at `time` begin. Later times sort earlier."""
    return f"{_END_OF_TIME - max(0, round(time * 1e6)):014x}"


def made_at(group: str) -> float:
    return (_END_OF_TIME - int(group[:_TIME_DIGITS], 16)) / 1e6


def home_shard(hexadecimal: str) -> int:
    return int(hexadecimal[-1], 16) % len(SHARDS)


def is_group(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(_GROUP, text) is not None


class JobId(NamedTuple):
    group: str
    shard: int
    position: int

    def __str__(self) -> str:
        return f"{self.group}{self.shard}-{self.position}"

    @classmethod
    def parse(cls, text: str) -> "JobId":
        if not isinstance(text, str) or not (match := _JOB_ID.fullmatch(text)):
            raise NotFound(f"{brief(text)} is not a job id. Pass a handle's .id.")
        return cls(match[1], int(match[2]), int(match[3]))

    @property
    def produced_batch(self) -> str:
        """The batch that this job fills if it is a producer, however often it runs."""
        return self.group[:_TIME_DIGITS] + digest(str(self), length=10)


class IdMaker:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._last_time = 0.0
        self._first_home = random.choice(SHARDS)

    def token(self) -> str:
        return f"{self._random.getrandbits(64):016x}"

    def group(self, now: float) -> str:
        # Groups made within one tick of the clock still sort in the order that they were made.
        self._last_time = self._last_time + 2e-6 if 0 <= self._last_time - now < 1 else now
        # For a second a process's groups have one home, so that their writes can share transactions.
        home = (self._first_home + int(now)) % len(SHARDS)
        return f"{newest_first(self._last_time)}{self.token()[:9]}{home}"
