import html
import re

import pytest

from drumbeat import current_job
from drumbeat.dashboard import words
from tests.admin.hotel import EXACT_TEXTS, MARKUP, SECRET
from tests.dashboard.serving import PREFIX, pages


def links(page):
    return [html.unescape(link) for link in re.findall(r'<a [^>]*href="([^"#][^"]*)"', page)]


def test_every_page_shows_text_as_text_keeps_secrets_and_changes_nothing(h, client, busy):
    before = h.storage.dump()
    for address in pages(busy):
        reply = client.get(address)
        assert reply.status_code == 200, address
        assert "<img" not in reply.text, address
        assert SECRET not in reply.text, address
        assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert h.storage.dump() == before


def test_every_link_stays_under_the_prefix_and_leads_somewhere(client, busy):
    found = {link for address in pages(busy) for link in links(client.get(address).text)}
    assert all(link.startswith(f"{PREFIX}/") for link in found)
    one_of_each = {re.sub(r"[0-9a-f]{24,}(-\d+)?|(?<==)[^&]+", "", link): link for link in sorted(found)}
    assert len(one_of_each) > 30
    for link in one_of_each.values():
        assert client.get(link.removeprefix(PREFIX)).status_code == 200, link


@pytest.mark.parametrize(
    ("address", "says"),
    [
        ("/jobs", "No jobs yet"),
        ("/jobs?text=x", "No job matches"),
        ("/failures", "Nothing has failed"),
        ("/batches", "No batches"),
        ("/results", "No rows yet"),
        ("/messages", "No messages"),
        ("/confirm/cancel", "Nothing to cancel"),
    ],
)
def test_an_empty_page_says_so(client, address, says):
    assert says in client.get(address).text


def test_a_job_page_tells_its_story(hotel, client, busy):
    paid = client.get(f"/jobs/{busy.paid}").text
    assert all(text in paid for text in EXACT_TEXTS)
    failed = html.unescape(client.get(f"/jobs/{busy.review}").text)
    assert all(text in failed for text in ("Attempt 1 failed", "raise Permanent(text)", "40%", MARKUP))
    assert "queue 'billing' to resume" in html.unescape(client.get(f"/jobs/{busy.held}").text)
    follower = hotel.night_audit.using(after=hotel.jobs.handle(busy.held)).enqueue()
    assert f"{PREFIX}/jobs/{busy.held}" in links(client.get(f"/jobs/{follower.id}").text)
    assert client.get("/jobs", params={"text": f" {busy.paid} "}).url.path.endswith(busy.paid)


def test_a_running_job_shows_its_attempt_and_a_cancel(hotel, h, client):
    seen = []

    @hotel.jobs.job
    def watched() -> None:
        job = current_job()
        seen.append(client.get(f"/jobs/{job.id}").text)
        seen.append(client.post("/chosen/cancel", data={"id": job.id, "back": f"/jobs/{job.id}"}).text)

    watched.enqueue()
    h.drain()
    assert "Attempt 1 is running" in seen[0]
    assert "Cancelling." in seen[1]


def test_the_overview_is_loud_about_a_missing_tick(h, client):
    assert 'role="alert"' not in client.get("/").text
    h.outage(3600)
    assert re.search(r'role="alert".*No tick has run for 60 minutes', client.get("/").text)


@pytest.mark.parametrize(
    ("address", "status", "says"),
    [
        ("/jobs/nonsense", 404, "not a job id"),
        ("/batches/" + "0" * 24, 404, "no batch"),
        ("/jobs?since=yesterday", 400, "not a time"),
        ("/jobs?until=0001-01-01", 200, "No job matches"),
        ("/jobs?since=999999999w&text=%ff%00", 200, "No job matches"),
        ("/jobs?state=lost", 400, "Use one of"),
        ("/jobs?cursor=x", 400, "not a cursor"),
        ("/results?table=Nope", 404, "no result table"),
        ("/run?job=nope", 404, "declares no job"),
        ("/confirm/show", 404, "no such page"),
        ("/?period=x", 400, "minutes"),
    ],
)
def test_a_bad_address_gets_its_cause(client, address, status, says):
    reply = client.get(address)
    assert (reply.status_code, says in reply.text) == (status, True)


def test_an_outage_is_a_503(h, client):
    with h.storage_down():
        assert client.get("/").status_code == client.get("/api/jobs").status_code == 503


def test_a_form_with_no_filter_or_no_selection_changes_nothing(hotel, client):
    waiting = hotel.update_room.enqueue(1)
    assert client.post("/matching/cancel").status_code == 400
    assert "No job was selected" in client.post("/chosen/cancel").text
    assert waiting.info().state == "queued"


def test_a_refused_form_keeps_what_was_typed_but_not_a_secret(hotel, client):
    reply = client.post("/run", data={"job": "charge", "arg.ledger_id": "seven", "arg.card": SECRET})
    assert (reply.status_code, 'value="seven"' in reply.text, SECRET in reply.text) == (400, True, False)
    assert hotel.jobs.find().count() == 0


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.25, "250 ms"), (1, "1 s"), (2.55, "2.5 s"), (3601, "1 h"), (90_000, "1 d 1 h")]
)
def test_durations(seconds, text):
    assert words.duration(seconds) == text
