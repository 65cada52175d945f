"""Batches: how far each has got, and re-running or cancelling what is left."""

from collections.abc import Mapping

from drumbeat.admin.jobs import Jobs, check_page_size
from drumbeat.admin.operator import Operator, Section
from drumbeat.admin.query import Query
from drumbeat.admin.status import state_counts
from drumbeat.admin.views import BatchPage, BatchView, Outcome, iso
from drumbeat.bridge import dual, on_engine
from drumbeat.engine import batches, census, control, ledger
from drumbeat.options import ENDED


def _view(batch: str, record: batches.Record, states: Mapping[str, int], now: float) -> BatchView:
    error = record.error_at(now)
    finished = record.is_finished and not error
    return {
        "id": batch,
        "name": record.name,
        "state": "incomplete" if error else "finished" if finished else "filling" if record.filler else "running",
        "counts": state_counts(states),
        "total": sum(states.values()),
        "ended": sum(states.get(state, 0) for state in ENDED),
        "skipped": record.skipped,
        "created": iso(record.created),
        "finished": iso(record.finished) if finished else None,
        "error": error or None,
        "then": record.then.options.name if record.then else None,
        "producer": record.producer or None,
    }


class Batches(Section):
    def __init__(self, operator: Operator) -> None:
        super().__init__(operator)
        self._jobs = Jobs(operator)

    @dual
    async def list(self, *, cursor: str | None = None, limit: int = 25) -> BatchPage:
        """Newest first."""
        check_page_size(limit)
        engine = self._app.engine
        found = await on_engine(census.newest_batches(engine, self._app.batch(cursor).id if cursor else "", limit + 1))
        tallies = await on_engine(census.batch_tallies(engine, found[:limit]))
        return {
            "batches": [
                _view(batch, record, tallies[batch].by_state(), engine.now()) for batch, record in found[:limit]
            ],
            "cursor": found[limit - 1][0] if len(found) > limit else None,
        }

    async def _record(self, batch_id: str) -> batches.Record:
        return await on_engine(batches.require(self._app.engine, self._app.batch(batch_id).id))

    @dual
    async def show(self, batch_id: str) -> BatchView:
        engine, record = self._app.engine, await self._record(batch_id)
        tally = await on_engine(ledger.total(engine, batch_id, record.shards))
        return _view(batch_id, record, tally.by_state(), engine.now())

    @dual
    async def retry(self, batch_id: str, *, dry_run: bool = False, progress: control.Report | None = None) -> Outcome:
        """Run its failed jobs again, and no others."""
        await self._record(batch_id)
        return await self._jobs.retry.inline(Query(batch=batch_id), dry_run=dry_run, progress=progress)

    @dual
    async def cancel(self, batch_id: str, *, dry_run: bool = False) -> Outcome:
        """Cancel its unfinished jobs, and stop whatever is filling it."""
        await self._record(batch_id)
        engine = self._app.engine
        if dry_run:
            return await self._jobs.cancel.inline(Query(batch=batch_id), dry_run=True)
        with self._acting("cancel batch", batch=batch_id) as done:
            done["count"] = count = await on_engine(control.cancel_batch(engine, batch_id))
        return {"count": count, "at_least": False, "dry_run": False, "as_of": iso(engine.now())}
