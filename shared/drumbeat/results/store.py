"""A result table's rows in storage. Everything here belongs to the engine loop."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.engine.grouping import GroupCommit
from drumbeat.errors import Unavailable
from drumbeat.results import keys, receipts
from drumbeat.results.columns import KEY
from drumbeat.storage.limits import sent_size
from drumbeat.storage.ports import ANY_ETAG, MAX_PAGE, MAX_TRANSACTION, MAX_WRITES, Entity, Refused, Write
from drumbeat.storage.reading import get_many

# Stands for a version of a row that a later write has replaced already. It matches no row.
SUPERSEDED = 'W/"superseded"'
ROOM = MAX_WRITES - 1  # One is the transaction's own receipt.

_BYTES_A_TRANSACTION = MAX_TRANSACTION * 3 // 4
_FIRST_PAGE = 125
_MOST_UNEXPLAINED = 20


@dataclass(slots=True, eq=False)
class Change:
    """One write to one row, with the receipts that must commit with it."""

    key: str
    write: Write
    receipts: Sequence[str] = ()

    def fits(self, row: Entity | None) -> bool:
        if self.write.kind == "insert":
            return row is None
        return self.write.kind == "upsert" or (row is not None and self.write.etag in (ANY_ETAG, row.etag))


class Outcome(NamedTuple):
    """The row's new ETag. If the change was refused, None, and the row as it was found then."""

    etag: str | None
    found: Entity | None = None


class Store:
    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name
        self.table = engine.storage.table(engine.names.results_table(name))
        self.updates: GroupCommit[Any, Any] = GroupCommit(capacity=ROOM, gathers=True)
        self._writes: GroupCommit[list[Change], list[Outcome]] = GroupCommit(capacity=ROOM)
        self._enrolments: GroupCommit[None, None] = GroupCommit(capacity=float("inf"))
        self._enrolled = False

    async def get(self, key: str) -> Entity | None:
        return await self.table.get(keys.partition(key), keys.row_key(key))

    async def get_many(self, wanted: Iterable[str]) -> dict[str, Entity]:
        parts: dict[str, dict[str, str]] = defaultdict(dict)
        for key in wanted:
            parts[keys.partition(key)][keys.row_key(key)] = key
        found = await each(parts, lambda partition: get_many(self.table, partition, parts[partition]))
        return {named[row.key]: row for named, rows in zip(parts.values(), found, strict=True) for row in rows.values()}

    async def pages(
        self, prefix: str, after: str | None, wanted: int | None = None
    ) -> AsyncIterator[list[tuple[str, Entity]]]:
        """Merges the partitions, passing on each row once none of them can still hold an earlier one.

        A caller that will stop after about `wanted` rows saves reading many more.
        """
        share = (wanted or 0) / len(keys.PARTITIONS)
        enough = min(MAX_PAGE, round(share + 3 * math.sqrt(share)) + 1)  # Keys fall into partitions by chance.
        start, stop = keys.row_range(prefix)
        if after is not None and after >= prefix:
            start = keys.row_key(after)
        held: list[tuple[str, Entity]] = []
        reached = dict.fromkeys(keys.PARTITIONS, "")
        more: dict[str, object] = {}

        async def read(partition: str) -> None:
            limit = enough if wanted else MAX_PAGE if partition in more else _FIRST_PAGE
            page = await self.table.query(partition, start, stop, limit=limit, more=more.get(partition))
            rows = [(str(row.fields[KEY]), row) for row in page.rows if KEY in row.fields]
            held.extend(row for row in rows if after is None or row[0] > after)
            more[partition] = page.more
            if page.more is None:
                del reached[partition]
            elif rows:
                reached[partition] = rows[-1][0]

        while reached:
            least = min(reached.values())
            await each([partition for partition, key in reached.items() if key == least], read)
            held.sort(key=lambda row: row[0])
            safe = min(reached.values(), default=None)
            ready = [row for row in held if safe is None or row[0] <= safe]
            del held[: len(ready)]
            if ready:
                yield ready

    async def prepare(self) -> None:
        """Before a write: the clock is right, and the tick knows where receipts are left."""
        await self.engine.storage.sync_clock()
        if not self._enrolled:
            await self._enrolments.submit(None, None, self._enrol)

    async def commit(self, changes: Sequence[Change]) -> dict[str, Outcome]:
        """Apply each change whose condition holds, in transactions shared with this process's other writers."""
        parts: dict[str, list[Change]] = defaultdict(list)
        for change in changes:
            parts[keys.partition(change.key)].append(change)
        outcomes: dict[str, Outcome] = {}

        async def commit_in(partition: str) -> None:
            for at in range(0, len(parts[partition]), ROOM):
                some = parts[partition][at : at + ROOM]
                answers = await self._writes.submit(partition, some, partial(self._flush, partition), len(some))
                outcomes.update(zip((change.key for change in some), answers, strict=True))

        await each(parts, commit_in)
        return outcomes

    async def _enrol(self, waiting: list[None]) -> list[None]:
        if not self._enrolled:
            await receipts.enrol(self.engine, self.name)
            self._enrolled = True
        return waiting

    async def _flush(self, partition: str, requests: list[list[Change]]) -> list[list[Outcome]]:
        todo = deque(change for request in requests for change in request)
        outcomes: dict[Change, Outcome] = {}
        while todo:
            changes = _fill(partition, todo)
            for tries in count(1):
                settled = await self._transact(partition, changes)
                outcomes |= settled
                if not (changes := [change for change in changes if change not in settled]):
                    break
                if not settled and tries > ROOM + _MOST_UNEXPLAINED:
                    raise Unavailable(f"Storage refuses writes to result table {self.name!r}, and shows no reason.")
        return [[outcomes[change] for change in request] for request in requests]

    async def _transact(self, partition: str, changes: list[Change]) -> dict[Change, Outcome]:
        """One try. A change that was only held back by the others gets no outcome."""
        stamp = self.engine.ids.token()
        proofs = [receipt for change in changes for receipt in change.receipts]
        proofs = proofs or [receipts.of_write(self.engine.now(), stamp)]
        writes = [change.write for change in changes] + [Write("insert", p, {receipts.STAMP: stamp}) for p in proofs]
        try:
            etags = await self.table.write(partition, writes)
        except Refused:
            proof, rows = await asyncio.gather(
                self.table.get(partition, proofs[0]), get_many(self.table, partition, (c.write.key for c in changes))
            )
        else:
            return {change: Outcome(etag) for change, etag in zip(changes, etags, strict=False)}
        found = {change: rows.get(change.write.key) for change in changes}
        if proof and proof.fields.get(receipts.STAMP) == stamp:  # It landed, and the reply was lost.
            return {
                change: Outcome(row.etag if row and row.fields == change.write.fields else SUPERSEDED)
                for change, row in found.items()
            }
        refused = [c for c in changes if not c.fits(found[c])] or [c for c in changes if c.receipts]
        return {change: Outcome(None, found[change]) for change in refused}


def _fill(partition: str, todo: deque[Change]) -> list[Change]:
    """The changes that fit the next transaction."""
    taken: dict[str, Change] = {}
    writes = size = 0
    while todo and todo[0].key not in taken:
        writes += 1 + len(todo[0].receipts)
        size += sent_size(partition, todo[0].write)
        if taken and (writes > ROOM or size > _BYTES_A_TRANSACTION):
            break
        change = todo.popleft()
        taken[change.key] = change
    return list(taken.values())


def store_of(engine: Engine, name: str) -> Store:
    store: Store = engine.parts.get((Store, name)) or engine.parts.setdefault((Store, name), Store(engine, name))
    return store
