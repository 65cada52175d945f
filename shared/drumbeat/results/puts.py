"""Creating, replacing, forcing and deleting rows, on the engine loop."""

from collections.abc import Mapping
from typing import NamedTuple

from drumbeat.engine.core import Engine
from drumbeat.results import columns, keys
from drumbeat.results.store import Change, store_of
from drumbeat.storage.ports import ANY_ETAG, Entity, Fields, Value, Write
from drumbeat.times import moment


class Put(NamedTuple):
    """`repeatable` marks a job's first try, in this run, at creating this row."""

    fields: Fields
    etag: str | None = None
    repeatable: bool = False


async def put(engine: Engine, table: str, puts: Mapping[str, Put], force: bool, job: str | None) -> dict[str, Entity]:
    """The rows as written. A key that conflicted is left out."""
    store = store_of(engine, table)
    await store.prepare()
    now = engine.now()
    forcing: dict[str, Value] = {columns.FORCED_AT: moment(now), **({columns.FORCED_BY: job} if job else {})}
    current = await store.get_many(key for key, one in puts.items() if one.etag is not None)
    changes = []
    for key, (fields, etag, _) in puts.items():
        row_key = keys.row_key(key)
        if force:
            changes.append(Change(key, Write("upsert", row_key, {**fields, **forcing})))
        elif etag is None:
            changes.append(
                Change(key, Write("insert", row_key, {**fields, columns.CREATED_BY: job} if job else fields))
            )
        elif (row := current.get(key)) and row.etag == etag:
            changes.append(Change(key, Write("replace", row_key, {**fields, **columns.forcing(row.fields)}, etag)))
    outcomes = await store.commit(changes)
    written = {}
    for change in changes:
        (etag, found), write = outcomes[change.key], change.write
        if etag is not None:
            written[change.key] = Entity(write.key, dict(write.fields), etag, now)
        elif puts[change.key].repeatable and found and found.fields == write.fields:
            written[change.key] = found  # An earlier run of this job made this very row.
    return written


async def delete(engine: Engine, table: str, key: str, etag: str | None) -> bool:
    """False if the row was missing, or was not the version that `etag` names."""
    store = store_of(engine, table)
    await store.prepare()
    if etag is not None and not ((row := await store.get(key)) and row.etag == etag):
        return False
    change = Change(key, Write("delete", keys.row_key(key), etag=etag or ANY_ETAG))
    return (await store.commit([change]))[key].etag is not None
