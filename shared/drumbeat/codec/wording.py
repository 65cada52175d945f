"""How values and types appear in a message."""

import re
from typing import Any

from drumbeat.errors import shorten

MASK = "**********"


class Refusal(Exception):
    """Why a value cannot be stored or read, and the fix. `ValueCodec` adds whose value it is."""


def type_name(annotation: Any) -> str:
    if isinstance(annotation, type):
        return "None" if annotation is type(None) else annotation.__name__
    return shorten(re.sub(r"(?:[A-Za-z_]\w*\.|<locals>\.)+", "", str(annotation)), 120)
