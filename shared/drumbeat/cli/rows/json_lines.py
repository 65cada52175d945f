"""JSON Lines, and the forms that other tools give it: one array, or objects spread over several lines."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from drumbeat.cli.rows.columns import Columns
from drumbeat.cli.rows.shapes import Rows
from drumbeat.errors import InvalidArgument

_BETWEEN = re.compile(r"[\s\ufeff]*")


def read_json(text: str, columns: Columns) -> Rows:
    rows, read = Rows([], [], from_json=True), list(_documents(re.sub(r"\r\n?", "\n", text)))
    if len(read) == 1 and isinstance(read[0][1], list):
        read = list(enumerate(read[0][1], 1))
    matched: dict[tuple[str, ...], list[str | None]] = {}
    for number, row in read:
        if not isinstance(row, dict):
            raise InvalidArgument(f'row {number} is not an object. Write it as {{"NAME": value}}: {columns.takes}.')
        if (keys := tuple(row)) not in matched:
            matched[keys] = columns.match(keys, number)
        rows.values.append({name: given for name, given in zip(matched[keys], row.values(), strict=True) if name})
        rows.numbers.append(number)
    return rows


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(read := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)!r} is given twice")
    return read


def _refuse(constant: str) -> None:
    raise ValueError(f'write {constant} as "{constant}", or as null')


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    # Decimal keeps 0.10 as it was written, until the parameter's type is known.
    decode = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse, object_pairs_hook=_object).raw_decode
    line, counted_to, end = 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        line, counted_to = line + text.count("\n", counted_to, start), start
        try:
            document, end = decode(text, start)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, character {error.colno}"
            raise InvalidArgument(f"row {line} is not JSON: {error.msg} ({place}).") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise InvalidArgument(f"row {line} cannot be read: {error}.") from None
        yield line, document
