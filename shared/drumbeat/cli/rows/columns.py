"""Which parameter a heading means."""

import re
import shlex
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING

from drumbeat.cli.rows.shapes import Dialect
from drumbeat.errors import InvalidArgument

if TYPE_CHECKING:
    from drumbeat.admin.views import JobSpec


def _plain(heading: str) -> str:
    """ "Room ID", "roomId" and "room-id" are all room_id."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", heading).casefold())


class Columns:
    def __init__(self, spec: "JobSpec", dialect: Dialect) -> None:
        self.job = spec["name"]
        self.names = [parameter["name"] for parameter in spec["parameters"] if parameter["gathers"] != "kwargs"]
        self.required = [parameter["name"] for parameter in spec["parameters"] if parameter["required"]]
        self.takes_any = len(self.names) < len(spec["parameters"])
        self._ignored = {_plain(heading) for heading in dialect.ignored}
        self._renamed = {_plain(heading): name for heading, name in dialect.renamed.items()}
        self._by_plain = {_plain(name): name for name in self.names}
        for name in self._renamed.values():
            if name not in self.names and not self.takes_any:
                raise InvalidArgument(f"--column names {name!r}, and {self.takes}.")

    @property
    def takes(self) -> str:
        return f"job {self.job!r} takes {', '.join(self.names) or 'no arguments'}"

    def known(self, heading: str) -> str | None:
        plain = _plain(heading)
        if plain in self._ignored:
            return None
        return self._renamed.get(plain) or (heading if heading in self.names else self._by_plain.get(plain))

    def ignores(self, heading: str) -> bool:
        return _plain(heading) in self._ignored or ("*" in self._ignored and not self.known(heading))

    def match(self, headings: Iterable[str], row: int) -> list[str | None]:
        """None for a column that is ignored or has no heading."""
        names: list[str | None] = []
        for heading in headings:
            name = self._name(heading, row)
            if name and name in names:
                raise InvalidArgument(f"row {row} has two columns for {name!r}. Remove one.")
            names.append(name)
        return names

    def _name(self, heading: str, row: int) -> str | None:
        if self.ignores(heading) or not heading.strip():
            return None
        if name := self.known(heading) or (self.takes_any and heading.strip()):
            return name
        # Dropping it unasked would hide a misspelt optional column.
        quoted = shlex.quote(heading[:80].strip())
        raise InvalidArgument(
            f"row {row} has a column {heading[:80]!r}, and {self.takes}. "
            f"Say which it is with --column {quoted}=NAME, or leave it out with --ignore {quoted}."
        )
