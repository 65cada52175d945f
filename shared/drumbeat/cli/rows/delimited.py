"""CSV and its kin. The header is found by the job's parameters, and it shows the delimiter."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from drumbeat.cli.rows.columns import Columns
from drumbeat.cli.rows.shapes import Rows
from drumbeat.errors import InvalidArgument

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=[\r\n])', re.IGNORECASE)
_LONGEST_CELL = 2**24  # Beyond any argument's limit, whose error says more.


class _Header(NamedTuple):
    row: int
    cells: list[str]
    delimiter: str

    @property
    def is_padded(self) -> bool:
        """If a file pads its headings, the spaces around its cells are layout too."""
        return any(cell != cell.strip() for cell in self.cells)


def read_delimited(text: str, columns: Columns, delimiter: str | None) -> tuple[Rows, str]:
    csv.field_size_limit(_LONGEST_CELL)
    header = _find_header(text, columns, _candidates(text, delimiter))
    names = columns.match(header.cells, header.row)
    if missing := [name for name in columns.required if name not in names and name not in columns.given]:
        raise InvalidArgument(
            f"the header in row {header.row} has no column for {missing[0]!r}. "
            f"Add one, or give {missing[0]}=VALUE for every row."
        )
    rows, is_padded = Rows([], []), header.is_padded
    if header.row > 1:
        rows.remarks.append(f"Row {header.row} is the header. What is above it is left out.")
    for number, cells in _records(text, header.delimiter, is_padded, after=header.row):
        if not "".join(cells).strip():
            continue
        if is_padded:
            cells = [cell.strip() for cell in cells]
        if _repeats(header, cells, number):
            rows.remarks.append(f"Row {number} repeats the header, and is left out.")
        else:
            rows.values.append(_values(cells, names, number, header, columns))
            rows.numbers.append(number)
    return rows, header.delimiter


def _candidates(text: str, delimiter: str | None) -> str:
    if delimiter is None:
        return hint[1] if (hint := _EXCEL_HINT.match(text)) else _DELIMITERS
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InvalidArgument(f"{delimiter!r} cannot separate cells. Give --delimiter one character, or tab.")
    return delimiter


def _records(text: str, delimiter: str, is_padded: bool = False, after: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Strict only below the header, since a title may hold any quotes."""
    lines = io.StringIO(text, newline=None)
    number = len(list(islice(csv.reader(lines, delimiter=delimiter), after)))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=bool(after))
    try:
        for number, cells in enumerate(reader, after + 1):
            yield number, cells
    except csv.Error as error:
        raise InvalidArgument(
            f'row {number + 1} is not CSV ({error}). Close each quoted cell, and write a " inside one as "".'
        ) from None


def _find_header(text: str, columns: Columns, delimiters: str) -> _Header:
    found: list[_Header] = []
    for delimiter in delimiters:
        with suppress(InvalidArgument):
            for number, cells in islice(_records(text[:1_000_000], delimiter), _HEADER_WITHIN):
                if "".join(cells).strip() and not (number == 1 and _EXCEL_HINT.match(text)):
                    found.append(_Header(number, [_unquoted(cell) for cell in cells], delimiter))

    def matches(header: _Header) -> int:
        return len({columns.known(cell) for cell in header.cells} - {None})

    best = max(found, key=lambda header: (matches(header), -header.row, len(header.cells)), default=None)
    if best and (matches(best) or columns.takes_any):
        return best
    raise InvalidArgument(
        f"none of its first {_HEADER_WITHIN} rows is a header that names a parameter, and {columns.takes}. "
        "Add a header, or say which column is which with --column HEADING=NAME."
    )


def _unquoted(heading: str) -> str:
    """A space before a quote keeps the reader from seeing it."""
    return re.sub(r'^(\s+)"(.*)"$', r"\1\2", heading)


def _repeats(header: _Header, cells: list[str], number: int) -> bool:
    """As when files are joined end to end."""
    first = header.cells[0].strip()
    if cells[0].lstrip("\ufeff") != first or cells[1:] != [cell.strip() for cell in header.cells[1:]]:
        return False
    if len(cells) == 1:
        raise InvalidArgument(
            f"row {number} is {first!r}, which may be a value or the header again. "
            "Remove it, or if it is a value, write the header in other letter case."
        )
    return True


def _values(
    cells: list[str], names: list[str | None], number: int, header: _Header, columns: Columns
) -> dict[str, str]:
    # Some programs leave off a row's last empty cells. One that is required is then reported as missing.
    values = {name: "" for name in names[len(cells) :] if name and name not in columns.required}
    for at, cell in enumerate(cells):
        if at < len(names) and (name := names[at]):
            values[name] = cell
        elif at >= len(names) and cell.strip():
            raise InvalidArgument(
                f"row {number} has {len(cells)} cells, and the header has {len(names)}. "
                f"Put quotes around a value that holds {header.delimiter!r}, or name the file's --delimiter."
            )
        elif cell.strip() and not (header.cells[at].strip() or columns.ignores("")):
            raise InvalidArgument(
                f"row {number} has a value in column {at + 1}, which has no heading. "
                "Give it one, or leave it out with --ignore ''."
            )
    return values
