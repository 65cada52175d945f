"""The table port over Table storage."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from azure.core import MatchConditions
from azure.data.tables import EdmType, EntityProperty, TableEntity, UpdateMode

from drumbeat.storage import limits
from drumbeat.storage.azure.failures import Absent
from drumbeat.storage.azure.link import UNTRACED, Link
from drumbeat.storage.ports import ANY_ETAG, MAX_PAGE, Condition, Entity, Page, Refused, Value, Write

_OPERATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "insert": ("create", {"response_preference": "return-no-content"}),  # Or the row is sent back.
    "replace": ("update", {"mode": UpdateMode.REPLACE}),
    "merge": ("update", {"mode": UpdateMode.MERGE}),
    "upsert": ("upsert", {"mode": UpdateMode.REPLACE}),
    "upmerge": ("upsert", {"mode": UpdateMode.MERGE}),
    "delete": ("delete", {}),
}


class AzureTable:
    def __init__(self, link: Link, name: str) -> None:
        limits.check_table_name(name)
        self._link = link
        self._name = name

    async def get(self, partition: str, key: str, select: Sequence[str] | None = None) -> Entity | None:
        limits.check_key(partition)
        limits.check_key(key)
        client = self._link.clients.table(self._name)
        try:
            row = await self._link.request(
                "table", "get", lambda: client.get_entity(partition, key, select=_columns(select), **UNTRACED)
            )
        except (Absent, Refused):
            return None
        return _entity(row)

    async def write(self, partition: str, writes: Sequence[Write]) -> list[str]:
        if not writes:
            return []
        size = limits.check_writes(partition, writes)
        client = self._link.clients.table(self._name)

        async def send() -> list[Any]:
            operations = [_operation(partition, write) for write in writes]
            if len(operations) > 1:
                return await client.submit_transaction(operations, **UNTRACED)
            verb, row, options = operations[0]
            return [await getattr(client, f"{verb}_entity")(row, **options, **UNTRACED)]

        kind = writes[0].kind if len(writes) == 1 else "transact"
        small = len(writes) <= 10 and size < 32_000
        replies = await self._link.request_creating("table", kind, send, self._name, client.create_table, small)
        return ["" if w.kind == "delete" else reply["etag"] for w, reply in zip(writes, replies, strict=True)]

    async def query(
        self,
        partition: str,
        start: str,
        stop: str | None,
        *,
        limit: int = MAX_PAGE,
        select: Sequence[str] | None = None,
        where: Sequence[Condition] = (),
        more: object | None = None,
    ) -> Page:
        limits.check_query(limit, where)
        terms = [("PartitionKey", "eq", partition), ("RowKey", "ge", start), ("RowKey", "lt", stop), *where]
        terms = [term for term in terms if term[2] is not None]
        rows = self._link.clients.table(self._name).query_entities(
            " and ".join(f"{column} {comparison} @{n}" for n, (column, comparison, _) in enumerate(terms)),
            parameters={str(n): value for n, (_, _, value) in enumerate(terms)},
            results_per_page=limit,
            select=_columns(select),
            **UNTRACED,
        )
        pages: Any = rows.by_page(more)  # type: ignore[arg-type]  # A table's token is a dict.
        try:
            page = await self._link.request("table", "query", pages.__anext__, small=False)
        except Absent:
            return Page([], None)
        return Page([_entity(row) async for row in page], pages.continuation_token)


def _operation(partition: str, write: Write) -> tuple[str, dict[str, Any], dict[str, Any]]:
    verb, options = _OPERATIONS[write.kind]
    if verb in ("update", "delete") and write.etag != ANY_ETAG:
        options = options | {"etag": write.etag, "match_condition": MatchConditions.IfNotModified}
    row = {name: _stored(value) for name, value in write.fields.items()}
    return verb, {"PartitionKey": partition, "RowKey": write.key, **row}, options


def _stored(value: Value) -> object:
    wide = type(value) is int and value not in limits.INT32
    return EntityProperty(value, EdmType.INT64) if wide else value


def _columns(select: Sequence[str] | None) -> list[str] | None:
    return None if select is None else ["RowKey", "Timestamp", *select]


def _entity(row: TableEntity) -> Entity:
    row.pop("PartitionKey", None)
    key = row.pop("RowKey")
    fields = {name: _plain(value) for name, value in row.items() if value is not None}
    metadata: Any = row.metadata
    return Entity(key, fields, metadata["etag"], metadata["timestamp"].timestamp())


def _plain(value: Any) -> Any:
    if isinstance(value, EntityProperty):
        return value.value
    return datetime.combine(value, value.timetz()) if isinstance(value, datetime) else value
