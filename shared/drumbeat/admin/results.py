"""Result tables, to look at."""

from datetime import datetime

from drumbeat.admin.jobs import check_page_size
from drumbeat.admin.operator import Section
from drumbeat.admin.views import ResultPage, ResultRow, ResultTable, iso
from drumbeat.bridge import dual, on_engine
from drumbeat.errors import InvalidArgument, NotFound
from drumbeat.options import suggestion
from drumbeat.results import columns, keys
from drumbeat.results.columns import Layout
from drumbeat.results.store import store_of
from drumbeat.storage.ports import Entity


def _view(layout: Layout[object], key: str, row: Entity) -> ResultRow:
    """A row that no longer fits its model hides no other."""
    try:
        value, error = layout.codec.display(layout.codec.encode(layout.value(columns.to_cells(row.fields)))), None
    except InvalidArgument as unfit:
        value, error = None, str(unfit)
    forced_at, forced_by = row.fields.get(columns.FORCED_AT), row.fields.get(columns.FORCED_BY)
    return {
        "key": key,
        "value": value,
        "error": error,
        "etag": row.etag,
        "updated_at": iso(row.timestamp),
        "forced": forced_at is not None,
        "forced_at": iso(forced_at) if isinstance(forced_at, datetime) else None,
        "forced_by": str(forced_by) if forced_by else None,
    }


class Results(Section):
    def tables(self) -> list[ResultTable]:
        return [{"name": name, "model": t.model.__name__} for name, t in sorted(self._app.result_tables.items())]

    def _layout(self, table: str) -> Layout[object]:
        if table not in (known := self._app.result_tables):
            raise NotFound(f"The app declares no result table {table!r:.80}. {suggestion(table, known)}")
        return Layout(table, known[table].model)

    @dual
    async def rows(self, table: str, *, prefix: str = "", cursor: str | None = None, limit: int = 50) -> ResultPage:
        """In key order."""
        layout, engine = self._layout(table), self._app.engine
        check_page_size(limit)
        keys.check(prefix, "prefix=")
        if cursor is not None:
            keys.check(cursor, "cursor=")
            if not cursor.startswith(prefix):
                raise InvalidArgument(f"{cursor!r:.80} is not a cursor of this search. Pass the last page's.")
        found: list[tuple[str, Entity]] = []

        async def fill() -> None:
            async for page in store_of(engine, table).pages(prefix, cursor, limit + 1):
                found.extend(page)
                if len(found) > limit:
                    return

        await on_engine(fill())
        return {
            "rows": [_view(layout, key, row) for key, row in found[:limit]],
            "cursor": found[limit - 1][0] if len(found) > limit else None,
        }

    @dual
    async def row(self, table: str, key: str) -> ResultRow:
        layout, engine = self._layout(table), self._app.engine
        keys.check(key)

        async def read() -> Entity | None:
            return await store_of(engine, table).get(key)

        if row := await on_engine(read()):
            return _view(layout, key, row)
        raise NotFound(f"Result table {table!r} has no key {key!r}.")
