"""Whether a value came back as it went: `==` alone takes True for 1, and never NaN for NaN."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from itertools import count, repeat
from operator import eq
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from drumbeat.codec.limits import field_names

SECRETS = (Secret, SecretStr, SecretBytes)
SIMPLE = frozenset({str, int, bool, float, bytes, type(None)})
_ABSENT = repeat(object())  # For a field that is missing.
_BY_IDENTITY: Any = object.__eq__


@dataclass
class Difference:
    sent: Any
    received: Any
    path: tuple[Any, ...] = ()


_Comparison = Callable[[Any, Any], Difference | None]


def difference(sent: Any, received: Any) -> Difference | None:
    """The first place where the two differ in type or value. An int may come back as an equal float."""
    kind = type(sent)
    if kind is type(received):
        return _comparison(kind)(sent, received)
    return None if kind is int and type(received) is float and sent == received else Difference(sent, received)


def _whole(same: Callable[[Any, Any], object]) -> _Comparison:
    return lambda sent, received: None if same(sent, received) else Difference(sent, received)


def _new_comparison(kind: Any) -> _Comparison:
    if kind in SIMPLE:
        return _whole(lambda a, b: a == b or (a != a and b != b))
    if (names := field_names(kind)) is not None:
        return partial(_in_model if issubclass(kind, BaseModel) else _in_fields, names)
    if issubclass(kind, (list, tuple, deque)):
        return _in_sequence
    if issubclass(kind, (dict, set, frozenset)):
        return _in_hashed
    if issubclass(kind, SECRETS):
        return lambda a, b: difference(a.get_secret_value(), b.get_secret_value())
    if issubclass(kind, Decimal):
        return _whole(lambda a, b: not a.compare_total(b))
    if issubclass(kind, (datetime, time)):
        return _whole(lambda a, b: a == b and a.utcoffset() == b.utcoffset())
    return _in_attributes if kind.__eq__ is _BY_IDENTITY else _whole(eq)


_comparison: Callable[[type], _Comparison] = lru_cache(maxsize=1024)(_new_comparison)


def _first(places: Iterable[Any], sent: Iterable[Any], received: Iterable[Any]) -> Difference | None:
    for place, one, other in zip(places, sent, received):  # noqa: B905 (`strict=` doubles the cost)
        if one is other or (type(one) is type(other) and type(one) in SIMPLE and one == other):
            continue
        if found := difference(one, other):
            found.path = (place, *found.path)
            return found
    return None


def _in_attributes(sent: Any, received: Any) -> Difference | None:
    if sent is received:
        return None
    return difference(vars(sent), vars(received)) if hasattr(sent, "__dict__") else Difference(sent, received)


def _in_model(names: tuple[str, ...], sent: Any, received: Any) -> Difference | None:
    if sent.__pydantic_private__ or sent.__pydantic_extra__:
        for part in ("__pydantic_private__", "__pydantic_extra__"):
            if found := difference(getattr(sent, part), getattr(received, part)):
                return found
    return _in_fields(names, sent, received)


def _in_fields(names: tuple[str, ...], sent: Any, received: Any) -> Difference | None:
    return _first(names, map(getattr, repeat(sent), names, _ABSENT), map(getattr, repeat(received), names, _ABSENT))


def _in_sequence(sent: Any, received: Any) -> Difference | None:
    return _first(count(), sent, received) if len(sent) == len(received) else Difference(sent, received)


def _in_hashed(sent: Any, received: Any) -> Difference | None:
    if len(sent) != len(received):
        return Difference(sent, received)
    twins = {key: key for key in received}
    if not all(key in twins for key in sent):
        return _first(sent, sent, received) or Difference(sent, received)
    found = _first(sent, sent, map(twins.__getitem__, sent))
    if not found and isinstance(sent, dict):
        return _first(sent, sent.values(), map(received.__getitem__, sent))
    return found
