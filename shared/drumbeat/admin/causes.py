"""Which failures have the same cause."""

import re
from dataclasses import dataclass
from functools import lru_cache

from drumbeat.engine.catalog import Catalog
from drumbeat.engine.ids import digest
from drumbeat.engine.search import Filter
from drumbeat.engine.span import Error, Item, Span

# Quoted values, and words with a digit or an @, differ from job to job. A status code tells causes apart.
_PARTICULARS = re.compile(
    r"""(\b(?:http|status|code|errno|error|returned)\W{1,3}\d{1,3}\b|^[45]\d\d\b)|\B'[^']*'|"[^"]*"|[^\s'"]*[\d@]\S*""",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def _cause(name: str, kind: str, line: str) -> str:
    return digest(name, kind, _PARTICULARS.sub(lambda found: found[1] or "#", line), length=12)


def cause_of(name: str, error: Error) -> str:
    return _cause(name, error.type, error.text[:200].partition("\n")[0])


@dataclass(frozen=True)
class CauseFilter(Filter):
    cause: str = ""

    @property
    def looks_inside(self) -> bool:
        return True

    def matching(self, catalog: Catalog, span: Span) -> list[Item]:
        name = span.head.name
        return [i for i in super().matching(catalog, span) if i.errors and cause_of(name, i.errors[-1]) == self.cause]
