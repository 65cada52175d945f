"""Key rows.

A unique job's row has two seats, for the run that has begun and the one that has not, and the last
result. A seat is taken and left only in the transaction that adds or ends its job, so none gets stuck.
An idempotency key's row names its job, and is purged with it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from drumbeat.engine import layout, packing
from drumbeat.engine.core import Engine
from drumbeat.engine.ids import JobId, home_shard
from drumbeat.engine.span import Head, Item, Span
from drumbeat.errors import NotFound
from drumbeat.storage.ports import Entity, Value, Write

SEATS = ("first", "second")
HOLDER_COLUMNS = (*SEATS, "identity")


def holders(row: Entity | None) -> dict[str, JobId]:
    seated = {}
    for seat in SEATS:
        if row and (job := row.fields.get(seat)):
            try:
                seated[seat] = JobId.parse(str(job))
            except NotFound:
                continue
    return seated


class Vacancy(NamedTuple):
    """Either a run that has not begun, or a free seat and the run to follow. Neither means: read again."""

    not_begun: JobId | None = None
    seat: str = ""
    follows: str = ""


def vacancy(row: Entity | None, spans: Mapping[JobId, Span]) -> Vacancy:
    live = {seat: job for seat, job in holders(row).items() if job in spans and not spans[job].head.has_ended}
    for job in live.values():
        if spans[job].head.is_waiting and not spans[job].head.begun:
            return Vacancy(not_begun=job)
    free = next((seat for seat in SEATS if seat not in live), "")
    return Vacancy(seat=free, follows=str(next(iter(live.values()), "")))


def take_seat(key: str, row: Entity | None, seat: str, job: JobId, identity: str = "") -> Write:
    fields: dict[str, Value] = {seat: str(job), **({"identity": identity} if identity else {})}
    return Write("merge", key, fields, row.etag) if row else Write("insert", key, fields)


def leave_seat(head: Head, item: Item) -> Write:
    fields: dict[str, Value] = {item.seat: ""}
    if head.state == "succeeded":
        fields |= {"ended": float(head.ended), "failed": 0.0, **packing.spread("result", item.result or b"")}
    elif head.state == "failed":
        fields["failed"] = float(head.ended)
    return Write("merge", item.key_row, fields)


class LastResult(NamedTuple):
    encoded: bytes
    ended: float


async def read(engine: Engine, key: str) -> Entity | None:
    return await engine.table.get(layout.partition(home_shard(key)), key)


def last_result(row: Entity | None) -> LastResult | None:
    if row is None or not isinstance(ended := row.fields.get("ended"), float | int):
        return None
    return LastResult(packing.gather("result", row.fields), ended)
