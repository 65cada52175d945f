"""The rows themselves: each job in exactly one, with exact lists and counts, and nothing left after retention."""

from collections import Counter
from contextlib import suppress

from drumbeat.engine import batches, documents, keys, layout, ledger, lists, young
from drumbeat.engine.ids import SHARDS
from drumbeat.engine.span import read_span

_LASTING = ("k|", layout.WATERMARK, layout.DELTAS)


def _rows(world, engine, shard, prefix=""):
    table = world.storage.table(engine.names.jobs_table)
    rows, more = [], None
    while True:
        request = table.query(layout.partition(shard), prefix or " ", prefix + "~", more=more)
        try:
            while True:
                request.send(None)
        except StopIteration as answered:
            rows += answered.value.rows
            if (more := answered.value.more) is None:
                return rows


def _spans(world, engine, shard):
    return [read_span(shard, row) for row in _rows(world, engine, shard, layout.SPANS)]


def unfinished(world, engine):
    found = []
    for shard in SHARDS:
        for span in _spans(world, engine, shard):
            # A schedule's newest job may still be on its way.
            if not span.head.has_ended and span.head.scheduled_for < world.now - 100:
                found.append(span.head)
        records = (documents.read(row, batches.Record) for row in _rows(world, engine, shard, layout.BATCHES))
        found += [record for record in records if not record.is_finished or record.then_group]
    return found


def check_rows(world, judge):
    engine, counted = judge.engine, Counter()
    for shard in SHARDS:
        spans, rows = _spans(world, engine, shard), _rows(world, engine, shard)
        jobs = [span.job_id(item.position) for span in spans for item in span.items]
        assert len(jobs) == len(set(jobs)), "A job is in two rows."
        for span in spans:
            positions = [item.position for item in span.items]
            assert positions == sorted(positions) and positions[0] >= layout.start_of(span.key), "A job is misplaced."
        entries = {row.key for row in rows if row.key[0] in "lx" and "|s|" in row.key and "|range|" not in row.key}
        assert entries == {entry for span in spans for entry in lists.entries(span.key, span.head)}, "Lists are off."
        seated = [row.key for row in rows if row.key.startswith("k|") and keys.holders(row)]
        assert not seated, f"Guarantee 4: keys are stuck: {seated}"
        oldest_young = world.finish(judge, young.boundary(engine, shard))
        for span in spans:
            if span.head.listed or span.key >= oldest_young:
                counted[span.head.name, span.head.queue, span.head.state] += len(span.items)
    assert world.finish(judge, ledger.total(engine)).jobs == counted, "The ledger is off."


def check_retention(world, judge):
    app = judge.app
    for schedule in world.finish(judge, app.schedules.list.aio()):
        world.finish(judge, app.schedules.remove.aio(schedule.id))
    with suppress(Exception):
        world.finish(judge, app.find(job="minutely").cancel.aio())
    for _ in range(5):
        world.run(4000)
        world.finish(judge, app.host.tick())
    world.finish(judge, app.host.tick())
    for shard in SHARDS:
        running = {span.key for span in _spans(world, judge.engine, shard) if span.head.name == "minutely"}
        left = [row.key for row in _rows(world, judge.engine, shard) if not row.key.startswith(_LASTING)]
        left = [key for key in left if key != layout.TOTALS and not key.startswith("f|")]
        assert not [key for key in left if not any(key.endswith(span) for span in running)], f"Never purged: {left}"
