"""Keys and values, through Azurite and as the plain SDK sees them."""

import math
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import pytest
from azure.data.tables import EdmType, TableClient, UpdateMode
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, RootModel, SecretStr

from drumbeat import ConfigurationError, InvalidArgument
from drumbeat.codec.sameness import difference
from drumbeat.results import keys
from drumbeat.storage.limits import check_key

WHEN = datetime(2027, 1, 2, 3, 4, 5, 678901, UTC)
KEYS = ["a/b", "a_b", "a.b", "a.", "x#1", "O'Brien", "a',b", "😀" * 200, "/" * 200, "", " ", "%2F+?\\", "\0\x7f\uffff"]


class Colour(Enum):
    RED = "red"


class Part(BaseModel):
    price: Decimal


class Everything(BaseModel):
    number: int = 0
    Number: int = 1
    ratio: float = 0
    on: bool = True
    text: str = Field("", alias="label")
    timestamp: datetime = WHEN
    day: date = date(2027, 1, 2)
    id: UUID = UUID(int=7)
    price: Decimal = Decimal("0.10")
    blob: bytes = b"\xff\xfe"
    colour: Colour = Colour.RED
    parts: list[Part] = []
    maybe: int | None = 5
    etag: Any = "mine"
    token: SecretStr = SecretStr("s")


VALUES = [
    Everything(),
    Everything(number=2**31, ratio=1e300, label="x" * 32_768, maybe=None, etag={"a": [None]}),
    Everything(number=1970670598291982290, ratio=-0.0, label="😀" * 16_385, etag="123", blob=b""),
    Everything(number=-(2**80), ratio=math.nan, label="x" * 200_000, etag=1.0, timestamp=datetime(2027, 1, 2)),
    Everything(ratio=-math.inf, timestamp=WHEN.astimezone(timezone(timedelta(hours=2))), blob=bytes(70_000)),
    Everything(label="null\0\n", timestamp=datetime.min.replace(tzinfo=UTC), parts=[Part(price="1.50")] * 3000),
    Everything(timestamp=WHEN.replace(microsecond=0), label="2027-01-02T03:04:05Z", parts=[Part(price="1E+3")]),
]


@dataclass
class Count:
    n: int


def test_values_come_back_exactly(jobs, azure_env):
    table = jobs.results("Everything", Everything)
    table.put_many({str(number): value for number, value in enumerate(VALUES)})
    for number, value in enumerate(VALUES):
        assert difference(value, table.get(str(number)).value) is None
        table.update(str(number), lambda old: old)
        assert difference(value, table.get(str(number)).value) is None


def test_the_plain_sdk_sees_typed_columns_and_its_edits_are_read(jobs, azure_env, azurite):
    table = jobs.results("Everything", Everything)
    table.put("site-1/x", Everything(number=2**40, ratio=2, label="Zoë", parts=[Part(price="1.50")]))
    with TableClient.from_connection_string(azurite.connection_string, jobs.names.results_table("Everything")) as sdk:
        (row,) = sdk.query_entities("drumbeat_key ge ''")
        assert tuple(row["number"]) == (2**40, EdmType.INT64)
        assert (row["drumbeat_key"], row["text"], row["on"], row["Number"]) == ("site-1/x", "Zoë", True, 1)
        assert (row["timestamp"], row["id"], row["blob"], row["price"]) == (WHEN, UUID(int=7), b"\xff\xfe", "0.10")
        assert (repr(row["ratio"]), row["parts"]) == ("2.0", '[{"price":"1.50"}]')
        assert "drumbeat_exact" not in row
        sdk.update_entity({"PartitionKey": row["PartitionKey"], "RowKey": row["RowKey"], "number": 3}, UpdateMode.MERGE)
    assert table.get("site-1/x").value.number == 3


