"""Numbers, dates and choices, from a spreadsheet's spelling to the one that a job's annotations read."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from drumbeat.cli.rows.shapes import Dialect, Rows
from drumbeat.errors import InvalidArgument

if TYPE_CHECKING:
    from drumbeat.admin.views import JobSpec, ParameterSpec

_NUMBERS = {"int", "float", "Decimal"}
_DATES = {"date", "datetime", "AwareDatetime", "NaiveDatetime"}
_SPELLINGS = {
    mark: re.compile(
        rf"([+-]?)([0-9]*|[1-9][0-9]{{0,2}}([{other} '’\xa0\u202f])[0-9]{{3}}(?:\3[0-9]{{3}})*)"
        rf"(?:[{mark}]([0-9]+))?([eE][+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
# ISO, or seconds since 1970. A shorter number is a spreadsheet's day number, which pydantic would take for seconds.
_READ_AS_IT_IS = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{9}")
_DATE_FORMATS = [
    day + time
    for day in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]
_SAY_FORMAT = "Say how dates are written, as in --date-format '%d/%m/%Y'."

Cell = tuple[int, dict[str, Any], str]  # A row's number, its values, and which of them.


def tidy(rows: Rows, spec: "JobSpec", dialect: Dialect, delimiter: str) -> None:
    """Text is never changed. What cannot be read here is left for the annotation to refuse."""
    numbers: list[Cell] = []
    whole = set()
    for parameter in spec["parameters"]:
        kinds, cells = _kinds(parameter), list(_cells(rows, parameter["name"]))
        if parameter["secret"] or kinds & {"str", "Any", "bytes"}:
            continue
        for _, row, name in cells:
            row[name] = row[name].strip()
        if kinds <= _NUMBERS:
            numbers += (cell for cell in cells if not cell[1][cell[2]].isdigit())
            whole |= {parameter["name"]} if kinds == {"int"} else set()
        elif kinds <= _DATES:
            _tidy_dates(cells, dialect.date_format, "date" in kinds)
        elif parameter["choices"]:
            _tidy_choices(cells, parameter["choices"])
    mark = dialect.decimal or _decimal_mark(numbers, whole, delimiter)
    if mark not in _SPELLINGS:
        raise InvalidArgument(f"{mark!r} is not a decimal mark. Give --decimal '.' or --decimal ','.")
    for number, row, name in numbers:
        plain = _number(row[name], mark)
        if plain is None and _number(row[name], ".") is not None:
            raise InvalidArgument(f"{_place(number, row, name)} is not a number whose decimal mark is {mark!r}.")
        if plain and name in whole and "e" in plain.lower():
            raise InvalidArgument(
                f"{_place(number, row, name)} may have lost digits, as a long number does in a spreadsheet. "
                "Write it out in full."
            )
        row[name] = plain or row[name]


def _kinds(parameter: "ParameterSpec") -> set[str]:
    """The names in a type such as "Annotated[int, ...] | None", or "Optional[int]"."""
    bare = re.sub(r"^(?:Optional\[)?Annotated\[([^,]+),.*|^Optional\[(.*)\]$", r"\1\2", parameter["type"])
    return set(bare.split(" | ")) - {"None"} or {"None"}


def _cells(rows: Rows, name: str) -> Iterator[Cell]:
    return ((number, row, name) for number, row in zip(rows.numbers, rows.values, strict=True) if row.get(name))


def _place(number: int, row: dict[str, Any], name: str) -> str:
    return f"in row {number}, column {name!r}, {row[name][:80]!r}"


def _number(text: str, mark: str) -> str | None:
    if not (found := _SPELLINGS[mark].fullmatch(text.replace("\u2212", "-"))):
        return None
    sign, digits, _, fraction, exponent = found.groups("")
    return f"{sign}{re.sub('[^0-9]', '', digits)}{'.' * bool(fraction)}{fraction}{exponent}"


def _decimal_mark(cells: list[Cell], whole: set[str], delimiter: str) -> str:
    """One mark for the whole file, shown by any number that can be read only one way."""
    shown: dict[str, Cell] = {}
    doubtful: list[Cell] = []
    for cell in cells:
        _, row, name = cell
        readings = {mark: plain for mark in _SPELLINGS if (plain := _number(row[name], mark)) is not None}
        if len(readings) == 1:
            shown.setdefault(next(iter(readings)), cell)
        # Among commas, 1.234 is what every program writes for a fraction.
        elif len(set(readings.values())) == 2 and (delimiter != "," or "," in row[name] or name in whole):
            doubtful.append(cell)
    if len(shown) == 2:
        raise InvalidArgument(
            f"{_place(*shown['.'])} has a decimal point, and {_place(*shown[','])} a decimal comma. Use one of them."
        )
    if doubtful and not shown:
        raise InvalidArgument(
            f"{_place(*doubtful[0])} may be a fraction or a number of thousands. "
            "Name the file's decimal mark: --decimal '.' or --decimal ','."
        )
    return next(iter(shown), ".")


def _tidy_dates(cells: list[Cell], date_format: str | None, is_day: bool) -> None:
    """One format for the column: the user's, or else the only one that fits all of it."""
    cells = [cell for cell in cells if cell[1][cell[2]] and (date_format or not _READ_AS_IT_IS.match(cell[1][cell[2]]))]
    formats = [date_format] if date_format else _DATE_FORMATS
    readings: dict[str, list[datetime]] = {form: [] for form in formats}
    for number, row, name in cells:
        for form in list(readings):
            try:
                readings[form].append(datetime.strptime(row[name], form))
            except (ValueError, re.error):
                del readings[form]
        if not readings:
            wanted = (
                f"does not fit {date_format!r}" if date_format else "is not a date like the rest, or like 2027-01-31"
            )
            raise InvalidArgument(f"{_place(number, row, name)} {wanted}. {_SAY_FORMAT}")
    for cell, *times in zip(cells, *readings.values(), strict=True):
        if len(set(times)) > 1:
            raise InvalidArgument(f"{_place(*cell)} may have its day or its month first. {_SAY_FORMAT}")
        cell[1][cell[2]] = times[0].isoformat().removesuffix("T00:00:00" * is_day)


def _tidy_choices(cells: list[Cell], choices: list[str]) -> None:
    folded = {choice.casefold(): choice for choice in choices}
    if len(folded) == len(choices):
        for _, row, name in cells:
            row[name] = folded.get(row[name].casefold(), row[name])
