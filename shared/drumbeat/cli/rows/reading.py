"""From a file's name to its rows."""

import json
import sys
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from drumbeat.cli.rows.cells import tidy
from drumbeat.cli.rows.columns import Columns
from drumbeat.cli.rows.delimited import read_delimited
from drumbeat.cli.rows.json_lines import read_json
from drumbeat.cli.rows.shapes import Dialect, Rows
from drumbeat.errors import InvalidArgument

if TYPE_CHECKING:
    from drumbeat.admin.views import JobSpec

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_rows(file: str, spec: "JobSpec", dialect: Dialect, given: Collection[str] = ()) -> Rows:
    """`given` names the parameters that need no column."""
    try:
        text, columns = _text(file, dialect.encoding), Columns(spec, dialect, given)
        if not text.strip():
            raise InvalidArgument("it is empty.")
        suffix = Path(file).suffix.lower()
        if suffix in (".jsonl", ".ndjson", ".json") or (suffix not in (".csv", ".tsv") and text.lstrip()[0] in "{["):
            if dialect.delimiter or dialect.decimal or dialect.date_format:
                raise InvalidArgument("it is JSON, and --delimiter, --decimal and --date-format are for CSV.")
            rows = read_json(text, columns)
        else:
            rows, delimiter = read_delimited(text, columns, dialect.delimiter)
            tidy(rows, spec, dialect, delimiter)
        if columns.left_out:
            rows.remarks.append(f"Columns that are no parameter are left out: {', '.join(sorted(columns.left_out))}.")
        return rows
    except InvalidArgument as error:
        raise InvalidArgument(f"Nothing was enqueued from {'stdin' if file == '-' else file}: {error}") from None


def _text(file: str, encoding: str | None) -> str:
    try:
        raw = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        if raw.startswith(_WORKBOOKS):
            raise InvalidArgument('it is a workbook or an archive. Save the sheet as "CSV UTF-8".')
        return raw.decode(encoding or json.detect_encoding(raw)).removeprefix("\ufeff")
    except OSError as error:
        raise InvalidArgument(f"it cannot be read: {error.strerror}.") from None
    except LookupError:
        raise InvalidArgument(f"{encoding!r} is not an encoding. Name one such as cp1252 or utf-8.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidArgument(
            f'line {line} is not {error.encoding.upper()}. Save the file as "CSV UTF-8", or name its encoding: '
            "Excel on Windows in the West writes --encoding cp1252."
        ) from None
