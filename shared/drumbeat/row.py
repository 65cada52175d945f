"""A stored value, with what is needed to replace it safely."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Row(Generic[T]):
    """`forced_at` is when the row was last forced, if ever, and `forced_by` the id of the job that did it, if any."""

    value: T
    etag: str
    updated_at: datetime
    forced_at: datetime | None = None
    forced_by: str | None = None

    @property
    def forced(self) -> bool:
        return self.forced_at is not None
