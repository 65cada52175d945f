"""One value to JSON and back."""

from contextlib import suppress
from functools import cached_property
from math import isfinite
from types import NoneType
from typing import TYPE_CHECKING, Any

import msgspec

from drumbeat.codec.annotations import is_familiar, is_never_data
from drumbeat.codec.limits import MAX_VALUE_BYTES, TOO_LARGE, check_bounds
from drumbeat.codec.plain import ANY, SCALARS, fits, shape_of
from drumbeat.codec.wording import MASK, Refusal, type_name
from drumbeat.errors import ConfigurationError, InvalidArgument, brief, shorten

if TYPE_CHECKING:
    from drumbeat.codec.typed import Typed

_write = msgspec.json.Encoder().encode
_USE_DATA = "Use JSON's types, a dataclass or a pydantic model, or pass an id and load the object from it."


class ValueCodec:
    """`what` opens every error message, as in "Argument 'order_id' of job 'send_receipt'"."""

    def __init__(self, annotation: Any, what: str) -> None:
        self.annotation = NoneType if annotation is None else annotation
        self._what = what
        self._shape = shape_of(self.annotation)
        self.scalars = frozenset(self._shape or ()).intersection(SCALARS)
        self._read = msgspec.json.Decoder(self.annotation).decode if self._shape else None
        if is_never_data(annotation):
            raise ConfigurationError(f"{what} is a {type_name(annotation)}, which is not data. {_USE_DATA}")
        if not is_familiar(self.annotation):
            with suppress(_Undefined):
                self.prepare()

    def prepare(self) -> None:
        """Raise `ConfigurationError` now if no value could ever pass."""
        if not self._shape:
            _ = self._typed

    @property
    def is_plain(self) -> bool:
        """Whether its annotation asks for no more than JSON has."""
        return bool(self._shape)

    @property
    def secret(self) -> bool:
        """Whether any part of a value may be a secret."""
        return not self._shape and self._typed.secret

    @property
    def holds_models(self) -> bool:
        return not self._shape and self._typed.holds_models

    @property
    def has_spellings(self) -> bool:
        """Whether equal values may be stored differently, other than in the order of a dict."""
        return not self._shape and self._typed.has_spellings

    def canonical(self, encoded: bytes) -> bytes:
        """One spelling for all equal values. What no longer fits the annotation stays as it is."""
        if self.has_spellings:
            with suppress(InvalidArgument, Refusal):
                return self._typed.canonical(self.decode(encoded))
        return encoded

    def encode(self, value: Any) -> bytes:
        kind = type(value)
        try:
            if kind in self.scalars and (kind is not float or isfinite(value)):
                if kind is str and len(value) > MAX_VALUE_BYTES:
                    raise Refusal(TOO_LARGE)
            elif not (self._shape and fits(self._shape, value)):
                check_bounds(value)
                return self._typed.encode(value)
            try:
                encoded = _write(value)
            except UnicodeEncodeError:
                raise Refusal("holds a lone surrogate, which is not Unicode text. Use bytes.") from None
            except ValueError:
                raise Refusal("holds an int of over 4,300 digits. Use bytes or text.") from None
            if len(encoded) > MAX_VALUE_BYTES:
                raise Refusal(TOO_LARGE)
        except Refusal as refusal:
            raise self._refused(value, refusal) from None
        return encoded

    def decode(self, encoded: bytes | msgspec.Raw) -> Any:
        if self._read:
            try:
                return self._read(encoded)
            except (ValueError, RecursionError):
                pass  # NaN, or an error that pydantic words better.
        try:
            return self._typed.decode(bytes(encoded), "Use an annotation that fits what was stored.")
        except Refusal as refusal:
            raise InvalidArgument(f"{self._what}, as stored, {refusal}") from None

    def display(self, encoded: bytes | msgspec.Raw) -> Any:
        """The value as JSON-able data with its secrets masked, even if it no longer fits the annotation."""
        if not self.secret:
            return msgspec.json.decode(encoded)
        from drumbeat.codec.typed import masked

        try:
            return masked(self.decode(encoded))
        except InvalidArgument:
            return MASK

    def parse(self, text: str) -> Any:
        """A value from what a person typed: text stays as it is, and containers and models are JSON."""
        if self._shape is ANY:
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(text)
        if str in self.scalars:
            return text
        try:
            return self._typed.parse(text)
        except Refusal as refusal:
            raise self._refused(text, refusal) from None

    def _refused(self, value: Any, refusal: Refusal) -> InvalidArgument:
        return InvalidArgument(f"{self._what}: {MASK if self.secret else brief(value)} {refusal}")

    @cached_property
    def _typed(self) -> "Typed":
        from pydantic import PydanticUserError

        from drumbeat.codec.typed import Typed

        start = f"{self._what} is a {type_name(self.annotation)}"
        try:
            return Typed(self.annotation)
        except NameError as error:
            raise _Undefined(f"{start}, in which {error.name!r} is not defined. Import it.") from None
        except PydanticUserError as error:
            cause = shorten(error.message.splitlines()[0].partition(". Set ")[0], 200).rstrip(".")
            raise ConfigurationError(f"{start}, which cannot be stored ({cause}). {_USE_DATA}") from None


class _Undefined(ConfigurationError):
    """The annotation uses a name that may yet be defined."""
