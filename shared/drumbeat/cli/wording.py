"""Times, tallies and values, as people read them."""

import json
from collections.abc import Mapping
from typing import Any


def when(iso: str | None) -> str | None:
    return iso and f"{iso[:10]} {iso[11:19]}Z"


def duration(seconds: float) -> str:
    whole = round(seconds)
    for large, size, small, part in (("d", 86_400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if whole >= size:
            return f"{whole // size}{large} {whole % size // part}{small}"
    return f"{whole}s"


def tally(counts: Mapping[str, Any]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "none"


def value(data: Any, indent: int | None = None) -> str:
    return json.dumps(data, ensure_ascii=False, indent=indent, default=str)


def arguments(args: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value(given)}" for name, given in args.items())
