"""A model's fields as typed columns, and back. This runs users' validators, so never on the engine loop."""

import base64
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple, TypeVar, cast
from uuid import UUID

import msgspec

from drumbeat.codec import ValueCodec
from drumbeat.codec.limits import field_names
from drumbeat.engine import packing
from drumbeat.errors import ConfigurationError, InvalidArgument, brief
from drumbeat.storage.limits import INT64
from drumbeat.storage.ports import MAX_BINARY, Fields, Value

T = TypeVar("T")

OWN = "drumbeat_"
KEY = OWN + "key"
FORCED_AT = OWN + "forced_at"
FORCED_BY = OWN + "forced_by"
CREATED_BY = OWN + "created_by"
_JSON = OWN + "json"  # Names the fields whose column is JSON text. One that has no column is null.
_EXACT = OWN + "exact"  # The JSON of the fields that no column holds exactly.

MOST_FIELDS = 240
_LONGEST_NAME = 100
_SYSTEM = ("PartitionKey", "RowKey", "Timestamp")
_EARLIEST = datetime(1601, 1, 2, tzinfo=UTC)
_LATEST = datetime(9999, 12, 30, tzinfo=UTC)

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_read = msgspec.json.Decoder().decode
_write = msgspec.json.Encoder().encode


class Cell(NamedTuple):
    column: Value | None
    is_json: bool = False
    exact: bytes | None = None

    def json(self) -> bytes:
        if self.exact is not None:
            return self.exact
        return str(self.column).encode() if self.is_json and self.column is not None else _json_of(self.column)


Cells = Mapping[str, Cell]


class Layout(Generic[T]):
    def __init__(self, table: str, model: type[T]) -> None:
        names = field_names(cast(type, model)) if isinstance(model, type) else None
        if names is None or getattr(model, "__pydantic_root_model__", False):
            raise ConfigurationError(
                f"Result table {table!r} cannot hold {brief(model)}. Pass a pydantic model or a dataclass, with fields."
            )
        if len(names) > MOST_FIELDS:
            raise ConfigurationError(
                f"{model.__name__} has {len(names)} fields, and a result table holds {MOST_FIELDS}. Nest some of them."
            )
        for name in names:
            if not _can_be_column(name):
                raise ConfigurationError(
                    f"The field {name!r} of {model.__name__} cannot name a column. Rename it: "
                    f"{', '.join(_SYSTEM)} and {OWN}... are taken, and the limit is {_LONGEST_NAME} characters."
                )
        self._what = f"A value of result table {table!r}"
        self._model = model
        self._names = frozenset(names)
        self._takes_extras = getattr(model, "model_config", {}).get("extra") == "allow"
        self.codec = ValueCodec(model, self._what)

    def cells(self, value: T) -> dict[str, Cell]:
        if not isinstance(value, self._model):
            raise InvalidArgument(
                f"{self._what} must be a {self._model.__name__}, not {type(value).__name__}. "
                "Pass one, or return one from update's function."
            )
        try:
            parts = _split(self.codec.encode(value))
        except msgspec.ValidationError:
            raise InvalidArgument(f"{self._what} is not written as an object. Drop its model_serializer.") from None
        room = MOST_FIELDS - len(self._names)
        cells = {}
        for name, part in parts.items():
            if name in self._names or (_can_be_column(name) and (room := room - 1) >= 0):
                cells[name] = _cell(bytes(part), getattr(value, name, None))
            else:
                cells[name] = Cell(None, exact=bytes(part))
        return cells

    def value(self, cells: Cells) -> T:
        known = {name: msgspec.Raw(cell.json()) for name, cell in cells.items() if self._knows(name)}
        value: T = self.codec.decode(_write(known))
        return value

    def changed(self, old: Cells, value: T) -> dict[str, Cell]:
        """The cells of `value`, with whatever another version of the model stored and this one cannot see."""
        new = self.cells(value)
        nested = [name for name in new if name in old and old[name].json().startswith(b"{")]
        seen = self.cells(self.value(old)) if nested else {}
        for name in nested:
            if name in seen and seen[name] != old[name]:
                now = _read(new[name].json())
                if _restore(_read(old[name].json()), _read(seen[name].json()), now):
                    new[name] = _cell(_write(now), None)
        return {name: cell for name, cell in old.items() if not self._knows(name)} | new

    def _knows(self, name: str) -> bool:
        return self._takes_extras or name in self._names


