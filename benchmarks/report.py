"""The results as Markdown tables, and the ratios as a chart."""

import math
import platform
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import psutil

from benchmarks.rig.figures import Row, number
from benchmarks.scenarios import HEADLINE, title
from drumbeat.runner.azurite import VERSION

_HEADS = "Path", "Figure", "Beside", "Ratio", "Target", "Verdict"
_LABELS, _PLOT, _LINE = 400, 420, 20


def line(row: Row) -> str:
    path, figure, peer, ratio, target, verdict = row.cells()
    judged = f"{target}: {verdict.upper()}" if target else ""
    return f"  {path}: " + " | ".join(filter(None, (figure, peer, ratio, judged)))


def markdown(results: Mapping[str, Sequence[Row]], runs: int, scale: float) -> str:
    machine = (
        f"{psutil.cpu_count()} cores ({platform.machine()}), {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}, Azurite {VERSION}"
    )
    parts = [
        "# Benchmark results",
        f"`python -m benchmarks --runs {runs} --scale {scale:g}` on {machine}. Storage is the emulator, not Azure. "
        "A figure is the median of its runs, with the lowest and the highest.",
        "## Headline",
        _table(row for name in HEADLINE for row in results.get(name, ())),
    ]
    for name, rows in results.items():
        if name not in HEADLINE:
            parts += f"## {name.replace('_', ' ').capitalize()}", title(name), _table(rows)
    return "\n\n".join(parts) + "\n"


def _table(rows: Iterable[Row]) -> str:
    lines = [_HEADS, ["---"] * len(_HEADS), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def chart(results: Mapping[str, Sequence[Row]]) -> str:
    """Jobs a second on a log scale: a group of bars for each path of the headline that has a peer."""
    groups: dict[str, dict[str, float]] = {}
    for row in (row for name in HEADLINE for row in results.get(name, ())):
        if row.unit == "jobs/s" and row.peer_figure:
            groups.setdefault(row.path, {"Drumbeat": row.figure.median})[row.peer] = row.peer_figure.median
    decades = math.ceil(math.log10(max((rate for bars in groups.values() for rate in bars.values()), default=10)))
    height = _LINE * (3 + sum(len(bars) + 0.6 for bars in groups.values()))

    def x(rate: float) -> float:
        return _LABELS + _PLOT * math.log10(max(rate, 1)) / max(decades, 1)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'

    shapes = [text(10, _LINE, "Jobs a second, enqueued and run, on the Azurite emulator (log scale)", 'font-size="14"')]
    for rate in (10**decade for decade in range(decades + 1)):
        shapes.append(f'<path d="M{x(rate):.0f} {2 * _LINE}V{height - _LINE:.0f}" stroke="#ddd"/>')
        shapes.append(text(x(rate), height - 6, f"{rate:,}", 'text-anchor="middle" fill="#555"'))
    y = 2.0 * _LINE
    for path, bars in groups.items():
        shapes.append(text(10, y + 12, path, 'font-weight="bold"'))
        for name, rate in bars.items():
            fill = "#1f6feb" if name == "Drumbeat" else "#9aa4b0"
            shapes.append(text(_LABELS - 8, y + 12, name, 'text-anchor="end"'))
            width = x(rate) - _LABELS
            shapes.append(f'<rect x="{_LABELS}" y="{y:.0f}" width="{width:.0f}" height="15" fill="{fill}"/>')
            shapes.append(text(x(rate) + 5, y + 12, number(rate)))
            y += _LINE
        y += 0.6 * _LINE
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_LABELS + _PLOT + 70} {height:.0f}" '
        'font-family="sans-serif" font-size="11">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
