"""A function's arguments and result to JSON and back."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import msgspec

from drumbeat.codec.annotations import Scope, gathered
from drumbeat.codec.flat import FlatCalls
from drumbeat.codec.limits import MAX_CALL_BYTES, STORE_ELSEWHERE
from drumbeat.codec.value import ValueCodec
from drumbeat.codec.wording import MASK
from drumbeat.errors import ConfigurationError, InvalidArgument, brief

# Lists the arguments that hold secrets, for a reader whose version of the function lacks them.
_SECRETS_KEY = "$secrets"
# By argument, the fields that its pydantic models leave unset.
_UNSET_KEY = "$unset"
_Declared = inspect.Parameter
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_write = msgspec.json.Encoder().encode
_write_sorted = msgspec.json.Encoder(order="sorted").encode


@dataclass(frozen=True)
class Parameter:
    """`default` is None when there is none. `gathers` marks `*args` and `**kwargs`."""

    name: str
    annotation: Any
    required: bool
    default: Any = field(repr=False)
    secret: bool
    gathers: Literal["args", "kwargs"] | None = None


class Signature:
    """Stores a call as a JSON object of the arguments given, by parameter name."""

    def __init__(self, function: Callable[..., Any], name: str, returns: Any = None) -> None:
        """`returns` is the stored result's type, where that is not what the function itself returns."""
        self._job = name
        self.declaration = inspect.signature(function)
        self._scope = Scope(function)
        self._returns = returns
        self._declared = dict(self.declaration.parameters)
        self._positional = self._names(_Declared.POSITIONAL_ONLY, _Declared.POSITIONAL_OR_KEYWORD)
        self._keywords = frozenset(self._names(_Declared.POSITIONAL_OR_KEYWORD, _Declared.KEYWORD_ONLY))
        self._args = next(iter(self._names(_Declared.VAR_POSITIONAL)), None)
        self._kwargs = next(iter(self._names(_Declared.VAR_KEYWORD)), None)
        self._by_position = self._positional if self._args else self._names(_Declared.POSITIONAL_ONLY)
        self._all_keywords = len(self._keywords) == len(self._declared)
        self._defaults = {p.name: p.default for p in self._declared.values() if p.default is not p.empty}
        self._required = frozenset(self._declared.keys() - self._defaults.keys() - {self._args, self._kwargs})
        for parameter in (*self._declared, "return"):
            with suppress(NameError, AttributeError):  # A forward reference waits for the first use.
                self._new_codec(parameter)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(
                name,
                codec.annotation,
                name in self._required,
                self._defaults.get(name),
                codec.secret,
                "args" if name == self._args else "kwargs" if name == self._kwargs else None,
            )
            for name, codec in self._codecs.items()
        )

    def encode(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bytes:
        if not args and self._required <= kwargs.keys() <= self._keywords:
            return self._encode(kwargs)
        given = dict(zip(self._positional, args))  # noqa: B905 (`strict=` doubles the cost)
        given.update(kwargs)
        all_placed = len(given) == len(args) + len(kwargs) and self._keywords.issuperset(kwargs)
        if all_placed and given.keys() >= self._required:
            return self._encode(given)
        try:
            bound = self.declaration.bind(*args, **kwargs)
        except TypeError as error:
            raise self._mismatch(str(error)[:200]) from None
        return self._encode(bound.arguments)

    def encode_named(self, values: Mapping[str, Any]) -> bytes:
        """Like `encode`, from a row or from `parse`: positional-only parameters and `*args` go by name."""
        if encoded := self._flat.encode(values):
            return encoded
        if not self._by_position and not self._args:
            return self.encode((), values)
        given = {name: value for name, value in values.items() if self._is_named(name)}
        extra = {name: value for name, value in values.items() if name not in given}
        if self._args and isinstance(given.get(self._args), list):
            given[self._args] = tuple(given[self._args])
        if self._kwargs and extra:
            given[self._kwargs], extra = extra, {}
        self._check_names(given | extra)
        return self._encode(given)

    def identity(self, encoded: bytes) -> bytes:
        """The same bytes for equal calls: one spelling, every dict sorted, and arguments at their default left out."""
        stored = msgspec.json.decode(encoded)
        stored.pop(_SECRETS_KEY, None)
        stored.pop(_UNSET_KEY, None)
        for name in self._with_spellings:
            if name in stored:
                stored[name] = self._canonical(name, bytes(_split(encoded)[name]))
        for name, default in self._stored_defaults.items():
            if name in stored and _write_sorted(stored[name]) == default:
                del stored[name]
        return _write_sorted(stored)

    def decode(self, encoded: bytes) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values = self._flat.decode(encoded) or self._decode(encoded)
        if self._all_keywords:
            return (), values
        args = [values.pop(name) if name in values else self._defaults[name] for name in self._by_position]
        if self._args:
            args += values.pop(self._args, ())
        if self._kwargs:
            values.update(values.pop(self._kwargs, {}))
        return tuple(args), values

    def arguments(self, encoded: bytes) -> dict[str, Any]:
        """Each argument by parameter name, defaults included."""
        values = self._defaults | self._decode(encoded)
        return {name: values[name] for name in self._declared if name in values}

    def display(self, encoded: bytes) -> dict[str, Any]:
        """The arguments given, JSON-able and with secrets masked, even if `decode` cannot read them."""
        shown = display_unknown(encoded)
        for name, stored in _split(encoded).items():
            if name in self._codecs and self._codecs[name].secret:
                shown[name] = self._codecs[name].display(stored)
        return shown

    def parse(self, texts: Mapping[str, str]) -> dict[str, Any]:
        """Values from typed text. An empty text leaves out an optional parameter, unless it is a `str`."""
        values = {}
        for name, text in texts.items():
            codec = self._codecs[name] if self._is_named(name) else self._extra_codec(name)
            if text or name in self._required or codec.annotation is str:
                values[name] = codec.parse(text)
        return values

    def encode_result(self, value: Any) -> bytes:
        return self._result.encode(value)

    def decode_result(self, encoded: bytes) -> Any:
        return self._result.decode(encoded)

    def display_result(self, encoded: bytes) -> Any:
        return self._result.display(encoded)

    def _encode(self, given: Mapping[str, Any]) -> bytes:
        stored: dict[str, Any] = {}
        for name, codec in self._codecs.items():
            if name in given:
                try:
                    stored[name] = msgspec.Raw(codec.encode(given[name]))
                except InvalidArgument:
                    # A default need not fit its annotation, as in `limit: int = None`.
                    if given[name] is not self._declared[name].default:
                        raise
        if self._secrets and (secrets := [name for name in self._secrets if name in stored]):
            stored[_SECRETS_KEY] = secrets
        if self._with_models and (unset := _unset({name: given[name] for name in self._with_models if name in stored})):
            stored[_UNSET_KEY] = unset
        encoded = _write(stored)
        if len(encoded) > MAX_CALL_BYTES:
            largest = max(stored, key=lambda name: len(stored[name]))
            raise InvalidArgument(
                f"The arguments of job {self._job!r} are {len(encoded):,} bytes of JSON together, over the "
                f"limit of 384 KiB. The largest is {largest!r}. {STORE_ELSEWHERE}"
            )
        return encoded

    def _decode(self, encoded: bytes) -> dict[str, Any]:
        try:
            values: dict[str, Any] = _split(encoded)
        except (ValueError, RecursionError):
            raise InvalidArgument(f"The arguments of job {self._job!r} are not a JSON object.") from None
        codecs, unset = self._codecs, None
        if not self._required <= values.keys() <= codecs.keys():
            values.pop(_SECRETS_KEY, None)
            unset = values.pop(_UNSET_KEY, None)
            self._check_names(values)
        for name, stored in values.items():
            values[name] = codecs[name].decode(stored)
        if unset:
            _restore_unset(values, unset)
        return values

    def _canonical(self, name: str, encoded: bytes) -> Any:
        return msgspec.json.decode(self._codecs[name].canonical(encoded))

    def _check_names(self, values: Mapping[str, Any]) -> None:
        for name in values:
            if name not in self._declared:
                raise self._mismatch(f"it has no parameter {brief(name)}")
        for name in self._declared:
            if name in self._required and name not in values:
                raise self._mismatch(f"missing a required argument: {name!r}")

    def _mismatch(self, cause: str) -> InvalidArgument:
        takes = ", ".join(str(p.replace(annotation=p.empty, default=p.empty)) for p in self._declared.values())
        return InvalidArgument(f"Job {self._job!r}: {cause}. Give the arguments of {self._job}({takes}).")

    def _names(self, *kinds: object) -> tuple[str, ...]:
        return tuple(name for name, parameter in self._declared.items() if parameter.kind in kinds)

    def _is_named(self, name: str) -> bool:
        return name in self._declared and name != self._kwargs

    def _what(self, name: str) -> str:
        return f"The result of job {self._job!r}" if name == "return" else f"Argument {name!r} of job {self._job!r}"

    def _new_codec(self, name: str) -> ValueCodec:
        if name == "return":
            annotation = self._returns or self._scope.resolve(self.declaration.return_annotation)
        else:
            annotation = gathered(self._declared[name], self._scope.resolve(self._declared[name].annotation))
        return ValueCodec(annotation, self._what(name))

    def _ready_codec(self, name: str) -> ValueCodec:
        try:
            codec = self._new_codec(name)
        except (NameError, AttributeError) as error:
            raise ConfigurationError(
                f"{self._what(name)} has an annotation that cannot be read: {error}. "
                "Import the type at the top of the module, outside `if TYPE_CHECKING`."
            ) from None
        codec.prepare()
        return codec

    def _extra_codec(self, name: str) -> ValueCodec:
        if not self._kwargs:
            raise self._mismatch(f"it has no parameter {brief(name)}")
        everything = self._codecs[self._kwargs].annotation
        if keys := getattr(everything, "__annotations__", None):
            return ValueCodec(self._scope.resolve(keys.get(name, Any)), self._what(name))
        return ValueCodec(get_args(everything)[1], self._what(name))

    @cached_property
    def _codecs(self) -> dict[str, ValueCodec]:
        _ = self._result  # A result that cannot be stored is better found before the job has run.
        return {name: self._ready_codec(name) for name in self._declared}

    @cached_property
    def _flat(self) -> FlatCalls:
        return FlatCalls({name: c for name, c in self._codecs.items() if name in self._keywords}, self._required)

    @cached_property
    def _result(self) -> ValueCodec:
        return self._ready_codec("return")

    @cached_property
    def _secrets(self) -> list[str]:
        return [name for name, codec in self._codecs.items() if codec.secret]

    @cached_property
    def _with_models(self) -> list[str]:
        return [name for name, codec in self._codecs.items() if codec.holds_models]

    @cached_property
    def _with_spellings(self) -> list[str]:
        return [name for name, codec in self._codecs.items() if codec.has_spellings]

    @cached_property
    def _stored_defaults(self) -> dict[str, bytes]:
        stored = {self._args: b"[]"} if self._args else {}
        for name, default in self._defaults.items():
            with suppress(InvalidArgument):
                stored[name] = _write_sorted(self._canonical(name, self._codecs[name].encode(default)))
        return stored


def _unset(values: Mapping[str, Any]) -> dict[str, Any]:
    from drumbeat.codec.unset import unset_in

    return {name: found for name, value in values.items() if (found := unset_in([value]))}


def _restore_unset(values: Mapping[str, Any], stored: msgspec.Raw) -> None:
    from drumbeat.codec.unset import restore

    for name, unset in msgspec.json.decode(stored).items():
        restore([values[name]], unset)


def display_unknown(encoded: bytes) -> dict[str, Any]:
    """The arguments of a job that this deployment does not declare; any that holds a secret is masked."""
    stored: dict[str, Any] = msgspec.json.decode(encoded)
    stored.pop(_UNSET_KEY, None)
    return stored | dict.fromkeys(stored.pop(_SECRETS_KEY, ()), MASK)
