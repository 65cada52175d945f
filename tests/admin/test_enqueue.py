from decimal import Decimal

import pytest
from pydantic import SecretStr

from drumbeat import ConfigurationError, InvalidArgument, NotFound
from drumbeat.admin import BadRows
from tests.admin.hotel import EXACT, SECRET


def test_texts_become_the_same_typed_values(hotel, admin):
    options = {"tenant": "acme", "delay": "2h", "priority": None}
    made = admin.enqueue("charge", [{name: str(value) for name, value in EXACT.items()}], options=options)
    info = hotel.jobs.handle(made["job"]).info()
    assert info.args == {**EXACT, "card": None}
    assert str(info.args["amount"]) == "0.10"
    assert (info.tenant, (info.due - info.enqueued).seconds) == ("acme", 7200)


def test_json_values_keep_their_meaning(hotel, admin):
    @hotel.jobs.job
    def keep(anything, amount: Decimal, tags: list[int], note: str | None) -> None: ...

    row = {"anything": "5", "amount": Decimal("0.10"), "tags": [1], "note": None}
    made = admin.enqueue("keep", [row], from_json=True)
    assert repr(hotel.jobs.handle(made["job"]).info().args) == repr(row)


def test_a_bad_row_is_named_and_nothing_is_enqueued(hotel, admin):
    rows = [{"room_id": "1"}, {"room_id": "two"}, {"room_id": "3", "season": "mid"}, {}]
    with pytest.raises(BadRows, match="3 of 4 rows") as refused:
        admin.enqueue("update_room", rows, row_numbers=[2, 3, 5, 6])
    assert [(p["row"], p["column"]) for p in refused.value.problems] == [(3, "room_id"), (5, "season"), (6, "room_id")]
    assert hotel.jobs.find().count() == 0


def test_many_rows_make_a_batch_and_report_progress(hotel, h, admin):
    rows, reports = [{"room_id": str(room)} for room in range(1200)], []
    assert admin.enqueue("update_room", rows, dry_run=True)["batch"] is None
    made = admin.enqueue("update_room", rows, progress=reports.append)
    h.drain()
    assert (made["count"], reports) == (1200, [500, 1000, 1200])
    assert sorted(hotel.ran) == list(range(1200))


def test_duplicates_of_a_unique_job_are_counted_as_skipped(hotel, admin):
    @hotel.jobs.job(unique=True)
    def once(n: int) -> None: ...

    made = admin.enqueue("once", [{"n": "1"}, {"n": "1"}, {"n": "2"}])
    again = admin.enqueue("once", [{"n": "2"}])
    assert [(one["count"], one["skipped"]) for one in (made, again)] == [(2, 1), (0, 1)]


def test_pasted_ids_split_on_commas_and_pasted_text_does_not(admin):
    rows = admin.rows_for_each("update_room", {"season": "high"}, "room_id", "1, 2;3\r\n\r\n4\t5")
    assert rows == [{"season": "high", "room_id": room} for room in "12345"]
    assert admin.rows_for_each("post_review", {}, "text", "a, b\nc d") == [{"text": "a, b"}, {"text": "c d"}]
    with pytest.raises(InvalidArgument, match="one number or several"):
        admin.rows_for_each("update_room", {}, "room_id", "7\n1,234")


def test_mistakes_name_their_fix(admin):
    with pytest.raises(NotFound, match="Did you mean 'update_room'"):
        admin.enqueue("update_rom", [{}])
    with pytest.raises(ConfigurationError, match="15m"):
        admin.enqueue("night_audit", [{}], options={"delay": "soon"})
    with pytest.raises(InvalidArgument, match="no option 'dealy'"):
        admin.enqueue("night_audit", [{}], options={"dealy": "1"})


def test_a_spec_describes_the_signature_without_its_secrets(hotel, admin):
    @hotel.jobs.job
    def sign(key: SecretStr = SECRET, loud: bool = False) -> None: ...

    key, loud = admin.spec("sign")["parameters"]
    assert key["secret"]
    assert SECRET not in str(admin.declared())
    assert (loud["choices"], loud["default"]) == (["true", "false"], "false")
    assert admin.spec("update_room")["summary"] == "Fetch a room's rate from the booking system."
