"""Users' keys as row keys, in the same order and with the same prefixes, at most two UTF-16 units a character.

A character that storage mishandles becomes its lower neighbour and then a mark, which sorts after anything
else that could follow that neighbour: "a/b" becomes "a." and a full-width slash and "b".
"""

import re
import zlib

from drumbeat.errors import InvalidArgument, brief

LONGEST_KEY = 200
# Azure serves about 2,000 rows a second from one partition, and a listing asks every partition.
PARTITIONS = tuple(f"part{number}" for number in range(8))

# Marks are from here up, and begin no character's encoding.
FIRST_MARK = "\ue000"

_EMPTY = " !"
_FULL_WIDTH = 0xFEE0
_PICTURES = 0x2400
_ESCAPED = re.compile(r"[\x00-\x20#%/?\\\x7f-\x9f\ud7ff-\uffff]|(?<='),")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def check(key: object, what: str = "A key") -> None:
    if not isinstance(key, str):
        raise InvalidArgument(f"{what} must be text, not {brief(key)}. Pass a str.")
    if len(key) > LONGEST_KEY:
        raise InvalidArgument(
            f"{what} has {len(key):,} characters ({key[:40]!r}...), and the limit is {LONGEST_KEY}. Shorten or hash it."
        )
    if _SURROGATE.search(key):
        raise InvalidArgument(f"{what}, {key!a}, holds a lone surrogate, which is not Unicode text. Remove it.")


def partition(key: str) -> str:
    return PARTITIONS[zlib.crc32(key.encode()) % len(PARTITIONS)]


def row_key(key: str) -> str:
    return _ESCAPED.sub(_escape, key) or _EMPTY


def row_range(prefix: str) -> tuple[str, str]:
    start = _ESCAPED.sub(_escape, prefix)
    return start, start + FIRST_MARK


def _escape(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code <= 0x20:  # Nothing allowed lies below these, so the space makes room for them.
        return " " + chr(_PICTURES + code)
    if code < 0x7F:
        return chr(code - 1) + chr(_FULL_WIDTH + code)
    if code < 0xA0:
        return "~" + chr(ord(FIRST_MARK) + code)
    # Moving these frees the marks, and puts them before emoji, as Python does.
    return "\ud7ff" + chr(0x4E00 + code - 0xD7FF)
