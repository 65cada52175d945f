"""`enqueue --from`: a file as people save it gives the jobs of a clean one, or a message that names the cause."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.cli.shop import jobs

pytestmark = pytest.mark.usefixtures("h")

CLEAN = 'order_id,customer,price,day,gift\n1001,"Zoë, ""Z""",1234.50,2027-01-31,true\n2,Ada,0.10,,false\n'
ORDERS = [
    {"order_id": 1001, "customer": 'Zoë, "Z"', "price": Decimal("1234.50"), "day": date(2027, 1, 31), "gift": True},
    {"order_id": 2, "customer": "Ada", "price": Decimal("0.10"), "day": None, "gift": False},
]
GERMAN = 'order_id;customer;price;day;gift\n1.001;"Zoë, ""Z""";1.234,50;2027-01-31;TRUE\n2;Ada;0,10;;FALSE\n'
LINES = (
    '{"order_id": 1001, "customer": "Zoë, \\"Z\\"", "price": 1234.50, "day": "2027-01-31", "gift": true}\n'
    '{"order_id": 2, "customer": "Ada", "price": "0.10", "day": null}\n'
)


@pytest.fixture
def enqueue(drumbeat):
    def run(content, *options, job="order", name="rows.csv", code=0):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return drumbeat("enqueue", job, "--from", name, *options, code=code)

    return run


def stored():
    """In input order."""
    return [handle.info().args for handle in sorted(jobs.find(), key=lambda handle: handle.id)]


SAME = {
    "clean": [CLEAN],
    "byte-order mark": [CLEAN.encode("utf-8-sig")],
    "UTF-16": [CLEAN.encode("utf-16")],
    "Windows encoding": [CLEAN.encode("cp1252"), "--encoding", "cp1252"],
    "CRLF": [CLEAN.replace("\n", "\r\n")],
    "CR": [CLEAN.replace("\n", "\r")],
    "semicolons and decimal commas": [GERMAN],
    "tabs": [GERMAN.replace(";", "\t")],
    "Excel's hint": ["sep=;\n" + GERMAN],
    "letter case": [CLEAN.replace("order_id,customer", "Order ID,CUSTOMER")],
    "empty rows": ["\n" + CLEAN.replace("true\n", "true\n\n,,,,\n  \n") + "\n\n"],
    "a title": ['Orders; "January\'s" list\nCustomer,Acme\n\n' + CLEAN],
    "padding": [
        CLEAN.replace("order_id,customer,price,day,gift", "order_id, customer, price, day, gift")
        .replace(",Ada,", ", Ada , ")
        .replace('1,"', '1, "')
    ],
    "an empty last column": [CLEAN.replace("\n", ",\n")],
    "a short row": [CLEAN.replace(",,false", "")],
    "the header again": [CLEAN.replace("true\n", "true\norder_id,customer,price,day,gift\n")],
    "grouped digits": [CLEAN.replace("1234.50", '"1,234.50"').replace("1001", '"1,001"')],
    "a date format": [CLEAN.replace("2027-01-31", "31-01-27"), "--date-format", "%d-%m-%y"],
    "a date that reads one way": [CLEAN.replace("2027-01-31", "1/31/2027")],
    "another heading": [CLEAN.replace("customer", "Client"), "--column", "client=customer"],
    "an ignored column": [CLEAN.replace("\n", ",note\n"), "--ignore", "Note"],
    "any unknown ignored": [CLEAN.replace("\n", ",note,more\n"), "--ignore", "*"],
}


@pytest.mark.parametrize("form", SAME)
def test_a_csv_as_people_save_it(enqueue, form):
    enqueue(*SAME[form])
    assert repr(stored()) == repr([order | {"size": "small"} for order in ORDERS])


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("order_id", "OrderId"),
        LINES.replace(', "price"', ',\n  "price"'),
        "[" + LINES.replace("}\n{", "},\n{") + "]",
    ],
)
@pytest.mark.parametrize("name", ["rows.jsonl", "rows.txt"])
def test_json_lines_as_tools_write_it(enqueue, content, name):
    enqueue(content, name=name)
    assert repr(stored()) == repr([order | {"size": "small"} for order in ORDERS])


