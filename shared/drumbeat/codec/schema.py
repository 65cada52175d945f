"""Pydantic's schema for an annotation, changed so that its JSON loses nothing.

As it stands it masks secrets, drops excluded fields, writes NaN as null, needs bytes to be UTF-8
and lists a set in an order that varies by process. No setting reaches into nested models.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import PydanticSerializationUnexpectedValue, SchemaSerializer, SchemaValidator
from pydantic_core import core_schema as core

from drumbeat.codec.sameness import SECRETS

_CONFIG: core.CoreConfig = {
    "ser_json_bytes": "base64",
    "val_json_bytes": "base64",
    "ser_json_inf_nan": "strings",
}
_NOT_SCHEMAS = frozenset({"default", "metadata", "config", "expected", "members", "custom_error_context"})
_UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


class LosslessSchema:
    def __init__(self, schema: core.CoreSchema) -> None:
        self.kinds: set[str] = set()
        self.secret = False
        self.preprocesses = False
        changed = self._copy(schema)
        # A model's prebuilt validator and serializer would ignore the changes.
        self.validator = SchemaValidator(changed, _CONFIG, _use_prebuilt=False)
        self.serializer = SchemaSerializer(changed, _CONFIG, _use_prebuilt=False)

    def _copy(self, part: Any) -> Any:
        if type(part) in (list, tuple):
            return type(part)(map(self._copy, part))
        if not isinstance(part, dict):
            return part
        if not isinstance(part.get("type"), str):
            return {name: self._copy(inner) for name, inner in part.items()}
        node = {key: inner if key in _NOT_SCHEMAS else self._copy(inner) for key, inner in part.items()}
        self.kinds.add(node["type"])
        self._reveal(node)
        return self._change(node)

    def _reveal(self, node: dict[str, Any]) -> None:
        node.pop("serialization_exclude_if", None)
        if node.pop("serialization_exclude", False) or _is_secret_code(node.get("function")):
            self.secret = True
        if isinstance(node.get("cls"), type) and issubclass(node["cls"], SECRETS):
            self.secret = True
        if _is_secret_code(node.get("serialization", {}).get("function")):
            node["serialization"] = core.plain_serializer_function_ser_schema(_secret_value)

    def _change(self, node: dict[str, Any]) -> Any:
        match node["type"]:
            case "model" | "dataclass" | "typed-dict":
                node["config"] = {**node.get("config", {}), **_CONFIG}
                self.preprocesses |= node.get("custom_init", False)
            case "function-before" | "function-wrap" | "chain":
                self.preprocesses = True
            case "set" | "frozenset":
                node.setdefault("serialization", core.wrap_serializer_function_ser_schema(_in_order))
            case "generator":
                return core.list_schema(node.get("items_schema"), ref=node.get("ref"))
            case "datetime":
                write = node.pop("serialization", core.wrap_serializer_function_ser_schema(_write_moment))
                ref = node.pop("ref", None)
                return core.no_info_before_validator_function(_read_moment, node, ref=ref, serialization=write)
        return node


class CanonicalSchema(LosslessSchema):
    """Writes equal values alike, where they have several spellings: an instant in UTC, a decimal with no spare zero."""

    KINDS = frozenset({"datetime", "decimal"})

    def _change(self, node: dict[str, Any]) -> Any:
        if node["type"] in self.KINDS:
            node["serialization"] = core.wrap_serializer_function_ser_schema(_write_canonical)
        return super()._change(node)


def _write_canonical(value: Any, write: Callable[[Any], Any]) -> Any:
    if isinstance(value, Decimal) and value.is_finite():
        value = value.normalize(_UNROUNDED) if value else Decimal(0)
    elif isinstance(value, datetime) and value.utcoffset() is not None:
        with suppress(OverflowError):
            value = value.astimezone(UTC)
    return _write_moment(value, write)


def _is_secret_code(function: Any) -> bool:
    return getattr(function, "__module__", "") == "pydantic.types" and "secret" in repr(function).lower()


def _secret_value(secret: Any) -> Any:
    if not isinstance(secret, SECRETS):
        raise PydanticSerializationUnexpectedValue("Expected a secret")
    return secret.get_secret_value()


def _in_order(members: Any, write: Callable[[Any], Any]) -> Any:
    written = write(members)
    return sorted(written, key=repr) if isinstance(members, (set, frozenset)) else written


def _write_moment(moment: Any, write: Callable[[Any], Any]) -> Any:
    if not isinstance(moment, datetime):
        return write(moment)
    # In an hour that the clocks repeat or skip, Python finds a time equal only to one in its own zone.
    if isinstance(moment.tzinfo, ZoneInfo):
        other = moment.replace(fold=1 - moment.fold)
        if other.utcoffset() != moment.utcoffset():
            return f"{moment.isoformat()}[{moment.tzinfo.key}]"
    return moment.isoformat()


def _read_moment(stored: Any) -> Any:
    if not isinstance(stored, str) or stored[10:11] != "T":
        return stored
    text, _, zone = stored.removesuffix("]").partition("[")
    moment = datetime.fromisoformat(text)
    if not zone:
        return moment
    first = moment.replace(tzinfo=ZoneInfo(zone))
    return first if first.utcoffset() == moment.utcoffset() else first.replace(fold=1)