def to_fields(key: str, cells: Cells) -> dict[str, Value]:
    fields: dict[str, Value] = {name: cell.column for name, cell in cells.items() if cell.column is not None}
    fields[KEY] = key
    if as_json := [name for name, cell in cells.items() if cell.is_json]:
        fields[_JSON] = ",".join(as_json)
    if exact := {name: cell.exact for name, cell in cells.items() if cell.exact is not None}:
        fields |= packing.spread(_EXACT, packing.encode(exact))
    return fields


def to_cells(fields: Fields) -> dict[str, Cell]:
    cells = {name: Cell(column) for name, column in fields.items() if not name.startswith(OWN)}
    if _JSON in fields:
        cells |= {name: Cell(fields.get(name), is_json=True) for name in str(fields[_JSON]).split(",")}
    if _EXACT in fields:
        exact = packing.decode(packing.gather(_EXACT, fields), dict[str, bytes])
        cells |= {name: Cell(cells.get(name, Cell(None)).column, exact=json) for name, json in exact.items()}
    return cells


def forcing(fields: Fields) -> dict[str, Value]:
    """The record of the last forced write, which later writes carry on."""
    return {name: fields[name] for name in (FORCED_AT, FORCED_BY) if name in fields}


def _can_be_column(name: str) -> bool:
    plain = name.isidentifier() and name.replace("_", "a").isalnum() and len(name) <= _LONGEST_NAME
    return plain and name not in _SYSTEM and not name.startswith(OWN)


def _cell(json: bytes, attribute: object) -> Cell:
    plain = _read(json) if json[0] not in b"[{" else ()
    if plain is None:
        return Cell(None, is_json=True)
    if isinstance(plain, float):
        return Cell(plain, exact=json if json == b"-0.0" else None)  # Storage drops the sign.
    if isinstance(plain, int) and plain in INT64:
        return Cell(plain)
    if isinstance(plain, str) and (typed := _typed(attribute)) is not None:
        return Cell(typed, exact=None if _json_of(typed) == json else json)
    text = plain if isinstance(plain, str) else json.decode()
    if len(text) > MAX_BINARY // 4 and len(text.encode("utf-16-le")) > MAX_BINARY:
        return Cell(None, exact=json)
    return Cell(text, is_json=text is not plain)


def _typed(attribute: object) -> Value | None:
    """The column for a value that JSON writes as text, where storage has a type for it."""
    if isinstance(attribute, datetime):
        fits = attribute.utcoffset() is not None and _EARLIEST < attribute < _LATEST
        return attribute.astimezone(UTC) if fits else None
    if isinstance(attribute, bytes):
        return attribute if 0 < len(attribute) <= MAX_BINARY else None
    return attribute if isinstance(attribute, UUID | float) else None


def _json_of(column: Value | None) -> bytes:
    if isinstance(column, datetime):
        return _write(column.astimezone(UTC).isoformat())
    if isinstance(column, bytes):
        return _write(base64.urlsafe_b64encode(column).decode())
    if isinstance(column, float) and not math.isfinite(column):
        return b'"NaN"' if math.isnan(column) else b'"Infinity"' if column > 0 else b'"-Infinity"'
    return _write(column)


def _restore(stored: Any, seen: Any, new: Any) -> bool:
    """Put into `new` the members of `stored` that were lost on the way to `seen`. True if there were any."""
    if not (isinstance(stored, dict) and isinstance(seen, dict) and isinstance(new, dict)):
        return False
    lost = {name: member for name, member in stored.items() if name not in seen and name not in new}
    deeper = [_restore(stored[name], seen[name], new.get(name)) for name in stored if name in seen]
    new.update(lost)
    return bool(lost) or any(deeper)
