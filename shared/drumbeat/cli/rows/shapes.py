"""What is known of a file before it is read, and after."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Dialect:
    """What the user has said about the file. The rest is read from the file itself."""

    renamed: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None


@dataclass
class Rows:
    """`values` are by parameter name. `numbers` are the rows' own, as a spreadsheet or an editor shows them."""

    values: list[dict[str, Any]]
    numbers: list[int]
    from_json: bool = False
    remarks: list[str] = field(default_factory=list)
