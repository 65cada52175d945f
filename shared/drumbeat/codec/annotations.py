"""Reading a function's annotations, without pydantic."""

import inspect
from collections import abc
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, Unpack, get_args, get_origin, get_type_hints
from uuid import UUID

_BUILT_IN = (str, int, float, bool, bytes, NoneType, list, tuple, dict, set, frozenset)
_FAMILIAR = (*_BUILT_IN, time, timedelta, Decimal, UUID, Any, Union, UnionType, Annotated)
_NEVER_DATA = (abc.Callable, abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator, type)


class Scope:
    """The names that a function's annotations can use, those of an enclosing function included."""

    def __init__(self, function: abc.Callable[..., Any]) -> None:
        function = inspect.unwrap(function)
        self._globals = getattr(function, "__globals__", {})
        self._locals: dict[str, Any] = {}
        if "<locals>" in getattr(function, "__qualname__", "") and hasattr(function, "__code__"):
            frame = inspect.currentframe()
            while frame and not any(held is function.__code__ for held in frame.f_code.co_consts):
                frame = frame.f_back
            self._locals = dict(frame.f_locals) if frame else {}

    def resolve(self, annotation: Any) -> Any:
        if annotation is inspect.Parameter.empty:
            return Any
        if isinstance(annotation, type):
            return annotation
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, self._globals, self._locals, include_extras=True)["it"]


def gathered(parameter: inspect.Parameter, annotation: Any) -> Any:
    """The annotation of all that `*args` or `**kwargs` gathers; any other parameter's as it is."""
    if get_origin(annotation) is Unpack:
        return get_args(annotation)[0]
    if parameter.kind is parameter.VAR_POSITIONAL:
        return tuple[annotation, ...]
    if parameter.kind is parameter.VAR_KEYWORD:
        return dict[str, annotation]
    return annotation


def classes_in(annotation: Any) -> abc.Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield Annotated  # Its metadata may teach pydantic any class.
    elif origin is not Literal and annotation is not Ellipsis:
        yield origin or annotation
        for inner in get_args(annotation):
            yield from classes_in(inner)


def is_never_data(annotation: Any) -> bool:
    return any(kind in _NEVER_DATA for kind in classes_in(annotation))


def is_familiar(annotation: Any) -> bool:
    """Whether it looks like data, so that asking pydantic can wait until the first use."""
    return all(
        kind in _FAMILIAR
        or is_dataclass(kind)
        or hasattr(kind, "__get_pydantic_core_schema__")
        or (isinstance(kind, type) and issubclass(kind, (Enum, date)))
        for kind in classes_in(annotation)
    )
