"""A refresh's result, as its job stores it in the key row.

`invalidate` gives the row a new epoch. A run notes the epoch before its body, and its value counts only
while the row still has that epoch, so nothing rests on clocks.
"""

from typing import Any, NamedTuple

import msgspec

from drumbeat.codec import Signature
from drumbeat.engine import keys
from drumbeat.engine.packing import Unreadable
from drumbeat.storage.ports import Entity

EPOCH = "epoch"


class Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    value: msgspec.Raw
    began: float
    epoch: str


class Computed(NamedTuple):
    value: Any
    began: float
    epoch: str


_read = msgspec.json.Decoder(Stored).decode


class RefreshSignature(Signature):
    """Stores a `Computed`, and shows the rest of Drumbeat only its value."""

    def encode_result(self, value: Computed) -> bytes:
        encoded = msgspec.Raw(super().encode_result(value.value))
        return msgspec.json.encode(Stored(encoded, value.began, value.epoch))

    def decode_result(self, encoded: bytes) -> Any:
        return self.decode_value(_value_in(encoded))

    def display_result(self, encoded: bytes) -> Any:
        return super().display_result(_value_in(encoded))

    def decode_value(self, value: bytes) -> Any:
        return super().decode_result(value)


def _value_in(result: bytes) -> bytes:
    try:
        return bytes(_read(result).value)
    except msgspec.DecodeError:  # From when the function was a plain job.
        return result


def epoch_of(row: Entity | None) -> str:
    return str(row.fields.get(EPOCH, "")) if row else ""


def current(row: Entity | None) -> Stored | None:
    try:
        stored = _read(last.encoded) if (last := keys.last_result(row)) else None
    except (Unreadable, msgspec.DecodeError):
        return None
    return stored if stored and stored.epoch == epoch_of(row) else None
