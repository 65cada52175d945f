"""Records as binary columns: MessagePack, compressed when large, over as many columns as it takes."""

import zlib
from functools import cache
from typing import Any, TypeVar

import msgspec

from drumbeat.storage.ports import MAX_BINARY, Fields, Value

T = TypeVar("T")

_COMPRESSED = 0x80
_COMPRESS_FROM = 1024
_LARGEST = 8 * 1024 * 1024

encode = msgspec.msgpack.Encoder().encode


class Unreadable(Exception):
    """A row or a message is not one that Drumbeat wrote."""


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)


def decode(data: object, kind: type[T]) -> T:
    try:
        record: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    except (ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
        raise Unreadable(str(error)) from error
    return record


def spread(column: str, data: bytes) -> dict[str, Value]:
    """The first byte holds the number of columns, so a merge may leave older ones behind."""
    flag = 0
    if len(data) >= _COMPRESS_FROM and len(smaller := zlib.compress(data, 1)) < len(data):
        data, flag = smaller, _COMPRESSED
    count = len(data) // MAX_BINARY + 1
    data = bytes([count | flag]) + data
    return {f"{column}{n or ''}": data[n * MAX_BINARY : (n + 1) * MAX_BINARY] for n in range(count)}


def gather(column: str, fields: Fields) -> bytes:
    row: Any = fields
    try:
        header = row[column][0]
        data = b"".join([row[f"{column}{n or ''}"] for n in range(header & ~_COMPRESSED)])[1:]
        return zlib.decompressobj().decompress(data, _LARGEST) if header & _COMPRESSED else data
    except (LookupError, TypeError, zlib.error) as error:
        raise Unreadable(f"column {column}: {error!r}") from error
