import json
import math
import os
import sqlite3
import subprocess
import sys
import traceback
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar, Unpack
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, PrivateAttr, Secret, SecretBytes, SecretStr
from typing_extensions import TypedDict

from drumbeat.codec import MASK, MAX_VALUE_BYTES, Signature, ValueCodec, display_unknown
from drumbeat.errors import ConfigurationError, InvalidArgument

PARIS = ZoneInfo("Europe/Paris")
PASSWORD = "hunter2-hunter2"
T = TypeVar("T")
quick = settings(max_examples=60, deadline=None, database=None)


class Colour(Enum):
    RED = "red"


class Level(IntEnum):
    LOW = 1


class Word(StrEnum):
    YES = "yes"


class Pet(BaseModel):
    name: str


class Dog(Pet):
    breed: str


class Twin(BaseModel):
    name: str


class Box(BaseModel, Generic[T]):
    held: T


class Order(BaseModel, extra="forbid"):
    order_id: int = Field(alias="orderId")
    note: str = Field("", exclude=True)
    _cache: int = PrivateAttr(0)

    @pydantic.computed_field
    def double(self) -> int:
        return self.order_id * 2


class Loose(BaseModel, extra="allow"):
    pass


class Tree(BaseModel):
    children: list["Tree"] = []


class Cleaned(BaseModel):
    day: date
    tags: set[str]

    @pydantic.model_validator(mode="before")
    @classmethod
    def unchanged(cls, data):
        return data


class Login(BaseModel):
    user: str
    password: SecretStr


class Revealing(Login):
    @pydantic.field_serializer("password")
    def reveal(self, password):
        return password.get_secret_value()


@dataclass
class Point:
    x: float
    data: bytes = b""
    tags: frozenset[str] = field(default_factory=frozenset)


class Movie(TypedDict):
    year: int
    seen: date


class Pair(NamedTuple):
    left: int
    right: str


def taking(annotation):
    def job(value): ...

    job.__annotations__ = {"value": annotation, "return": annotation}
    return Signature(job, "job")


def carried(annotation, value):
    signature = taking(annotation)
    encoded = signature.encode((value,), {})
    json.dumps(signature.display(encoded), allow_nan=False)
    return signature.arguments(encoded)["value"]


def cached_order():
    order = Order(orderId=1)
    order._cache = 5
    return order


def nested(depth, width=1):
    value = []
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, 1970670598291982290),
        (int, -(10**400)),
        (str, "Zoë <&> 日本 \0"),
        (None, None),
        (Decimal, Decimal("0.10")),
        (UUID, UUID(int=7)),
        (datetime, datetime(2027, 1, 2, 3, 4, 5, 678901, UTC)),
        (datetime, datetime(2027, 1, 2)),
        (date | datetime, datetime(2027, 1, 2)),
        (datetime | date, date(2027, 1, 2)),
        (dict[datetime, int], {datetime(2027, 1, 2): 1}),
        (time, time(1, 2, 3, 4)),
        (timedelta, timedelta(days=-400, microseconds=1)),
        (Path, Path("a/b")),
        (bytes, b"\xff\x00"),
        (float, -0.0),
        (float, math.nan),
        (list[float], [math.inf, -math.inf]),
        (Box[float], Box[float](held=math.nan)),
        (Box[bytes], Box[bytes](held=b"\xff")),
        (Colour, Colour.RED),
        (Level, Level.LOW),
        (Literal["a", 1], 1),
        (NewType("UserId", int), 3),
        (int | str, "5"),
        (int | float, 5),
        (list[int] | list[str], ["5"]),
        (set[int] | list[str], ["b", "a"]),
        (Pet | Dog, Dog(name="a", breed="b")),
        (tuple[int, str], (1, "a")),
        (dict[int, str], {2: "b", 1: "a"}),
        (dict[str, int], {"b": 1, "a": 2}),
        (deque[int], deque([1])),
        (Sequence[int], [1]),
        (Iterable[int], [1]),
        (Any, {"b": [1, 2.0, None, True, 2**70], "a": {}}),
        (Any, nested(90)),
        (dict, {"a": [1]}),
        (Order, Order(orderId=1, note="kept")),
        (Loose, Loose(more=[1])),
        (Tree, Tree(children=[Tree()])),
        (Cleaned, Cleaned(day=date(2027, 1, 2), tags={"a"})),
        (Point, Point(math.inf, b"\xff", frozenset("a"))),
        (Movie, {"year": 1999, "seen": date(2027, 1, 2)}),
        (Pair, Pair(1, "a")),
    ],
    ids=lambda part: ascii(part)[:30],
)
def test_a_value_comes_back_with_its_type(annotation, value):
    assert repr(carried(annotation, value)).replace("TzInfo(0)", "datetime.timezone.utc") == repr(value)
    signature = taking(annotation)
    assert type(signature.decode_result(signature.encode_result(value))) is type(value)


