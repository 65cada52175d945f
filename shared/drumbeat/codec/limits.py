"""The limits on a value, checked before anything spends time or memory on it."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import chain, repeat
from types import NoneType
from typing import Any
from uuid import UUID

from drumbeat.codec.wording import Refusal

MAX_VALUE_BYTES = 256 * 1024
MAX_CALL_BYTES = 384 * 1024
MAX_DEPTH = 100
SMALL = frozenset({int, float, bool, NoneType, date, datetime, time, timedelta, UUID, Decimal})

STORE_ELSEWHERE = "Keep the data in a blob or a table, and pass its key."
TOO_LARGE = f"is over the limit of 256 KiB ({MAX_VALUE_BYTES:,} bytes) of JSON. {STORE_ELSEWHERE}"


def _field_names(kind: type) -> tuple[str, ...] | None:
    """The fields of a dataclass or a pydantic model; None for any other class."""
    if is_dataclass(kind):
        return tuple(field.name for field in fields(kind))
    model_fields = getattr(kind, "__pydantic_fields__", None)
    return None if model_fields is None else tuple(model_fields)


field_names: Callable[[type], tuple[str, ...] | None] = lru_cache(maxsize=1024)(_field_names)


def check_bounds(value: object) -> None:
    """Refuse what is surely too large, too deep or used up by reading, a whole level at a time."""
    level: list[Any] = [value]
    room = MAX_VALUE_BYTES
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for part in level:
            if (kind := type(part)) in SMALL:
                continue
            if isinstance(part, (str, bytes, bytearray)):
                room -= len(part)
            elif (names := field_names(kind)) is not None:
                room -= len(names)
                below += map(getattr, repeat(part), names, repeat(None))
            elif isinstance(part, (list, tuple, dict, set, frozenset, deque)):
                if (room := room - len(part)) >= 0:
                    below += chain(part, part.values()) if isinstance(part, dict) else part
            elif isinstance(part, (Iterator, AsyncIterator)):
                raise Refusal(f"holds a {kind.__name__}, which can be read only once. Use a list.")
            if room < 0:
                raise Refusal(TOO_LARGE)
        if not below:
            return
        level = below
    raise Refusal(f"is nested over {MAX_DEPTH} levels deep, or contains itself. Flatten it.")
