"""Annotations made of JSON's own types, whose values need no trial round trip."""

from collections.abc import Iterable
from math import isfinite
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from drumbeat.codec.limits import MAX_DEPTH, MAX_VALUE_BYTES

# The exact types allowed in one place and, for a list or a dict, the shape of what it holds.
Shape = dict[type, "Shape"]

SCALARS = (str, int, float, bool, NoneType)
ANY: Shape = {kind: {} for kind in SCALARS}
ANY[list] = ANY[dict] = ANY
_KEYS: Shape = {str: {}}


def shape_of(annotation: Any) -> Shape | None:
    """None when the annotation asks for more than JSON has."""
    if annotation is Any:
        return ANY
    if annotation in SCALARS:
        return {annotation: {}}
    origin, inner = get_origin(annotation) or annotation, get_args(annotation)
    if origin is list or (origin is dict and inner[:1] in ((), (str,))):
        held = shape_of(inner[-1]) if inner else ANY
        return None if held is None else {origin: held}
    if origin in (Union, UnionType):
        merged: Shape = {}
        for member in map(shape_of, inner):
            if member is None or member.keys() & merged.keys():
                return None
            merged |= member
        return merged
    return None


def fits(shape: Shape, value: Any) -> bool:
    """Whether the value has exactly this shape. It gives up on one that is surely too large or too deep."""
    level: list[tuple[Shape, Iterable[Any]]] = [(shape, (value,))]
    room = MAX_VALUE_BYTES
    for _ in range(MAX_DEPTH + 1):
        below: list[tuple[Shape, Iterable[Any]]] = []
        for allowed, members in level:
            for member in members:
                if (kind := type(member)) not in allowed:
                    return False
                if kind is int:
                    continue
                if kind is str:
                    room -= len(member)
                elif kind is list:
                    room -= len(member)
                    below.append((allowed[list], member))
                elif kind is dict:
                    room -= len(member)
                    below += (_KEYS, member), (allowed[dict], member.values())
                elif kind is float and not isfinite(member):
                    return False
            if room < 0:
                return False
        if not (level := below):
            return True
    return False