def test_an_int_passes_for_a_float():
    assert repr(carried(float, 5)) == "5.0"
    assert repr(carried(list[float], [5, 1.5])) == "[5.0, 1.5]"


@pytest.mark.parametrize("fold", [0, 1])
@pytest.mark.parametrize("day", [(2023, 7, 1), (2023, 10, 29), (2023, 3, 26), (1890, 1, 1)])
def test_a_zoned_time_comes_back_equal(day, fold):
    moment = datetime(*day, 2, 30, 0, 1, PARIS, fold=fold)
    received = carried(Box[datetime], Box[datetime](held=moment)).held
    assert (received, received.utcoffset()) == (moment, moment.utcoffset())


@pytest.mark.parametrize(
    ("annotation", "value", "cause"),
    [
        (int, "5", "does not fit int"),
        (int, True, "int"),
        (int, 5.0, "int"),
        (int, None, "does not fit int"),
        (bool, 1, "bool"),
        (float, True, "float"),
        (float, 2**53 + 1, "would become"),
        (str, Word.YES, "Word would become str"),
        (Colour, "red", "str would become Colour"),
        (date, datetime(2027, 1, 2), "date"),
        (list[int], [1, True], "at 1"),
        (list[int], (1,), "tuple would become list"),
        (dict[str, int], OrderedDict(a=1), "OrderedDict would become dict"),
        (Annotated[int, Field(gt=0)], 0, "greater than 0"),
        (Annotated[int, pydantic.AfterValidator(lambda n: n + 1)], 1, "1 would become 2"),
        (None, 5, "None"),
        (Any, (1, 2), "Annotate its type"),
        (Any, {"a": [datetime(2027, 1, 2)]}, "at a.0, datetime would become str"),
        (Any, {1: "a"}, "int would become str"),
        (Any, math.nan, "float would become"),
        (Any, object(), "cannot be written"),
        (str | UUID, str(UUID(int=1)), "str would become UUID"),
        (list[int] | tuple[int, ...], (1,), "tuple would become list"),
        (Pet | Twin, Twin(name="a"), "Twin would become Pet"),
        (list[Pet], [Dog(name="a", breed="b")], "Dog would become Pet"),
        (Pet, {"name": "a"}, "dict would become Pet"),
        (Order, cached_order(), "at _cache"),
        (Loose, Loose(more=(1,)), "tuple would become list"),
        (str, "a\ud800", "surrogate"),
        (Pet, Pet.model_construct(name="\ud800"), "surrogate"),
        pytest.param(int, 10**5000, "4,300 digits", id="huge int"),
        pytest.param(Any, nested(100_000), "100 levels", id="deep"),
        pytest.param(Any, nested(60, width=2), "256 KiB", id="doubling"),
        pytest.param(list[str], ["x" * 200_000] * 100_000, "256 KiB", id="20 GB"),
        pytest.param(Pet, Pet(name="x" * 2_000_000), "256 KiB", id="large model"),
    ],
    ids=lambda part: ascii(part).partition(" at 0x")[0][:30],
)
def test_a_value_that_would_change_is_refused(annotation, value, cause):
    with pytest.raises(InvalidArgument, match="Argument 'value' of job 'job'") as refusal:
        taking(annotation).encode((value,), {})
    assert cause in str(refusal.value)
    assert len(str(refusal.value).encode()) < 500


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(InvalidArgument, match="contains itself"):
        carried(Any, loop)


def test_an_iterator_is_refused_unread():
    numbers = iter([1, 2])
    with pytest.raises(InvalidArgument, match="only once"):
        carried(dict[str, Iterable[int]], {"a": numbers})
    assert list(numbers) == [1, 2]


