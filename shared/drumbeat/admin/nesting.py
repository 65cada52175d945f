"""Calling one two-faced method from inside another."""

from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from drumbeat.bridge import Dual

P = ParamSpec("P")
R = TypeVar("R")


def within(call: Dual[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """It blocks or not as the outer call does, which `.aio` would not."""
    return call.inline