def test_every_key_works_stays_distinct_and_shows_as_typed(jobs, azure_env):
    table = jobs.results("Counts", Count)
    rows = table.put_many({key: Count(0) for key in KEYS})
    for number, key in enumerate(KEYS):
        table.put(key, Count(number), etag=rows[key].etag)
    assert [(key, row.value.n) for key, row in table.items()] == sorted((key, n) for n, key in enumerate(KEYS))
    assert [key for key, _ in table.items(prefix="a.")] == ["a.", "a.b"]
    assert [key for key, _ in table.items(prefix="a/")] == ["a/b"]
    assert all(table.delete(key) for key in KEYS)
    assert list(table.items()) == []


TEXT = st.text(st.sampled_from("\0\x1f !\"#$%&'+,-./0>?@[\\]~\x7f\x9f\xa0\ud7fe\ud7ff\ue000\uff0f\uffff😀"), max_size=3)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(TEXT, min_size=20, max_size=20), TEXT)
def test_row_keys_keep_order_and_prefixes(tails, prefix):
    def units(text):
        return text.encode("utf-16-be")

    some = {*tails, *(prefix + tail for tail in tails), *(prefix[:-1] + tail for tail in tails)}
    assert sorted(some, key=lambda key: units(keys.row_key(key))) == sorted(some)
    assert len(set(map(keys.row_key, some))) == len(some)
    start, stop = keys.row_range(prefix)
    for key in some:
        check_key(keys.row_key((key * 200)[:200]))
        assert (units(start) <= units(keys.row_key(key)) < units(stop)) == key.startswith(prefix)


def test_update_keeps_what_its_model_does_not_know(jobs, h):
    class Inner(BaseModel):
        a: int

    class NewInner(Inner):
        b: Decimal

    class Old(BaseModel):
        model_config = ConfigDict(extra="forbid")
        n: int
        inner: Inner
        by_name: dict[str, int]

    class New(Old):
        inner: NewInner
        long: str
        nothing: int | None = 1
        zoned: datetime

    zoned = WHEN.astimezone(timezone(timedelta(hours=2)))
    value = New(n=1, inner=NewInner(a=1, b="0.10"), by_name={"x": 1}, long="x" * 40_000, nothing=None, zoned=zoned)
    jobs.results("Rows", New).put("k", value)
    jobs.results("Rows", Old).update("k", lambda old: Old(n=old.n + 1, inner=Inner(a=2), by_name={"y": 2}))
    expected = value.model_copy(update={"n": 2, "inner": NewInner(a=2, b="0.10"), "by_name": {"y": 2}})
    assert difference(expected, jobs.results("Rows", New).get("k").value) is None


def test_extra_fields_may_have_any_name(jobs, h):
    class Open(BaseModel):
        model_config = ConfigDict(extra="allow")

    value = Open(**{"a-b,c": None, "RowKey": "x", "drumbeat_key": 1, **{f"f{n}": n for n in range(300)}})
    table = jobs.results("Open", Open)
    table.put("k", value)
    assert table.get("k").value == value


@pytest.mark.parametrize(
    ("name", "model", "named"),
    [
        ("site-metrics", Count, "letters or digits"),
        ("counts", Count, "one table"),
        ("Rows", dict, "pydantic model or a dataclass"),
        ("Rows", Count(1), "pydantic model or a dataclass"),
        ("Rows", RootModel[int], "pydantic model or a dataclass"),
        ("Rows", make_dataclass("M", [("RowKey", str)]), "RowKey"),
        ("Rows", make_dataclass("M", [("drumbeat_key", str)]), "drumbeat_key"),
        ("Rows", make_dataclass("M", [(f"f{n}", int) for n in range(241)]), "241 fields"),
    ],
)
def test_a_bad_declaration_is_refused(jobs, name, model, named):
    jobs.results("Counts", Count)
    with pytest.raises(ConfigurationError, match=named):
        jobs.results(name, model)
    assert list(jobs.result_tables) == ["Counts"]


def test_a_row_that_no_longer_fits_its_model_is_named(jobs, h):
    jobs.results("Rows", Everything).put("k", Everything())
    with pytest.raises(InvalidArgument, match=r"Key 'k'.*at n, Field required"):
        jobs.results("Rows", Count).get("k")
