"""Which parameter a heading means."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from drumbeat.cli.rows.shapes import Dialect
from drumbeat.errors import InvalidArgument

if TYPE_CHECKING:
    from drumbeat.admin.views import JobSpec


def _plain(heading: str) -> str:
    """ "Room ID", "roomId" and "room-id" are all room_id."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", heading).casefold())


class Columns:
    def __init__(self, spec: "JobSpec", dialect: Dialect, given: Collection[str]) -> None:
        self.given = given
        self.left_out: set[str] = set()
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

    def match(self, headings: Sequence[str], row: int) -> list[str | None]:
        """None for a column that is left out or has no heading."""
        names = [self._name(heading) for heading in headings]
        for name in names:
            if name and names.count(name) > 1:
                raise InvalidArgument(f"row {row} has two columns for {name!r}. Remove one.")
        for heading, name in zip(headings, names, strict=True):
            if heading.strip() and not (name or self.ignores(heading)):
                self._leave_out(heading.strip()[:80], row, names)
        return names

    def _name(self, heading: str) -> str | None:
        if self.ignores(heading):
            return None
        return self.known(heading) or (heading.strip() if self.takes_any else None) or None

    def _leave_out(self, heading: str, row: int, matched: list[str | None]) -> None:
        """Only if no parameter lacks a value, since it could be that one misspelt."""
        if lacking := [name for name in self.names if name not in matched and name not in self.given]:
            quoted = shlex.quote(heading)
            raise InvalidArgument(
                f"row {row} has a column {heading!r}, which is no parameter, and none for {', '.join(lacking)}. "
                f"Say which it is with --column {quoted}=NAME, or leave it out with --ignore {quoted}."
            )
        self.left_out.add(heading)