HEADER = "order_id,customer,price\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + HEADER + "1,a,1\nx,b,2\n", "Row 5, column 'order_id'"),
        (HEADER + "1,a,1\nTotal\n", "Row 3"),
        (HEADER + "1.97E+18,a,1\n2,b,2\n", "row 2, column 'order_id', '1.97E+18' may have lost digits"),
        (HEADER + "1.000,a,1\n", "row 2, column 'order_id', '1.000' may be a fraction or a number of thousands"),
        (HEADER + '1,a,"1,234"\n', "--decimal"),
        ("order_id;customer;price\n1;a;1.234\n", "--decimal"),
        ("order_id;customer;price\n1;a;1.5\n2;b;1,5\n", "row 3, column 'price', '1,5' a decimal comma"),
        (HEADER + "1,Smith, John,1\n", "row 2 has 4 cells"),
        (HEADER + '1,"Smith,1\n2,b,2\n', "row 2 is not CSV"),
        (
            CLEAN.replace("2027-01-31", "01/02/2027"),
            "row 2, column 'day', '01/02/2027' may have its day or its month first",
        ),
        (CLEAN.replace("2027-01-31", "86400"), "--date-format"),
        (CLEAN.replace("gift", "gfit"), "has a column 'gfit'"),
        (CLEAN.replace("gift", "Price"), "two columns for 'price'"),
        (CLEAN.replace("gift", ""), "column 5, which has no heading"),
        ("order_id,customer\n1,a\n", "no column for 'price'"),
        ("1,a,1\n", "Add a header"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        ("\n", "empty"),
    ],
)
def test_a_bad_or_ambiguous_csv_enqueues_nothing(enqueue, content, message):
    assert message in enqueue(content, code=2).err
    assert stored() == []


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('{"order_id": "x", "customer": "a", "price": 1}', "Row 4, column 'order_id'"),
        ('{"order_id": 3, "customer": ', "row 4 is not JSON"),
        ('{"order_id": 3, "order_id": 4}', "'order_id' is given twice"),
        ("7", "row 4 is not an object"),
        ("[" * 100_000, "row 4 cannot be read"),
    ],
    ids=range(5),
)
def test_a_bad_json_line_enqueues_nothing(enqueue, last, message):
    assert message in enqueue(f"{LINES}\n{last}", name="rows.jsonl", code=2).err
    assert stored() == []


@pytest.mark.parametrize(("mark", "price"), [(",", "1234"), (".", "1.234")])
def test_the_decimal_mark_settles_a_doubt(enqueue, mark, price):
    enqueue("order_id;customer;price;size\n1;a;1.234;LARGE\n", "--decimal", mark)
    assert [(str(order["price"]), order["size"]) for order in stored()] == [(price, "large")]


def test_text_is_kept_as_it_is(enqueue):
    texts = [" padded ", "007", "1,5", "a;b", "two\nlines", "a\u2028b", "=SUM(A1)", "x" * 200_000]
    enqueue("text\n" + "".join(f'"{text}"\n' for text in texts), job="echo")
    assert [args["text"] for args in stored()] == texts


def test_a_value_on_the_command_line_goes_to_every_row(enqueue):
    assert "both in the file" in enqueue(CLEAN, "price=3", code=2).err
    enqueue("order_id\n1\n2\n", "customer=Ada", "price=3")
    assert [(order["order_id"], order["customer"]) for order in stored()] == [(1, "Ada"), (2, "Ada")]


def test_a_job_that_takes_any_name_gets_the_headings_as_they_are(enqueue):
    enqueue("First Name;b\nAda;2\n", job="anything")
    assert stored() == [{"values": {"First Name": "Ada", "b": "2"}}]


def test_an_extra_column_is_left_out_and_named_when_every_parameter_has_its_own(enqueue):
    assert "left out: Remarks" in enqueue("room,Remarks\n7,sea view\n", job="refresh").err
    assert stored() == [{"room": 7}]


def test_a_dry_run_shows_how_the_rows_were_read(enqueue):
    assert 'price="1234.50"' in enqueue(GERMAN, "--dry-run").out
    assert stored() == []


def test_even_one_row_makes_a_batch_and_duplicates_are_counted(enqueue):
    made = enqueue("room\n7\n7\n", "--json", job="refresh").json
    assert (made["count"], made["skipped"]) == (1, 1)
    assert jobs.batch(enqueue("room\n8\n", job="refresh").out.strip()).counts().total == 1
