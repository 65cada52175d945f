"""The processes of one `worker --processes`. They stand for one host, so a busy one calls the rest to its queue."""

import multiprocessing
import time
import zlib

HEEDED_FOR = 0.1
_QUEUES = 256  # Two queues that share a place cost only some needless polls.


class Siblings:
    def __init__(self) -> None:
        self._called_at = multiprocessing.get_context("spawn").RawArray("d", _QUEUES)

    def call(self, queue: str) -> None:
        self._called_at[_place(queue)] = time.time()

    def are_calling(self, queue: str) -> bool:
        called_at: float = self._called_at[_place(queue)]
        return abs(time.time() - called_at) < HEEDED_FOR


def _place(queue: str) -> int:
    return zlib.crc32(queue.encode()) % _QUEUES
