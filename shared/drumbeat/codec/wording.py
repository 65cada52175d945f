"""How values and types appear in a message."""

import re
import reprlib
from typing import Any

MASK = "**********"


class Refusal(Exception):
    """Why a value cannot be stored or read, and the fix. `ValueCodec` adds whose value it is."""


def shorten(text: str, length: int) -> str:
    printable = text[:length].encode(errors="backslashreplace").decode()
    return printable + "..." if len(text) > length else printable


class _Glimpse(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return super().repr_int(x, level) if x.bit_length() < 2000 else "<a huge int>"

    def repr_bytes(self, x: bytes, level: int) -> str:
        return repr(x[:80])

    def repr_instance(self, x: Any, level: int) -> str:
        # An application's own repr may be slow, or hold a password.
        if type(x).__module__ in ("builtins", "datetime", "decimal", "uuid"):
            return shorten(repr(x), 80)
        return f"<{type(x).__name__}>"


_glimpse = _Glimpse()
_glimpse.maxlevel = 3
_glimpse.maxstring = 60


def glimpse(value: object) -> str:
    return shorten(_glimpse.repr(value), 100)


def type_name(annotation: Any) -> str:
    if isinstance(annotation, type):
        return "None" if annotation is type(None) else annotation.__name__
    return shorten(re.sub(r"(?:[A-Za-z_]\w*\.|<locals>\.)+", "", str(annotation)), 120)
