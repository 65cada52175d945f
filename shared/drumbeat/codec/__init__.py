"""Values to JSON and back through their annotations: each comes back the same, or is refused."""

from drumbeat.codec.limits import MAX_CALL_BYTES, MAX_VALUE_BYTES
from drumbeat.codec.signature import Parameter, Signature, display_unknown
from drumbeat.codec.value import ValueCodec
from drumbeat.codec.wording import MASK

__all__ = [
    "MASK",
    "MAX_CALL_BYTES",
    "MAX_VALUE_BYTES",
    "Parameter",
    "Signature",
    "ValueCodec",
    "display_unknown",
]