def test_limits_count_bytes_of_json():
    def job(a: str, b: str = "") -> str: ...

    signature = Signature(job, "job")
    largest = "x" * (MAX_VALUE_BYTES - 2)
    assert signature.arguments(signature.encode((largest, "y" * 100_000), {}))["a"] == largest
    for text in (largest + "x", "😀" * 65_537):
        with pytest.raises(InvalidArgument, match=r"Argument 'a'.*256 KiB"):
            signature.encode((text,), {})
        with pytest.raises(InvalidArgument, match=r"The result of job 'job'.*256 KiB"):
            signature.encode_result(text)
    with pytest.raises(InvalidArgument, match=r"384 KiB.*'b'"):
        signature.encode(("x" * 150_000, largest), {})


def every_kind(a: int, b: int = 2, /, c: int = 3, *rest: date, d: int, e: int = None, **more: Decimal):  # noqa: RUF013
    return a, b, c, rest, d, e, more


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((1,), {"d": 4}),
        ((1,), {"d": 4, "c": 9, "e": None}),
        ((1, 5, 6, date(2027, 1, 2)), {"d": 4}),
        ((1,), {"d": 4, "z": Decimal(1), "a": Decimal(2), "rest": Decimal(3), "more": Decimal(4)}),
    ],
)
def test_every_kind_of_parameter_is_passed_on(args, kwargs):
    signature = Signature(every_kind, "job")
    positional, named = signature.decode(signature.encode(args, kwargs))
    assert every_kind(*positional, **named) == every_kind(*args, **kwargs)


def test_text_reaches_every_kind_of_parameter():
    signature = Signature(every_kind, "job")
    values = signature.parse({"a": "1", "c": "", "rest": '["2027-01-02"]', "d": "4", "z": "0.10"})
    args, kwargs = signature.decode(signature.encode_named(values))
    assert every_kind(*args, **kwargs) == (1, 2, 3, (date(2027, 1, 2),), 4, None, {"z": Decimal("0.10")})


def test_unpacked_keywords():
    def job(**movie: Unpack[Movie]): ...

    signature = Signature(job, "job")
    values = signature.parse({"year": "1999", "seen": "2027-01-02"})
    assert signature.decode(signature.encode((), values)) == ((), {"year": 1999, "seen": date(2027, 1, 2)})


@pytest.mark.parametrize(
    ("args", "kwargs", "cause"),
    [((), {}, "missing.*'a'"), ((1, 2), {}, "too many"), ((1,), {"a": 1}, "multiple"), ((1,), {"z": 1}, "'z'")],
)
def test_a_call_that_python_would_refuse_is_refused(args, kwargs, cause):
    with pytest.raises(InvalidArgument, match=cause):
        Signature(lambda a, *, b=1: None, "job").encode(args, kwargs)


def test_equal_calls_have_one_identity():
    def job(a: float, b: dict[str, int], c: int = 3): ...

    signature = Signature(job, "job")

    def identity(*args, **kwargs):
        return signature.identity(signature.encode(args, kwargs))

    first = identity(1.0, {"x": 1, "y": 2})
    assert first == identity(c=3, b={"y": 2, "x": 1}, a=1)
    assert first != identity(1.0, {"x": 1, "y": 2}, 4)


def test_sets_are_stored_alike_in_every_process_and_plain_jobs_need_no_pydantic():
    program = """if True:
        import sys
        from drumbeat.codec import Signature, ValueCodec
        def job(i: int, names: list[str] | None = None) -> int: ...
        Signature(job, "job").encode((1, ["a"]), {})
        assert "drumbeat.codec.typed" not in sys.modules
        import pydantic
        Tagged = pydantic.create_model("Tagged", tags=set[frozenset[str]])
        print(ValueCodec(Tagged, "it").encode(Tagged(tags={frozenset("abcdef"), frozenset("xyz")})))
    """
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": hashing})
        for hashing in "12"
    }
    assert len(outputs) == 1


