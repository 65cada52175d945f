"""Which fields of pydantic models were left at their defaults. JSON holds every field, so reading it sets them all."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from drumbeat.codec.limits import field_names
from drumbeat.codec.sameness import SECRETS, SIMPLE

# By field name, a "1" (unset) or a "0" for each owner in one place, such as the members of a list. Under ".name",
# the same for what that field holds. Going by name lets a model gain or lose fields between two deploys.
Unset = dict[str, Any]

_GIVEN = "__pydantic_fields_set__"


def unset_in(values: list[Any]) -> Unset:
    found: Unset = {}
    for name, owners in _owners(values).items():
        marks, held = "", []
        for owner in owners:
            marks += "0" if name in getattr(owner, _GIVEN, (name,)) else "1"
            if type(value := getattr(owner, name, None)) not in SIMPLE:
                held.append(value)
        if "1" in marks:
            found[name] = marks
        if held and (below := unset_in(held)):
            found[f".{name}"] = below
    return found


def restore(values: list[Any], unset: Unset) -> None:
    owners = _owners(values)
    for name, marks in unset.items():
        if name.startswith("."):
            restore([getattr(owner, name[1:], None) for owner in owners[name[1:]]], marks)
            continue
        for owner, mark in zip(owners[name], marks, strict=False):
            if mark == "1" and hasattr(owner, _GIVEN):
                getattr(owner, _GIVEN).discard(name)


def _owners(values: list[Any]) -> defaultdict[str, list[Any]]:
    """For each field name, the models and dataclasses that have it."""
    owners = defaultdict(list)
    for owner in _with_fields(values):
        for name in field_names(type(owner)) or ():
            owners[name].append(owner)
    return owners


def _with_fields(values: Any) -> Iterator[Any]:
    """In an order that is the same for equal values, in any process."""
    for value in values:
        if type(value) in SIMPLE:
            continue
        if field_names(type(value)) is not None:
            yield value
            if isinstance(value, BaseModel) and value.__pydantic_extra__:
                yield from _with_fields([value.__pydantic_extra__])
        elif isinstance(value, (list, tuple, deque)):
            yield from _with_fields(value)
        elif isinstance(value, Mapping):
            yield from _with_fields(value[key] for key in sorted(value, key=repr))
        elif isinstance(value, (set, frozenset)):
            yield from _with_fields(sorted(value, key=repr))
        elif isinstance(value, SECRETS):
            yield from _with_fields([value.get_secret_value()])
