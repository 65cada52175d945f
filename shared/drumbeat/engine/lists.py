"""The list entries that a span has. They change in its transaction, so they are always exact."""

from drumbeat.engine import layout
from drumbeat.engine.span import Head
from drumbeat.options import PRIORITIES

_LONGER_THAN_ANY_WAIT = 1e11


def entries(key: str, head: Head) -> list[str]:
    if not head.listed:
        return []
    if head.has_ended:
        found = [] if head.state == "succeeded" else [layout.index(head.state) + key]
        # A batch's spans are purged with the batch.
        return found if head.batch else [*found, layout.entry(layout.PURGES, head.wake, key)]
    found = [layout.index("open") + key]
    if head.wake:
        found.append(layout.entry(layout.LEASES if head.state == "running" else layout.WAKES, head.wake, key))
    if head.sent:
        found.append(layout.entry(layout.sent_list(head.queue, head.priority), head.sent, key))
    if head.gate:
        turn = PRIORITIES.index(head.priority) * _LONGER_THAN_ANY_WAIT + head.due
        found.append(layout.entry(layout.gate_list(head.gate), turn, key))
    return found