def test_another_version_of_the_function():
    def old(a: str): ...
    def added(a: str, b: int = 2): ...
    def required(a: str, b: int): ...
    def renamed(z: str = ""): ...
    def retyped(a: int): ...

    encoded = Signature(old, "job").encode(("5",), {})
    assert Signature(added, "job").arguments(encoded) == {"a": "5", "b": 2}
    for function, name in [(required, "'b'"), (renamed, "'a'"), (retyped, "'a'")]:
        with pytest.raises(InvalidArgument, match=name):
            Signature(function, "job").decode(encoded)
        assert Signature(function, "job").display(encoded) == {"a": "5"}
    with pytest.raises(InvalidArgument, match="not a JSON object"):
        Signature(old, "job").decode(b"not a job")


@pytest.mark.parametrize(
    ("annotation", "value", "shown"),
    [
        (SecretStr, SecretStr(PASSWORD), MASK),
        (SecretBytes, SecretBytes(b"\xff"), MASK),
        (Secret[int], Secret[int](5), MASK),
        (SecretStr | None, None, None),
        (int | SecretStr, 5, 5),
        (dict[str, list[SecretStr]], {"a": [SecretStr(PASSWORD)]}, {"a": [MASK]}),
        (Login, Login(user="a", password=PASSWORD), {"user": "a", "password": MASK}),
        (Revealing, Revealing(user="a", password=PASSWORD), {"user": "a", "password": MASK}),
        (Order, Order(orderId=1, note=PASSWORD), {"order_id": 1, "note": MASK}),
    ],
)
def test_a_secret_reaches_the_job_and_is_never_shown(annotation, value, shown):
    signature = taking(annotation)
    encoded = signature.encode((value,), {})
    assert signature.decode(encoded) == ((), {"value": value})
    assert signature.parameters[0].secret
    assert signature.display(encoded) == {"value": shown}
    assert signature.display_result(signature.encode_result(value)) == shown
    assert display_unknown(encoded) == Signature(lambda: None, "job").display(encoded) == {"value": MASK}


def quoting(secret):
    raise ValueError(f"{secret.get_secret_value()} is too weak")


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: carried(SecretStr, PASSWORD),
        lambda: carried(str, SecretStr(PASSWORD)),
        lambda: carried(Any, [Login(user="a", password=PASSWORD)]),
        lambda: carried(Login, {"user": "a", "password": PASSWORD}),
        lambda: carried(Annotated[SecretStr, pydantic.AfterValidator(quoting)], SecretStr(PASSWORD)),
        lambda: carried(Secret[dict[str, int]], Secret({PASSWORD: "a"})),
        lambda: taking(Login).parse({"value": json.dumps({"password": PASSWORD})}),
        lambda: taking(int).decode(taking(SecretStr).encode((SecretStr(PASSWORD),), {})),
    ],
)
def test_no_error_holds_a_secret(attempt):
    with pytest.raises(InvalidArgument) as refusal:
        attempt()
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    ("annotation", "text", "value"),
    [
        (str, "007", "007"),
        (str, "", ""),
        (str | None, "null", "null"),
        (int, "007", 7),
        (int | None, "", None),
        (int | None, "null", None),
        (bool, "false", False),
        (Decimal, "0.10", Decimal("0.10")),
        (Level, "1", Level.LOW),
        (Literal[1, 2], "2", 2),
        (bytes, "hi", b"hi"),
        (datetime, "2027-01-02T03:04:05Z", datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)),
        (SecretStr, "007", SecretStr("007")),
        (tuple[int, str], '[1, "a"]', (1, "a")),
        (Order, '{"orderId": 1}', Order(orderId=1)),
        (Order, '{"order_id": 1}', Order(orderId=1)),
        (Any, "007", "007"),
        (Any, "[7]", [7]),
    ],
)
def test_values_from_text(annotation, text, value):
    parsed = taking(annotation).parse({"value": text})["value"]
    assert (type(parsed), carried(annotation, parsed)) == (type(value), value)


@pytest.mark.parametrize("texts", [{"value": "1, 2"}, {"value": '["a"]'}, {"value": ""}, {"other": "1"}])
def test_bad_text_names_its_parameter(texts):
    with pytest.raises(InvalidArgument, match=repr(*texts)):
        taking(list[int]).parse(texts)


