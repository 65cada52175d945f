"""A stored value, with what is needed to replace it safely."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Row(Generic[T]):
    value: T
    etag: str
    updated_at: datetime
