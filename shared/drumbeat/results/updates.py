"""Read, change, write. A process's concurrent updates of one row fold into one write."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from drumbeat import telemetry
from drumbeat.engine.core import Engine
from drumbeat.errors import InvalidArgument
from drumbeat.results import columns, keys, receipts
from drumbeat.results.columns import Cells
from drumbeat.results.store import SUPERSEDED, Change, Store, store_of
from drumbeat.storage.limits import check_row
from drumbeat.storage.ports import Entity, Fields, Rejected, Write
from drumbeat.storage.reading import get_many

# While the row keeps changing, that explains each refusal, so the receipts are read only this often.
_CONFLICTS_A_LOOK = 3


@dataclass(frozen=True, eq=False)
class Update:
    """`change` is users' code: it turns the row's cells, if any, into a value and that value's cells."""

    change: Callable[[Cells | None], tuple[Any, Cells]]
    receipt: str = ""


class Applied(NamedTuple):
    value: Any
    row: Entity


class Repeated(NamedTuple):
    """An earlier run of the job made this update. `row` is the row now."""

    row: Entity | None


class Raised(NamedTuple):
    error: BaseException


Answer = Applied | Repeated | Raised


async def update(engine: Engine, table: str, key: str, request: Update) -> Answer:
    store = store_of(engine, table)
    answer: Answer = await store.updates.submit(key, request, partial(_flush, store, key))
    return answer


async def _flush(store: Store, key: str, requests: list[Update]) -> list[Answer]:
    engine = store.engine
    await store.prepare()
    made: set[str] = set()
    row = await store.get(key)
    for conflicts in count(1):
        todo = [request for request in requests if request.receipt not in made]
        answers = await engine.executor.run(partial(_fold, key, row, todo, engine.now()))
        # A function may raise only because its own update is in the row already.
        if earlier := await _made(store, key, [r for r, answer in answers.items() if isinstance(answer, Raised)]):
            made |= earlier
            row = await store.get(key)
            continue
        if not (applied := {r: answer.row for r, answer in answers.items() if isinstance(answer, Applied)}):
            break
        last = list(applied.values())[-1]
        write = Write("replace", last.key, last.fields, row.etag) if row else Write("insert", last.key, last.fields)
        change = Change(key, write, [request.receipt for request in applied if request.receipt])
        etag, row = (await store.commit([change]))[key]
        if etag is not None:
            last.etag, row = etag, last
            break
        if not (unchanged := change.fits(row)):
            telemetry.conflict(store.name)
        if unchanged or conflicts % _CONFLICTS_A_LOOK == 0:
            made |= await _made(store, key, list(applied))
        if conflicts > 1 or made:
            await engine.back_off(conflicts)
            row = await store.get(key)
    return [answers.get(request) or Repeated(row) for request in requests]


async def _made(store: Store, key: str, requests: list[Update]) -> set[str]:
    wanted = [request.receipt for request in requests if request.receipt]
    return set(await get_many(store.table, keys.partition(key), wanted, [receipts.STAMP]))


def _fold(key: str, row: Entity | None, requests: list[Update], now: float) -> dict[Update, Answer]:
    """Runs off the engine loop. Each function sees what the one before it returned."""
    cells: Cells | None = columns.to_cells(row.fields) if row else None
    forcing = columns.forcing(row.fields) if row else {}
    row_key = keys.row_key(key)
    answers: dict[Update, Answer] = {}
    used: set[str] = set()
    for request in requests:
        if request.receipt in used:  # Two runs of one job, one of which has lost its lease.
            continue
        try:
            value, changed = request.change(cells)
            fields = columns.to_fields(key, changed) | forcing
            check_size(key, fields)
        except BaseException as error:
            answers[request] = Raised(error)
            continue
        cells = changed
        answers[request] = Applied(value, Entity(row_key, fields, SUPERSEDED, now))
        if request.receipt:
            used.add(request.receipt)
    return answers


def check_size(key: str, fields: Fields) -> None:
    try:
        check_row("", "", fields)
    except Rejected as error:
        raise InvalidArgument(f"The value for {key!r} does not fit a row. {error} Store less in it.") from None
