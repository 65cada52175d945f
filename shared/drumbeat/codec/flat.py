"""A call of plain arguments, written or read whole. It declines anything doubtful, and never gives an error."""

from collections.abc import Callable, Mapping, Set
from functools import lru_cache
from math import isfinite
from typing import Any

import msgspec
from msgspec.structs import asdict

from drumbeat.codec.limits import MAX_VALUE_BYTES
from drumbeat.codec.value import ValueCodec

_Checks = list[tuple[str, Callable[[Any], bool]]]
_CHECKS: dict[type, Callable[[Any], bool]] = {float: isfinite, str: lambda text: len(text) <= MAX_VALUE_BYTES}
_write = msgspec.json.Encoder().encode


class FlatCalls:
    def __init__(self, codecs: Mapping[str, ValueCodec], required: Set[str]) -> None:
        """`codecs` are those of the parameters that can be passed by name, in their order."""
        self._codecs = {name: codec for name, codec in codecs.items() if codec.is_plain}
        self._required = required
        self._has_optional = not required >= self._codecs.keys()
        self._to_check = lru_cache(maxsize=256)(self._checks_for)
        fields = [
            (name, codec.annotation, msgspec.NODEFAULT if name in required else msgspec.UNSET)
            for name, codec in self._codecs.items()
        ]
        arguments = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True, gc=False)
        self._read = msgspec.json.Decoder(arguments).decode if required <= self._codecs.keys() else None

    def encode(self, given: Mapping[str, Any]) -> bytes | None:
        if (to_check := self._to_check((*given, *map(type, given.values())))) is None:
            return None
        for name, passes in to_check:
            if not passes(given[name]):
                return None
        try:
            encoded = _write(given)
        except (TypeError, ValueError):
            return None
        return encoded if len(encoded) <= MAX_VALUE_BYTES else None

    def decode(self, encoded: bytes) -> dict[str, Any] | None:
        if self._read is None:
            return None
        try:
            values = asdict(self._read(encoded))
        except (ValueError, RecursionError):
            return None
        return {name: v for name, v in values.items() if v is not msgspec.UNSET} if self._has_optional else values

    def _checks_for(self, shape: tuple[Any, ...]) -> _Checks | None:
        """`shape` is a call's names, then its values' types. None unless they are its parameters' own, in order."""
        kinds = dict(zip(shape, shape[len(shape) // 2 :], strict=False))
        if list(kinds) != [name for name in self._codecs if name in kinds] or not self._required <= kinds.keys():
            return None
        if not all(kind in self._codecs[name].scalars for name, kind in kinds.items()):
            return None
        return [(name, _CHECKS[kind]) for name, kind in kinds.items() if kind in _CHECKS]
