"""Annotations made of JSON's own types, whose values need no trial round trip."""

from itertools import chain
from math import isfinite
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from drumbeat.codec.limits import by_type

# The exact types allowed in one place and, for a list or a dict, the shape of what it holds.
Shape = dict[type, "Shape"]

SCALARS = (str, int, float, bool, NoneType)
ANY: Shape = {kind: {} for kind in SCALARS}
ANY[list] = ANY[dict] = ANY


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


def fits(shape: Shape, values: list[Any]) -> bool:
    """Whether all the values have exactly this shape. They must have passed `check_bounds`."""
    for kind, group in by_type(values).items():
        if kind not in shape:
            return False
        if kind is float:
            fitting = all(map(isfinite, group))
        elif kind is list:
            fitting = fits(shape[list], list(chain.from_iterable(group)))
        elif kind is dict:
            fitting = set(map(type, chain.from_iterable(group))) <= {str} and fits(
                shape[dict], list(chain.from_iterable(map(dict.values, group)))
            )
        else:
            continue
        if not fitting:
            return False
    return True
