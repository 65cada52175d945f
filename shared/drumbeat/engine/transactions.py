"""A process's transactions in one shard share requests, which cost several times what a row in them does."""

from dataclasses import dataclass
from functools import partial

from drumbeat.engine import layout, ledger
from drumbeat.engine.concurrency import each
from drumbeat.engine.core import Engine
from drumbeat.storage.ports import MAX_WRITES, Refused, Write

_LARGEST_SHARED = 20_000
_MOST_SHARED_WRITES = 40


@dataclass(slots=True)
class Transaction:
    """`counts` is what it changes in the ledger, for `batch` if it has one. `size` is about its bytes."""

    writes: list[Write]
    counts: ledger.Tally
    batch: str
    size: int


async def write(engine: Engine, shard: int, transaction: Transaction) -> list[str]:
    """All or nothing, and refused only for its own conditions. The ETags are in the order of its writes."""
    if len(transaction.writes) == 1 and not transaction.counts.jobs:
        return await engine.table.write(layout.partition(shard), transaction.writes)
    if transaction.size > _LARGEST_SHARED or len(transaction.writes) > _MOST_SHARED_WRITES:
        return (await _together(engine, shard, [transaction]))[0]
    etags: list[str] = await engine.transactions.submit(shard, transaction, partial(_flush, engine, shard))
    return etags


async def _together(engine: Engine, shard: int, transactions: list[Transaction]) -> list[list[str]]:
    writes = {write.key: write for transaction in transactions for write in transaction.writes}
    counts: dict[str, ledger.Tally] = {}
    for transaction in transactions:
        counts.setdefault(transaction.batch, ledger.Tally()).add(transaction.counts)
    deltas = [delta for batch, tally in counts.items() for delta in ledger.delta(engine, shard, tally, batch)]
    etags = await engine.table.write(layout.partition(shard), [*writes.values(), *deltas])
    by_key = dict(zip(writes, etags, strict=False))
    return [[by_key[write.key] for write in transaction.writes] for transaction in transactions]


def _packed(transactions: list[Transaction]) -> list[list[Transaction]]:
    """In order. Two may share a request if the only rows that they have in common are equal upserts."""
    groups: list[list[Transaction]] = []
    rows: dict[str, Write] = {}
    for transaction in transactions:
        clashes = any(w.key in rows and (w.kind != "upsert" or w != rows[w.key]) for w in transaction.writes)
        deltas = len({member.batch for member in groups[-1]}) + 1 if groups else 0
        if not groups or clashes or len(rows) + len(transaction.writes) + deltas > MAX_WRITES:
            groups.append([])
            rows = {}
        groups[-1].append(transaction)
        rows.update((write.key, write) for write in transaction.writes)
    return groups


async def _flush(engine: Engine, shard: int, transactions: list[Transaction]) -> list[list[str] | Exception]:
    async def attempt(group: list[Transaction]) -> list[list[str] | Exception]:
        try:
            return list(await _together(engine, shard, group))
        except Refused as refusal:
            if len(group) == 1:
                return [refusal]
        return [answers[0] for answers in await each([[member] for member in group], attempt)]

    return [answer for answers in await each(_packed(transactions), attempt) for answer in answers]
