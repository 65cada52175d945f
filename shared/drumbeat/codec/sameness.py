"""Whether a value came back as it went: `==` alone takes True for 1, and never NaN for NaN."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from drumbeat.codec.limits import field_names

SECRETS = (Secret, SecretStr, SecretBytes)
SIMPLE = frozenset({str, int, bool, float, bytes, type(None)})
_ABSENT = object()
_BY_IDENTITY: Any = object.__eq__


@dataclass
class Difference:
    sent: Any
    received: Any
    path: tuple[Any, ...] = ()


def difference(sent: Any, received: Any) -> Difference | None:
    """The first place where the two differ in type or value. An int may come back as an equal float."""
    kind: Any = type(sent)
    if kind is not type(received):
        same = kind is int and type(received) is float and sent == received
    elif kind in SIMPLE:
        same = sent == received or (sent != sent and received != received)
    elif (names := field_names(kind)) is not None:
        return _in_fields(sent, received, names)
    elif isinstance(sent, (list, tuple, deque, dict, set, frozenset)):
        return _in_container(sent, received)
    elif isinstance(sent, SECRETS):
        return difference(sent.get_secret_value(), received.get_secret_value())
    elif isinstance(sent, Decimal):
        same = sent.as_tuple() == received.as_tuple()
    elif isinstance(sent, (datetime, time)):
        same = sent == received and sent.utcoffset() == received.utcoffset()
    elif kind.__eq__ is _BY_IDENTITY and sent is not received and hasattr(sent, "__dict__"):
        return difference(vars(sent), vars(received))
    else:
        same = sent == received
    return None if same else Difference(sent, received)


def _first(places: Iterable[Any], sent: Iterable[Any], received: Iterable[Any]) -> Difference | None:
    for place, one, other in zip(places, sent, received, strict=True):
        if one is other or (type(one) is type(other) and type(one) in SIMPLE and one == other):
            continue
        if found := difference(one, other):
            found.path = (place, *found.path)
            return found
    return None


def _in_fields(sent: Any, received: Any, names: tuple[str, ...]) -> Difference | None:
    if isinstance(sent, BaseModel) and (sent.__pydantic_private__ or sent.__pydantic_extra__):
        for part in ("__pydantic_private__", "__pydantic_extra__"):
            if found := difference(getattr(sent, part), getattr(received, part)):
                return found
    return _first(
        names,
        [getattr(sent, name, _ABSENT) for name in names],
        [getattr(received, name, _ABSENT) for name in names],
    )


def _in_container(sent: Any, received: Any) -> Difference | None:
    if len(sent) != len(received):
        return Difference(sent, received)
    if not isinstance(sent, (dict, set, frozenset)):
        return _first(range(len(sent)), sent, received)
    twins = {key: key for key in received}
    if not all(key in twins for key in sent):
        return _first(sent, sent, received) or Difference(sent, received)
    found = _first(sent, sent, map(twins.__getitem__, sent))
    if not found and isinstance(sent, dict):
        return _first(sent, sent.values(), map(received.__getitem__, sent))
    return found
