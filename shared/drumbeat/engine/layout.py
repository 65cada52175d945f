"""Where each kind of row lives in the jobs table. docs/reference/storage-format.md describes them."""

from drumbeat.engine.ids import digest

FORMAT = 1

CONTROL = "control"
LIMITS = "limits"

SPANS = "s|"
SPAN_KEY = r"\As\|[0-9a-f]{24}\|[0-9]{10}\|[0-9]{4}\Z"
IDEMPOTENCY_KEY = r"i\|[0-9a-f]{12}\|[0-9a-f]{32}"
BATCHES = "b|"
MAYBE_DONE = "c|"  # A batch of which a span has ended, as the subject of a wake.
TOTALS = "t|"

# Lists. Whatever the tick may have to do in a shard lies between purges that are ripe (which sort
# newest first) and wakes that are due (oldest first), so one query shows an idle shard to be idle.
PURGES = "l0|"
WATERMARK = "l1"
DELTAS = "l2|"
LEASES = "l3|"
SENT = "l4|"
GATES = "l5|"
WAKES = "l6|"

# The jobs of one span lie within this many positions, which bounds the search for an id.
WIDEST_SPAN = 10_000

_LAST_MILLISECOND = 10**15 - 1


def partition(shard: int) -> str:
    return f"shard{shard}"


def sortable(time: float) -> str:
    return f"{min(_LAST_MILLISECOND, max(0, int(time * 1000))):015d}"


def padded(position: int) -> str:
    return f"{position:010d}"


def group_spans(group: str) -> str:
    return f"{SPANS}{group}|"


def span_key(group: str, position: int, depth: int = 0) -> str:
    """Named by its first job when it was made, so a job only ever moves to a later key."""
    return f"{group_spans(group)}{padded(position)}|{depth:04d}"


def group_of(span: str) -> str:
    return span.split("|")[1]


def start_of(span: str) -> int:
    return int(span.split("|")[2])


def depth_of(span: str) -> int:
    return int(span.split("|")[3])


def batch_key(batch: str) -> str:
    return BATCHES + batch


def fence_key(batch: str, token: str) -> str:
    return f"f|{batch}|{token}"


def unique_prefix(name: str, tenant: str | None) -> str:
    return f"k|{digest(name, tenant, length=12)}|"


def unique_key(name: str, tenant: str | None, identity: bytes) -> str:
    return unique_prefix(name, tenant) + digest(identity, length=32)


def idempotency_key(name: str, tenant: str | None, key: str) -> str:
    return f"i|{digest(name, tenant, length=12)}|{digest(key, length=32)}"


def index(kind: str) -> str:
    """The spans that are "open", "failed" or "cancelled", in the spans' own order."""
    return f"x{kind}|"


def sent_list(queue: str, priority: str) -> str:
    return f"{SENT}{digest(queue, length=12)}.{priority}|"


def gate_list(gate: str) -> str:
    return f"{GATES}{gate}|"


def entry(in_list: str, time: float, subject: str) -> str:
    when = sortable(_LAST_MILLISECOND / 1000 - time) if in_list == PURGES else sortable(time)
    return f"{in_list}{when}|{subject}"


def list_of(entry_key: str) -> str:
    """The sent list or gate list that an entry is on."""
    return "|".join(entry_key.split("|")[:2]) + "|"


def time_of(entry_key: str, in_list: str) -> float:
    digits = entry_key[len(in_list) :].partition("|")[0]
    return int(digits) / 1000 if digits.isdecimal() else 0


def subject_of(entry_key: str, in_list: str) -> str:
    return entry_key[len(in_list) :].partition("|")[2]
