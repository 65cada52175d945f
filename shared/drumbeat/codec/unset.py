"""Which fields of pydantic models were left at their defaults. JSON holds every field, so reading it sets them all."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from drumbeat.codec.limits import field_names
from drumbeat.codec.sameness import SECRETS, SIMPLE

# By field name, a "1" (unset) or a "0" for each model in one place, such as the members of a list. Under ".name",
# the same for what that field holds. Going by name lets a model gain or lose fields between two deploys.
Unset = dict[str, Any]


def unset_in(values: list[Any]) -> Unset:
    found: Unset = {}
    for name, owners in _owners(values).items():
        marks = "".join("0" if name in given else "1" for given in _fields_sets(owners))
        if "1" in marks:
            found[name] = marks
        if below := unset_in([getattr(owner, name, None) for owner in owners]):
            found[f".{name}"] = below
    return found


def restore(values: list[Any], unset: Unset) -> None:
    for name, owners in _owners(values).items():
        for given, mark in zip(_fields_sets(owners), unset.get(name, ""), strict=False):
            if mark == "1":
                given.discard(name)
        if below := unset.get(f".{name}"):
            restore([getattr(owner, name, None) for owner in owners], below)


def _fields_sets(owners: list[Any]) -> list[set[str]]:
    return [owner.__pydantic_fields_set__ for owner in owners if hasattr(owner, "__pydantic_fields_set__")]


def _owners(values: list[Any]) -> dict[str, list[Any]]:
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