def test_parameters():
    described = [(p.name, p.required, p.default, p.gathers) for p in Signature(every_kind, "job").parameters]
    assert described[:2] == [("a", True, None, None), ("b", False, 2, None)]
    assert described[3] == ("rest", False, None, "args")


@pytest.mark.parametrize("annotation", [sqlite3.Connection, Callable[[], int], list[Iterator[int]], type[Pet]])
def test_what_is_never_data_is_refused_at_declaration(annotation):
    with pytest.raises(ConfigurationError, match="Argument 'value' of job 'job'"):
        taking(annotation)


def test_a_producer_may_declare_what_it_yields():
    def rooms() -> Iterator[dict]:
        yield {}

    assert Signature(rooms, "rooms", returns=str).encode_result("batch") == b'"batch"'


def test_forward_references(monkeypatch):
    class Local(BaseModel):
        n: int

    def job(a: "Later", b: "list[Local]"): ...  # noqa: F821

    signature = Signature(job, "job")
    with pytest.raises(ConfigurationError, match=r"'a'.*'Later'"):
        signature.encode((Pet(name="a"), []), {})
    monkeypatch.setitem(globals(), "Later", Pet)
    values = {"a": Pet(name="a"), "b": [Local(n=1)]}
    assert signature.arguments(signature.encode((), values)) == values


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
anything = st.recursive(
    scalars | st.binary(max_size=3) | st.dates() | st.decimals() | st.uuids(),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(scalars, inner, max_size=3),
    max_leaves=5,
)
codecs = [
    ValueCodec(annotation, "It")
    for annotation in (Any, int, str, list, dict[int, Any], bytes | date | Decimal | None, tuple[str | UUID])
]


@seed(1)
@settings(quick, max_examples=200)
@given(anything)
def test_any_value_comes_back_the_same_or_is_refused(value):
    for codec in codecs:
        try:
            encoded = codec.encode(value)
        except InvalidArgument:
            continue
        assert repr(codec.decode(encoded)) == repr(value)


@pytest.mark.parametrize(
    "annotation", [dict[str, list[int | None]], set[UUID], dict[int, bytes], tuple[date, timedelta, datetime]]
)
@seed(2)
@quick
@given(data=st.data())
def test_every_value_of_a_type_is_accepted(annotation, data):
    value = data.draw(st.from_type(annotation))
    codec = ValueCodec(annotation, "It")
    assert codec.decode(codec.encode(value)) == value


def test_pydantic_can_still_be_told_to_leave_a_models_own_serializer_aside():
    """The codec rests on pydantic-core's private `_use_prebuilt`. If this fails, hold pydantic back."""

    class Inner(BaseModel):
        raw: bytes
        hidden: str = Field(default="", exclude=True)

    codec, value = ValueCodec(list[Inner], "It"), [Inner(raw=b"\xff", hidden="kept")]
    assert codec.decode(codec.encode(value)) == value


class Address(BaseModel, frozen=True):
    city: str = "Lyon"
    floor: int | None = None


class Patch(BaseModel, extra="forbid"):
    name: str | None = None
    token: UUID = Field(default_factory=uuid4)
    tags: list[str] = []
    home: Address = Address()
    others: list[Address | Pet] = []


@dataclass
class Parcel:
    to: Address


class Route(TypedDict):
    start: Address
    end: Address


def call_taking(annotation):
    def job(value): ...

    job.__annotations__["value"] = annotation
    return Signature(job, "job")


def test_a_model_reaches_its_job_with_the_same_fields_set():
    sent = Patch(name=None, others=[Address(floor=None), Pet(name="Rex"), Address(city="Lyon")])
    sent.tags.append("changed in place")
    signature = call_taking(Patch)
    encoded = signature.encode((sent,), {})
    received = signature.decode(encoded)[1]["value"]
    assert received.model_dump(exclude_unset=True) == {
        "name": None,
        "others": [{"floor": None}, {"name": "Rex"}, {"city": "Lyon"}],
    }
    assert (received.token, received.tags, received.home.model_fields_set) == (sent.token, sent.tags, set())
    assert signature.display(encoded) == display_unknown(encoded) == {"value": sent.model_dump(mode="json")}


