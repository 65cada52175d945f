"""Any annotation that pydantic knows. Imported only once a value needs more than plain JSON."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from drumbeat.codec.limits import MAX_VALUE_BYTES, TOO_LARGE, field_names
from drumbeat.codec.sameness import SECRETS, Difference, difference
from drumbeat.codec.schema import CanonicalSchema, LosslessSchema
from drumbeat.codec.wording import MASK, Refusal, type_name
from drumbeat.errors import brief, shorten


class Typed:
    def __init__(self, annotation: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self._adapter.rebuild()
        self._schema = LosslessSchema(self._adapter.core_schema)
        self._name = type_name(annotation)
        fields = field_names(annotation) if isinstance(annotation, type) else None
        self._fields = (*(fields or ()), *getattr(annotation, "__private_attributes__", ()))
        self.secret = self._schema.secret
        self.holds_models = "model" in self._schema.kinds
        self.has_spellings = not CanonicalSchema.KINDS.isdisjoint(self._schema.kinds)
        self._fix = f"Give a value of type {self._name}, or change the annotation."
        if annotation is Any:
            self._fix = "Annotate its type: without one, only plain JSON values pass."

    def encode(self, value: Any) -> bytes:
        encoded = self._write(self._schema, value)
        if len(encoded) > MAX_VALUE_BYTES:
            raise Refusal(TOO_LARGE)
        received = self.decode(encoded, self._fix)
        if found := difference(value, received):
            raise Refusal(self._explain(found))
        return encoded

    def decode(self, encoded: bytes, fix: str) -> Any:
        read = self._schema.validator.validate_json
        try:
            # Strict mode refuses the JSON forms of dates and the like once a validator has handled them.
            try:
                return read(encoded, strict=not self._schema.preprocesses, by_alias=False, by_name=True)
            except ValidationError:
                if b'"NaN"' not in encoded and b'Infinity"' not in encoded:
                    raise
                return read(encoded, strict=False, by_alias=False, by_name=True)
        except Exception as error:  # An application's validator may raise anything.
            raise Refusal(f"does not fit {self._name} ({self._cause(error)}). {fix}") from None

    def parse(self, text: str) -> Any:
        try:
            try:
                return self._adapter.validate_python(text, strict=False, by_name=True)
            except ValidationError as as_text:
                with suppress(ValidationError):
                    return self._adapter.validate_json(text or "null", strict=False, by_name=True)
                if not text.lstrip().startswith(("[", "{")):
                    raise as_text
            return self._adapter.validate_json(text, strict=False, by_name=True)
        except Exception as error:
            raise Refusal(
                f"does not fit {self._name} ({self._cause(error)}). "
                "Write a single value as it is, and a list, a dict or a model as JSON."
            ) from None

    def canonical(self, value: Any) -> bytes:
        return self._write(self._canonical, value)

    @cached_property
    def _canonical(self) -> CanonicalSchema:
        return CanonicalSchema(self._adapter.core_schema)

    def _write(self, schema: LosslessSchema, value: Any) -> bytes:
        try:
            return schema.serializer.to_json(value, by_alias=False, round_trip=True, warnings=False)
        except PydanticSerializationError as error:
            if "surrogates" in str(error):
                raise Refusal("holds a lone surrogate, which is not Unicode text. Use bytes.") from None
            raise Refusal(f"cannot be written as JSON ({self._cause(error)}). {self._fix}") from None

    def _cause(self, error: Exception) -> str:
        if not isinstance(error, ValidationError):
            return type(error).__name__ if self.secret else shorten(str(error), 200)
        first = error.errors(include_url=False, include_input=False)[0]
        # A validator's own message may quote the value.
        cause = first["type"].replace("_", " ") if self.secret else shorten(first["msg"], 200)
        return self._place(first["loc"]) + cause

    def _explain(self, found: Difference) -> str:
        sent, received = type_name(type(found.sent)), type_name(type(found.received))
        if sent != received:
            change, fix = f"{sent} would become {received}", self._fix
        else:
            change = "it would change"
            if not self.secret:
                change = f"{brief(found.sent)} would become {brief(found.received)}"
            fix = "Keep all state in public fields, with validators that leave a valid value as it is."
        return f"would not come back the same: {self._place(found.path)}{change}. {fix}"

    def _place(self, path: tuple[Any, ...]) -> str:
        if self.secret:  # A dict's key may be part of the secret.
            path = tuple(step for step in path[:1] if step in self._fields)
        place = ".".join(step if isinstance(step, str) else brief(step) for step in path)
        return f"at {shorten(place, 100)}, " if path else ""


def masked(value: Any) -> Any:
    """JSON-able, with secrets and excluded fields masked whatever a model's own serializers would show."""
    if isinstance(value, SECRETS):
        return MASK
    if (names := field_names(type(value))) is not None:
        declared = getattr(type(value), "__pydantic_fields__", {})
        hidden = {name for name, field in declared.items() if field.exclude}
        shown = {name: MASK if name in hidden else masked(getattr(value, name)) for name in names}
        return shown | masked(value.model_extra or {}) if isinstance(value, BaseModel) else shown
    if isinstance(value, Mapping):
        return {str(masked(key)): masked(inner) for key, inner in value.items()}
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return [masked(inner) for inner in value]
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=lambda _: MASK)
