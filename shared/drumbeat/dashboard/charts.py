"""The geometry of stacked bars, in hundredths of a chart's width and height."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Period(NamedTuple):
    label: str
    each: str
    time_pattern: str


PERIODS = {
    "minutes": Period("Hour", "minute", "%H:%M"),
    "hours": Period("Day", "hour", "%H:%M"),
    "days": Period("Month", "day", "%d %b"),
}
_THINNEST = 1.5  # One failure among thousands is still seen.


class Block(NamedTuple):
    series: str
    y: float
    height: float


class Bar(NamedTuple):
    bucket: Mapping[str, Any]
    x: float
    blocks: list[Block]


class Chart(NamedTuple):
    bars: list[Bar]
    step: float
    top: int
    totals: dict[str, int]


def _round_up(peak: int) -> int:
    """To an even round number, so that the middle line has a whole one."""
    scale: int = 10 ** int(math.log10(max(1, peak)))
    return next(top for factor in (1, 2, 4, 6, 8, 10) if (top := factor * scale) >= max(2, peak))


def bars(buckets: Sequence[Mapping[str, Any]], series: Sequence[str]) -> Chart:
    top, step = _round_up(max(sum(bucket[name] for name in series) for bucket in buckets)), 100 / len(buckets)
    drawn = []
    for index, bucket in enumerate(buckets):
        y, blocks = 100.0, []
        for name in series:
            if bucket[name] > 0:
                height = max(_THINNEST, 100 * bucket[name] / top)
                y = max(0, y - height)
                blocks.append(Block(name, round(y, 2), round(height, 2)))
        drawn.append(Bar(bucket, round(index * step, 3), blocks))
    return Chart(drawn, round(step, 3), top, {name: sum(bucket[name] for bucket in buckets) for name in series})
