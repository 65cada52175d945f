import json
import subprocess
import sys

from drumbeat.admin import Admin
from drumbeat.engine import census
from drumbeat.options import STATES


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_the_counts_agree_with_a_full_search_before_and_after_the_tick_lists_young_jobs(hotel, h, admin, busy):
    for _ in range(2):
        status = admin.status()
        assert status["counts"] == {state: hotel.jobs.find(state=state).count() for state in STATES}
        assert not status["at_least"]
        assert admin.totals()["counts"] == status["counts"]
        h.advance(600)
    assert [(job["name"], job["counts"]["failed"]) for job in status["jobs"][:2]] == [
        ("update_room", 23),
        ("post_review", 1),
    ]
    assert json.loads(json.dumps(status)) == status


def test_history_puts_each_end_in_its_minute(hotel, h, admin):
    hotel.broken.add(1)
    hotel.update_room.enqueue_many([{"room_id": 1}, {"room_id": 2}])
    h.advance(300)
    hotel.update_room.enqueue(3)
    h.drain()
    history = admin.status()["history"]
    active = {b["start"]: (b["succeeded"], b["failed"], b["retried"]) for b in history["minutes"] if b["succeeded"]}
    assert active == {"2027-01-02T12:00:00Z": (1, 1, 1), "2027-01-02T12:05:00Z": (1, 0, 0)}
    assert history["hours"][-1]["succeeded"] == history["days"][-1]["succeeded"] == 2


def test_the_oldest_wait_covers_a_backlog_a_pause_and_a_missed_wake(hotel, h, admin):
    hotel.jobs.pause(job="night_audit")
    hotel.night_audit.using(queue="billing").enqueue()
    hotel.send_receipt.using(delay=1000).enqueue(1)
    h.advance(200)
    assert by_name(admin.status()["queues"])["mail"]["oldest_wait"] is None
    hotel.update_room.enqueue_many([{"room_id": 1}])
    h.outage(900)
    waits = {queue["name"]: queue["oldest_wait"] for queue in admin.status()["queues"]}
    assert waits == {"default": 900, "billing": 1100, "mail": 100}


def test_a_missing_tick_is_a_warning(h, admin):
    assert admin.status()["warnings"] == []
    h.outage(600)
    status = admin.status()
    assert (status["tick"]["age"], status["tick"]["overdue"]) == (600, True)
    assert "No tick has run for 10 minutes" in status["warnings"][0]


def test_an_account_that_was_never_used_reads_as_empty(hotel, azure_env):
    status = Admin(hotel.jobs, "ada").status()
    assert "No tick has ever run" in status["warnings"][0]
    assert not any(status["counts"].values())


def test_windows_pauses_and_caches(hotel, h, admin, busy):
    hotel.quote.get(1)
    h.drain()
    hotel.quote.get(1)
    hotel.quote.get(1)
    status = admin.status()
    assert [(use["used"], use["limit"], use["waiting"]) for use in status["limits"]] == [(20, 20, True)]
    assert status["paused"] == [{"kind": "queue", "name": "billing"}]
    assert status["caches"] == [{"name": "quote", "fresh": 2, "stale": 0, "miss": 1}]


def test_too_many_young_jobs_make_a_count_a_lower_bound(hotel, admin, monkeypatch):
    monkeypatch.setattr(census, "_YOUNG_A_SHARD", 3)
    for room in range(60):
        hotel.update_room.enqueue(room)
    totals = admin.totals()
    assert totals["at_least"]
    assert 0 < totals["counts"]["queued"] <= 24


def test_it_imports_no_web_or_terminal_library():
    code = "import sys, drumbeat.admin; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "drumbeat.admin" in loaded
    assert not {"starlette", "jinja2", "uvicorn", "rich", "typer"} & set(loaded)
