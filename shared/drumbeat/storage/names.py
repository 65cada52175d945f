"""The names of a namespace's tables and queues."""

import hashlib
import re
from dataclasses import dataclass

from drumbeat.errors import ConfigurationError

_RESULTS_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{0,35}")


def _mark(*parts: str) -> str:
    # Azure's names drop case and punctuation, so this is what keeps "a-b" and "ab" apart.
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]


def _slug(text: str, length: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:length].strip("-")


def check_results_name(name: str) -> None:
    if not isinstance(name, str) or not _RESULTS_NAME.fullmatch(name):
        raise ConfigurationError(f"{name!r} cannot name a result table. Use a letter, then up to 35 letters or digits.")


@dataclass(frozen=True)
class Names:
    namespace: str

    @property
    def jobs_table(self) -> str:
        return f"{self._table_prefix}{_mark(self.namespace, 'jobs')}Jobs"

    def results_table(self, name: str) -> str:
        return f"{self._table_prefix}{_mark(self.namespace)}{name}"

    def queue(self, queue: str, priority: str) -> str:
        """At most 56 characters, which leaves the host room for "-poison"."""
        parts = _slug(self.namespace, 20), _mark(self.namespace, queue), _slug(queue, 21), priority
        return "-".join(part for part in parts if part)

    @property
    def _table_prefix(self) -> str:
        prefix = _slug(self.namespace, 20).replace("-", "")
        return prefix if prefix[:1].isalpha() else f"n{prefix}"
