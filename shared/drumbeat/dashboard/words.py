"""Numbers, times and values, as a person reads them."""

import json
from datetime import datetime
from typing import Any

from drumbeat.wording import clipped

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def number(count: int) -> str:
    return f"{count:,}"


def duration(seconds: float, parts: int = 2) -> str:
    if seconds < 1:
        return f"{max(0, seconds) * 1000:.0f} ms"
    if seconds < 10 and parts > 1:
        return f"{round(seconds, 1):g} s"
    amounts: list[tuple[int, str]] = []
    left = round(seconds)
    for size, unit in _UNITS:
        amount, left = divmod(left, size)
        if amount or amounts:
            amounts.append((amount, unit))
    return " ".join(f"{amount:,} {unit}" for amount, unit in amounts[:parts] if amount)


def between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def relative(time: str, now: str) -> str:
    age = between(time, now)
    if abs(age) < 2:
        return "just now"
    return f"{duration(age, 1)} ago" if age > 0 else f"in {duration(-age, 2 if age < -3600 else 1)}"


def clock_time(time: str, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromisoformat(time).strftime(pattern)


def as_json(value: Any, indent: int | None = None) -> str:
    """Written here and not in the browser, whose numbers stop being exact at 2**53."""
    return json.dumps(value, ensure_ascii=False, indent=indent)


def brief(value: Any, length: int = 160) -> str:
    if not isinstance(value, dict):
        return clipped(as_json(value), length)
    return clipped(", ".join(f"{name}={as_json(inner)[:length]}" for name, inner in value.items()), length)