@pytest.mark.parametrize(
    ("annotation", "pack", "unpack"),
    [
        (tuple[Address, ...], tuple, list),
        (frozenset[Address], frozenset, lambda held: sorted(held, key=lambda address: address.city)),
        (list[Parcel], lambda pair: [Parcel(one) for one in pair], lambda held: [parcel.to for parcel in held]),
        (Route, lambda pair: {"end": pair[0], "start": pair[1]}, lambda held: [held["end"], held["start"]]),
        (Secret[list[Address]], Secret, Secret.get_secret_value),
    ],
)
def test_fields_set_are_kept_inside_any_container(annotation, pack, unpack):
    signature = call_taking(annotation)
    encoded = signature.encode((pack([Address(city="Agen"), Address(floor=2)]),), {})
    received = unpack(signature.arguments(encoded)["value"])
    assert [address.model_fields_set for address in received] == [{"city"}, {"floor"}]


def test_fields_set_survive_a_deploy_that_changes_the_model():
    class Later(BaseModel):
        added: Address = Address(floor=1)
        name: str | None = "another default"
        home: Address = Address()

    encoded = call_taking(Patch).encode((Patch(home=Address(floor=3)),), {})
    received = call_taking(Later).arguments(encoded)["value"]
    assert (received.name, received.model_dump(exclude_unset=True)) == (None, {"home": {"floor": 3}})


NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
LONG = "1." + "0" * 40


@pytest.mark.parametrize(
    ("annotation", "one", "equal", "other"),
    [
        (Address, Address(), Address(city="Lyon"), Address(city="Agen")),
        (Decimal, Decimal("0.1"), Decimal("0.10"), Decimal("0.11")),
        (Decimal, Decimal(100), Decimal("1E+2"), Decimal(10)),
        (Decimal | None, Decimal("-0.0"), Decimal(0), None),
        (Decimal, Decimal(LONG + "1"), Decimal(LONG + "10"), Decimal(LONG + "2")),
        (datetime, NOON, NOON.astimezone(PARIS), NOON.replace(tzinfo=None)),
        (datetime | int, NOON, NOON.astimezone(PARIS), 5),
        (datetime, datetime.min.replace(tzinfo=PARIS), datetime.min.replace(tzinfo=PARIS), NOON),
        (Box[set[Decimal]], *(Box[set[Decimal]](held={Decimal(n), Decimal(2)}) for n in ("1", "1.0", "3"))),
        (dict[datetime, str], {NOON: "0.1"}, {NOON.astimezone(PARIS): "0.1"}, {NOON: "0.10"}),
    ],
)
def test_equal_values_have_one_identity_however_they_are_spelt(annotation, one, equal, other):
    signature = call_taking(annotation)
    first, second, third = (signature.identity(signature.encode((value,), {})) for value in (one, equal, other))
    assert first == second != third


def test_a_default_in_another_spelling_is_still_the_default():
    def job(rate: Decimal = Decimal("0.50")): ...

    signature = Signature(job, "job")
    assert signature.identity(signature.encode((Decimal("0.500"),), {})) == signature.identity(b"{}")
    assert signature.identity(b'{"rate":"from an older version"}') != signature.identity(b"{}")


def _flat(n: int, text: str | None = "", ratio: float = 0.5, anything=None): ...


def _outcome(call, *arguments):
    try:
        return repr(call(*arguments))
    except InvalidArgument as error:
        return str(error)


_ROWS = st.dictionaries(
    st.sampled_from(["n", "text", "ratio", "anything", "other"]),
    st.sampled_from([0, 2**70, True, None, "", "null", "\ud800", 1.5, math.inf, Level.LOW, Word.YES, [1], (1,)]),
    max_size=3,
)


@seed(0)
@settings(quick, max_examples=400)
@given(_ROWS, st.booleans())
def test_a_row_is_written_and_read_whole_as_it_is_argument_by_argument(row, has_n):
    signature, row = Signature(_flat, "flat"), {"n": 1, **row} if has_n else row
    assert _outcome(signature.encode_named, row) == _outcome(signature.encode, (), row)
    stored = json.dumps(row).encode()

    def read_whole():
        values = {"text": "", "ratio": 0.5, "anything": None} | signature.decode(stored)[1]
        return {name: values[name] for name in ("n", "text", "ratio", "anything")}

    assert _outcome(read_whole) == _outcome(signature.arguments, stored)
