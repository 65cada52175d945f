"""Which fields of pydantic models were left at their defaults. JSON holds every field, so reading it sets them all."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from drumbeat.codec.limits import SMALL, field_names
from drumbeat.codec.sameness import SECRETS, SIMPLE

# By field name, a "1" (unset) or a "0" for each owner in one place, such as the members of a list. Under ".name",
# the same for what that field holds. Going by name lets a model gain or lose fields between two deploys.
Unset = dict[str, Any]
_Owners = dict[str, list[Any]]

_GIVEN = "__pydantic_fields_set__"
_LEAVES = SIMPLE | SMALL


def unset_in(values: list[Any]) -> Unset:
    found: Unset = {}
    for name, owners in _owners(values, {}).items():
        marks, held = "", []
        for owner in owners:
            marks += "0" if name in getattr(owner, _GIVEN, (name,)) else "1"
            if type(value := getattr(owner, name, None)) not in _LEAVES:
                held.append(value)
        if "1" in marks:
            found[name] = marks
        if held and (below := unset_in(held)):
            found[f".{name}"] = below
    return found


def restore(values: list[Any], unset: Unset) -> None:
    owners = _owners(values, {})
    for name, marks in unset.items():
        if name.startswith("."):
            restore([getattr(owner, name[1:], None) for owner in owners.get(name[1:], ())], marks)
            continue
        for owner, mark in zip(owners.get(name, ()), marks, strict=False):
            if mark == "1" and hasattr(owner, _GIVEN):
                getattr(owner, _GIVEN).discard(name)


def _owners(values: Iterable[Any], owners: _Owners) -> _Owners:
    """For each field name, the models and dataclasses that have it, ordered alike for equal values in any process."""
    for value in values:
        if (kind := type(value)) in _LEAVES:
            continue
        if (names := field_names(kind)) is not None:
            for name in names:
                owners.setdefault(name, []).append(value)
            if extra := getattr(value, "__pydantic_extra__", None):
                _owners([extra], owners)
        elif isinstance(value, (list, tuple, deque)):
            _owners(value, owners)
        elif isinstance(value, Mapping):
            _owners((value[key] for key in sorted(value, key=repr)), owners)
        elif isinstance(value, (set, frozenset)):
            _owners(sorted(value, key=repr), owners)
        elif isinstance(value, SECRETS):
            _owners([value.get_secret_value()], owners)
    return owners
