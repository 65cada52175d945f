"""All that commands print. Data goes to stdout, and remarks to stderr. No control character of a user's gets out."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import typer

# Controls, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_GAP = "  "
_NARROWEST_CUT = 24
_COLOURS = {
    "green": ("succeeded", "finished", "ok"),
    "red": ("failed", "incomplete", "broken", "problem"),
    "yellow": ("cancelled", "paused", "removed", "warning", "forced"),
    "cyan": ("running", "filling"),
}


class Coloured(NamedTuple):
    text: str
    colour: str | None


def state(word: str) -> Coloured:
    return Coloured(word, next((colour for colour, words in _COLOURS.items() if word in words), None))


def _line(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def _lines(text: str, indent: str = "") -> str:
    return f"\n{indent}".join(_line(line.expandtabs(4)) for line in re.split(r"\r?\n", text))


def _painted(text: str, colour: str | None = None, bold: bool | None = None) -> str:
    """Typer takes the paint off again unless it writes to a terminal."""
    return typer.style(text, fg=colour, bold=bold) if (colour or bold) and not os.environ.get("NO_COLOR") else text


def _cell(value: object) -> Coloured:
    if isinstance(value, Coloured):
        return value
    return Coloured("" if value is None else f"{value:,}" if isinstance(value, int) else str(value), None)


def say(text: str = "", indent: str = "") -> None:
    typer.echo(indent + _lines(text, indent))


def tell(text: str) -> None:
    typer.echo(_lines(text), err=True)


def heading(text: str, colour: str | None = None) -> None:
    typer.echo(_painted(_line(text), colour, bold=True))


def print_json(data: Any) -> None:
    typer.echo(json.dumps(data, indent=2))


def report(data: Any, as_json: bool, text: str) -> None:
    if as_json:
        print_json(data)
    else:
        say(text)


def fields(values: Mapping[str, object]) -> None:
    """Those that are None are left out. None is cut short."""
    cells = {name: _cell(value) for name, value in values.items() if value is not None}
    width = max(map(len, cells), default=0)
    for name, (text, colour) in cells.items():
        typer.echo(_line(name).ljust(width) + _GAP + _painted(_lines(text, " " * width + _GAP), colour))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], cut: Sequence[str] = ()) -> None:
    """A row is one line, and an empty column is left out. On a terminal, the columns in `cut` shrink to fit."""
    from rich.cells import cell_len, set_cell_size

    given = list(rows)
    cells = [[Coloured(_line(text), colour) for text, colour in map(_cell, row)] for row in given]
    widths = {
        at: max(len(name), widest)
        for at, name in enumerate(header)
        if (widest := max((cell_len(row[at].text) for row in cells), default=0))
    }
    numeric = {at for at in widths if any(isinstance(row[at], int) for row in given)}
    if sys.stdout.isatty():
        _shrink(widths, [at for at in widths if header[at] in cut])
    last = max(widths, default=0)

    def fitted(at: int, text: str) -> str:
        spare = widths[at] - cell_len(text)
        if spare < 0:
            return set_cell_size(text, widths[at] - 1) + "…"
        return " " * spare + text if at in numeric else text + " " * spare * (at != last)

    lines = [_painted(_GAP.join(fitted(at, header[at].upper()) for at in widths), bold=True)]
    lines += [_GAP.join(_painted(fitted(at, row[at].text), row[at].colour) for at in widths).rstrip() for row in cells]
    typer.echo("\n".join(lines))


def _shrink(widths: dict[int, int], flexible: list[int]) -> None:
    fixed = sum(width for at, width in widths.items() if at not in flexible) + len(_GAP) * (len(widths) - 1)
    room = shutil.get_terminal_size().columns - fixed
    for done, at in enumerate(sorted(flexible, key=widths.__getitem__)):
        widths[at] = min(widths[at], max(_NARROWEST_CUT, room // (len(flexible) - done)))
        room -= widths[at]


def is_attended() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> None:
    typer.confirm(_line(question), abort=True, err=True)


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Gives `update(done, total=None)`, for any thread. The bar shows only on a terminal, and leaves no trace."""
    if not sys.stderr.isatty():
        yield lambda done, total=None: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(_line(doing), total=total)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)
