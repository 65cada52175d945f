import json
from dataclasses import dataclass

import pytest
from pydantic import SecretStr

from drumbeat import App, NotFound
from drumbeat.admin import Admin, Query, ReadOnly
from drumbeat.codec import MASK
from tests.admin.hotel import MARKUP, SECRET

ACTIONS = {
    "retry by id": lambda admin, busy: admin.jobs.retry([busy.review]),
    "retry by filter": lambda admin, busy: admin.jobs.retry(Query(job="update_room")),
    "cancel by id": lambda admin, busy: admin.jobs.cancel([busy.held]),
    "cancel by filter": lambda admin, busy: admin.jobs.cancel(Query(), all=True),
    "retry batch": lambda admin, busy: admin.batches.retry(busy.batch),
    "cancel batch": lambda admin, busy: admin.batches.cancel(busy.batch),
    "enqueue": lambda admin, busy: admin.enqueue("post_review", [{"text": SECRET}]),
    "pause": lambda admin, busy: admin.pause(tenant="line\nbreak"),
    "resume": lambda admin, busy: admin.resume(queue="billing"),
    "discard": lambda admin, busy: admin.messages.discard(admin.messages.list()[0]["id"]),
    "put": lambda admin, busy: admin.schedules.put("reviews", "post_review", {"text": SECRET}, cron="@daily"),
    "edit": lambda admin, busy: admin.schedules.edit("night_audit", cron="@daily"),
    **{
        f"{verb} schedule": lambda admin, busy, verb=verb: getattr(admin.schedules, verb)("night_audit")
        for verb in ("pause", "resume", "trigger", "remove", "reset")
    },
}


def test_every_action_logs_one_line_with_who_made_it(admin, busy, caplog):
    for name, action in ACTIONS.items():
        caplog.clear()
        action(admin, busy)
        (line,) = [record.getMessage() for record in caplog.records if record.name == "drumbeat.audit"]
        assert " by 'ada': " in line, name
        assert "\n" not in line
        assert SECRET not in line


def test_a_reader_can_make_no_action(hotel, h, busy):
    reader, before = Admin(hotel.jobs, "bob", read_only=True), h.storage.dump()
    for action in ACTIONS.values():
        with pytest.raises(ReadOnly):
            action(reader, busy)
    assert h.storage.dump() == before


async def test_each_call_has_an_async_twin(hotel, admin):
    made = await admin.enqueue.aio("update_room", [{"room_id": "1"}, {"room_id": "2"}])
    assert (await admin.batches.cancel.aio(made["batch"], dry_run=True))["count"] == 2
    assert await admin.schedules.list.aio() == admin.schedules.list()


def test_batches_are_listed_newest_first_with_the_counts_that_each_shows(hotel, h, admin):
    hotel.broken.add(0)
    made = []
    for size in range(7):
        made.append(hotel.update_room.enqueue_many({"room_id": room} for room in range(size)).id)
        h.advance(25)
    first = admin.batches.list(limit=4)
    rest = admin.batches.list(cursor=first["cursor"], limit=4)
    assert rest["cursor"] is None
    assert first["batches"] + rest["batches"] == [admin.batches.show(batch) for batch in reversed(made)]
    assert (first["batches"][0]["total"], first["batches"][0]["counts"]["failed"]) == (6, 1)
    assert admin.batches.retry(made[-1], dry_run=True)["count"] == admin.batches.retry(made[-1])["count"] == 1
    assert admin.batches.show(made[-1])["state"] == "running"
    with pytest.raises(NotFound):
        admin.batches.retry("0" * 24)


def test_a_removed_schedule_stays_in_sight_until_it_is_reset(admin):
    declared = admin.schedules.show("night_audit")
    assert declared["next_runs"] == [f"2027-01-0{day}T01:30:00Z" for day in (3, 4, 5)]
    admin.schedules.remove("night_audit")
    assert [(schedule["removed"], schedule["next_runs"]) for schedule in admin.schedules.list()] == [(True, [])]
    admin.schedules.reset("night_audit")
    assert admin.schedules.show("night_audit") == declared


def test_result_rows_are_paged_masked_and_marked(admin, busy):
    first = admin.results.rows("Occupancy", prefix="paris/", limit=3)
    rest = admin.results.rows("Occupancy", prefix="paris/", cursor=first["cursor"], limit=3)
    assert [row["key"][-1] for row in first["rows"] + rest["rows"]] == list("12345")
    assert (rest["cursor"], first["rows"][0]["forced"]) == (None, False)
    forced = admin.results.row("Occupancy", MARKUP)
    assert (forced["forced"], forced["value"]["revenue"]) == (True, "0.10")
    assert SECRET not in json.dumps([first, forced])
    with pytest.raises(NotFound, match="Did you mean 'Occupancy'"):
        admin.results.rows("occupancy")


def test_a_row_that_no_longer_fits_its_model_hides_no_other(hotel, admin, busy):
    @dataclass
    class Newer:
        floors: int

    hotel.jobs.results("Occupancy", Newer).put("rome", Newer(3))
    *older, newer = admin.results.rows("Occupancy")["rows"]
    assert newer["value"] == {"floors": 3}
    assert len(older) == 6
    assert all("floors" in row["error"] for row in older)
    assert SECRET not in json.dumps(older)


def test_a_foreign_message_is_kept_until_it_is_discarded(admin, busy):
    (message,) = admin.messages.list()
    assert (message["kind"], message["body"]) == ("foreign", MARKUP)
    admin.messages.discard(message["id"])
    assert admin.messages.list() == []


def test_a_schedules_argument_is_masked_once_its_parameter_is_a_secret(azure_env):
    before, after = App("shop"), App("shop")

    @before.job(name="sync")
    def plain(site: str, key: str) -> None: ...

    @after.job(name="sync")
    def secret(site: str, key: SecretStr) -> None: ...

    before.schedules.put("nightly", plain.call("eu", SECRET), cron="@daily")
    assert Admin(after, "ada").schedules.show("nightly")["args"] == {"site": "eu", "key": MASK}


def test_a_page_of_result_rows_reads_few_more_than_it_shows(hotel, admin, h):
    @dataclass
    class Count:
        n: int

    hotel.jobs.results("Counts", Count).put_many({f"{n:04}": Count(n) for n in range(2000)})
    before = h.storage.rows_read
    page = admin.results.rows("Counts", cursor="0499", limit=200)
    assert [row["value"]["n"] for row in page["rows"]] == list(range(500, 700))
    assert h.storage.rows_read - before <= 400
