import json
import random

import pytest
from pydantic import SecretStr

from drumbeat import App, ConfigurationError, InvalidArgument, NotFound
from drumbeat.admin import Admin, Query
from drumbeat.admin.causes import cause_of
from drumbeat.engine import browsing
from drumbeat.engine.span import Error
from drumbeat.testing import harness
from tests.admin.hotel import EXACT, EXACT_TEXTS, SECRET


def pages(admin, query, limit):
    found = [admin.jobs.search(query, limit=limit)]
    while cursor := found[-1]["cursor"]:
        found.append(admin.jobs.search(query, cursor=cursor, limit=limit))
    return found


@pytest.mark.parametrize("budget", [1, 2400])
@pytest.mark.parametrize(
    "filters", [{}, {"state": ["failed"]}, {"state": ["queued", "scheduled"]}, {"text": "503"}, {"tenant": "acme"}]
)
def test_paging_meets_each_job_once_however_small_the_budget(hotel, h, admin, busy, monkeypatch, filters, budget):
    monkeypatch.setattr(browsing, "_BUDGET", budget)
    monkeypatch.setattr(browsing, "_FIRST_ROWS_A_SHARD", 2)
    for room in range(40):
        hotel.update_room.enqueue(room)
    found = pages(admin, Query(**filters), 37)
    expected = sorted(handle.id for handle in hotel.jobs.find(**filters))
    assert expected
    assert sorted(job["id"] for page in found for job in page["jobs"]) == expected
    assert all(page["looked_back_to"] for page in found[:-1] if len(page["jobs"]) < 37)
    assert found[-1]["looked_back_to"] is None


def test_large_arguments_use_up_the_budget_sooner(hotel, h, admin):
    noise = random.Random(1).randbytes(125_000).hex()
    for _ in range(100):
        hotel.send_receipt.enqueue(1, note=noise)
    h.requests.clear()
    assert admin.jobs.search(Query(text="nowhere"))["looked_back_to"]
    assert h.requests["table.get"] < 80


def test_values_are_exact_and_secrets_are_masked_and_cannot_be_searched_for(admin, busy):
    job = admin.jobs.show(busy.paid)
    shown = json.dumps([job, admin.jobs.search(Query(job="charge"))])
    assert all(text in shown for text in EXACT_TEXTS)
    assert job["result"] == job["args"]["ledger_id"] == EXACT["ledger_id"]
    assert SECRET not in shown
    assert admin.jobs.search(Query(text=SECRET[:6]))["jobs"] == []


def test_a_job_that_the_code_no_longer_declares_gives_no_secret_away():
    jobs = App("vault")

    @jobs.job
    def rotate(old: SecretStr) -> SecretStr:
        return old

    with harness(jobs) as h:
        handle = rotate.enqueue(SecretStr(SECRET))
        h.drain()
        del jobs.jobs["rotate"], jobs.catalog.jobs["rotate"]
        job = Admin(jobs, "ada").jobs.show(handle.id)
    assert (job["state"], job["declared"]) == ("succeeded", False)
    assert SECRET not in json.dumps(job)


def test_one_cause_is_retried_and_no_other(hotel, h, admin, busy):
    causes = admin.jobs.failures()["causes"]
    assert [(cause["type"], cause["count"]) for cause in causes] == [
        ("ConnectionError", 20),
        ("KeyError", 3),
        ("Permanent", 1),
    ]
    only = Query(cause=causes[1]["cause"])
    assert admin.jobs.show(causes[1]["example"])["cause"] == only.cause
    assert admin.jobs.retry(only, dry_run=True)["count"] == 3
    expected, reports = sorted(room for room in hotel.broken if room % 5 == 0), []
    hotel.broken.clear()
    hotel.ran.clear()
    assert admin.jobs.retry(only, progress=reports.append)["count"] == reports[-1] == 3
    h.drain()
    assert sorted(hotel.ran) == expected


def test_unbounded_failures_go_past_the_budget(hotel, h, admin, monkeypatch):
    monkeypatch.setattr(browsing, "_BUDGET", 1)
    monkeypatch.setattr(browsing, "_FIRST_ROWS_A_SHARD", 1)
    for number in range(30):
        hotel.post_review.enqueue(f"review {number} is spam")
    h.drain()
    assert admin.jobs.failures()["causes"][0]["count"] < 30
    assert admin.jobs.retry(Query(text="spam"), dry_run=True, bounded=True)["at_least"]
    assert [cause["count"] for cause in admin.jobs.failures(bounded=False)["causes"]] == [30]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("No room 7 at 10.0.0.1:80", "No room 1234 at 10.0.0.9:80", True),
        ("Bounced for ann@example.com", "Bounced for bob@example.org", True),
        ("Can't find 'ann'", "Can't find 'bob smith'", True),
        ("HTTP 503 for room 7", "HTTP 404 for room 7", False),
        ("Disk is full", "Disk is missing", False),
    ],
)
def test_particulars_do_not_split_a_cause(first, second, same):
    causes = {cause_of("job", Error("OSError", text, "", 1, 0, 0)) for text in (first, second)}
    assert (len(causes) == 1) is same


@pytest.mark.parametrize("verb", ["retry", "cancel"])
@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("filters", [{}, {"job": "update_room"}, {"queue": "mail"}, {"tenant": "acme"}, {"text": "9"}])
def test_a_dry_run_counts_what_the_real_one_changes(h, admin, busy, verb, bounded, filters):
    act, query = getattr(admin.jobs, verb), Query(**filters)
    h.requests.clear()
    counted = act(query, dry_run=True, bounded=bounded)
    assert set(h.requests) <= {"table.get", "table.query"}
    assert (counted["count"], counted["at_least"]) == (act(query, all=True)["count"], False)


def test_jobs_enqueued_after_a_dry_run_are_left_alone(hotel, h, admin):
    hotel.update_room.enqueue(1)
    as_of = admin.jobs.cancel(Query(), dry_run=True)["as_of"]
    h.outage(1)
    later = hotel.update_room.enqueue(2)
    assert admin.jobs.cancel(Query(until=as_of))["count"] == 1
    assert later.info().state == "queued"
    assert len(admin.jobs.search(Query(since="0.5s"))["jobs"]) == 1


def test_an_unknown_id_changes_none_of_the_others(admin, busy):
    with pytest.raises(NotFound):
        admin.jobs.cancel([busy.held, "0" * 25 + "-0"])
    assert admin.jobs.cancel([busy.held, busy.held, busy.paid], dry_run=True)["count"] == 1
    assert admin.jobs.cancel([busy.held, busy.held, busy.paid])["count"] == 1
    assert admin.jobs.wait(busy.held)["state"] == "cancelled"


@pytest.mark.parametrize(
    "filters", [{}, {"job": ""}, {"since": ""}, {"until": "soon"}, {"state": ["lost"]}, {"cause": ""}, {"text": ""}]
)
def test_an_empty_or_bad_filter_never_means_every_job(hotel, admin, filters):
    waiting = hotel.update_room.enqueue(1)
    with pytest.raises(ConfigurationError):
        admin.jobs.cancel(Query(**filters))
    assert waiting.info().state == "queued"


def test_bad_paging_is_refused(admin):
    with pytest.raises(InvalidArgument, match="not a cursor"):
        admin.jobs.search(cursor="' or true")
    with pytest.raises(ConfigurationError, match="1,000"):
        admin.jobs.search(limit=10**6)
