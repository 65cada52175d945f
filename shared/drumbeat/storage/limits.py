"""The service's limits. Both adapters check them, since Azurite lets through some of what Azure rejects."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from uuid import UUID

from drumbeat.storage.ports import (
    MAX_BINARY,
    MAX_ENTITY,
    MAX_MESSAGE,
    MAX_PAGE,
    MAX_TRANSACTION,
    MAX_WRITES,
    WRITTEN,
    Condition,
    Fields,
    Rejected,
    Value,
    Write,
)

MAX_KEY = 512
MAX_COLUMNS = 252
MAX_COMPARISONS = 15
MAX_RECEIVE = 32
MAX_DELAY = 7 * 24 * 3600
INT32 = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)

_TABLE_NAME = re.compile(r"(?!tables$)[a-z][a-z0-9]{2,62}", re.IGNORECASE | re.ASCII)
_QUEUE_NAME = re.compile(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*")
_COLUMN_NAME = re.compile(r"(?!(PartitionKey|RowKey|Timestamp)$)[^\W\d]\w{0,254}")
# Inside a transaction, Azurite takes a quote and a comma for the end of the key, and writes another row.
_NOT_IN_KEYS = re.compile(r"[/\\#?\x00-\x1f\x7f-\x9f\ud800-\udfff]|',")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EARLIEST = datetime(1601, 1, 1, tzinfo=UTC)
_ROW_OVERHEAD = 38  # With the Timestamp column.
_WRITE_ENVELOPE = 700  # The request line and headers of one part of a transaction.


def check_table_name(name: str) -> None:
    if not _TABLE_NAME.fullmatch(name):
        raise Rejected(f"{name!r} cannot name a table: use a letter, then 2 to 62 letters or digits.")


def check_queue_name(name: str) -> None:
    if not _QUEUE_NAME.fullmatch(name):
        raise Rejected(f"{name!r} cannot name a queue: use 3 to 63 of a-z, 0-9 and single inner dashes.")


def check_key(key: str) -> None:
    if _utf16_size(key) > 2 * MAX_KEY:
        raise Rejected(f"A key is longer than {MAX_KEY} characters.")
    if found := _NOT_IN_KEYS.search(key):
        raise Rejected(f"A key cannot contain {found.group()!r}.")


def check_row(partition: str, key: str, fields: Fields) -> int:
    """Returns the row's size as Azure counts it."""
    check_key(key)
    if len(fields) > MAX_COLUMNS:
        raise Rejected(f"A row has {len(fields)} columns, and the limit is {MAX_COLUMNS}.")
    size = _ROW_OVERHEAD + _utf16_size(partition + key)
    for name, value in fields.items():
        size += _column_size(name) + _value_size(name, value)
    if size > MAX_ENTITY:
        raise Rejected(f"A row takes {size} bytes, and the limit is {MAX_ENTITY}.")
    return size


def check_writes(partition: str, writes: Sequence[Write]) -> int:
    """Returns their size as Azure counts it."""
    check_key(partition)
    stored = sum(check_row(partition, write.key, write.fields) for write in writes)
    if len(writes) < 2:
        return stored
    if len(writes) > MAX_WRITES:
        raise Rejected(f"A transaction has {len(writes)} writes, and the limit is {MAX_WRITES}.")
    if len({write.key for write in writes}) < len(writes):
        raise Rejected("A transaction names the same row twice.")
    # Nothing grows eightfold on the wire, so most transactions need no measuring.
    if stored > MAX_TRANSACTION // 8:
        sent = sum(sent_size(partition, write) for write in writes)
        if sent > MAX_TRANSACTION:
            raise Rejected(f"A transaction takes {sent} bytes as sent, and the limit is {MAX_TRANSACTION}.")
    return stored


def sent_size(partition: str, write: Write) -> int:
    """What a write adds to a transaction's body, erring on the high side."""
    size = _WRITE_ENVELOPE + 6 * len((partition + write.key).encode())
    for name, value in write.fields.items():
        size += 2 * len(name) + 40  # Each column goes with a second one that names its type.
        if isinstance(value, bytes):
            size += (len(value) + 2) // 3 * 4
        else:
            size += len(json.dumps(value)) if isinstance(value, str) else 40
    return size


def check_query(limit: int, where: Sequence[Condition]) -> None:
    _check_range("A page's size", limit, 1, MAX_PAGE)
    _check_range("The number of comparisons in a filter", len(where) + 3, 0, MAX_COMPARISONS)
    for column, _, _ in where:
        if column != WRITTEN:
            _column_size(column)


def check_message(text: str, delay: int) -> None:
    if found := _NOT_IN_XML.search(text):
        raise Rejected(f"A message cannot contain {found.group()!r}.")
    _check_range("A message's size in bytes", len(text.encode()), 0, MAX_MESSAGE)
    check_delay(delay)


def check_delay(seconds: int, least: int = 0) -> None:
    _check_range("The seconds for which a message is hidden", seconds, least, MAX_DELAY)


def check_message_count(count: int) -> None:
    _check_range("The number of messages asked for", count, 1, MAX_RECEIVE)


def _check_range(what: str, number: int, least: int, most: int) -> None:
    if not isinstance(number, int) or not least <= number <= most:
        raise Rejected(f"{what} must be a whole number from {least} to {most}, not {number!r}.")


def _utf16_size(text: str) -> int:
    return 2 * len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass"))


@lru_cache(maxsize=1024)
def _column_size(name: str) -> int:
    if not _COLUMN_NAME.fullmatch(name):
        raise Rejected(f"{name!r} cannot name a column.")
    return 8 + _utf16_size(name)


def _value_size(name: str, value: Value) -> int:
    if isinstance(value, str | bytes):
        size = _utf16_size(value) if isinstance(value, str) else len(value)
        if size > MAX_BINARY:
            raise Rejected(f"Column {name} takes {size} bytes, and the limit is {MAX_BINARY}.")
        return 4 + size
    if isinstance(value, bool):
        return 1
    if isinstance(value, int):
        if not INT64.start <= value < INT64.stop:
            raise Rejected(f"Column {name} holds a number wider than 64 bits.")
        return 4 if INT32.start <= value < INT32.stop else 8
    if isinstance(value, float):
        return 8
    if isinstance(value, datetime):
        if value.utcoffset() is None or value < _EARLIEST:
            raise Rejected(f"Column {name} needs a time with a zone, in the year 1601 or later.")
        return 8
    if isinstance(value, UUID):
        return 16
    raise Rejected(f"Column {name} holds a {type(value).__name__}, which a table cannot store.")
