import logging
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from drumbeat.cli import terminal
from tests.cli import shop
from tests.cli.shop import jobs

pytestmark = pytest.mark.usefixtures("h")

HOSTILE = "[bold]Zoë 日本[/bold]\x1b[2J\x1b]0;title\x07\x9b31m\u202eend\rover"


def states(**filters):
    return sorted(job.info().state for job in jobs.find(**filters))


def test_from_a_failure_to_its_cause_and_a_rerun_in_two_commands(drumbeat, h, monkeypatch):
    shop.fail.enqueue_many({"text": f"bad row {n}"} for n in range(30))
    other = shop.fail.enqueue("no such table")
    h.drain()
    [first, second] = drumbeat("jobs", "failures").out.splitlines()[1:]
    assert re.search(r" 30  fail .*Permanent: bad row \d+$", first)
    assert second.endswith("Permanent: no such table")
    monkeypatch.setenv("SHOP_MENDED", "1")
    assert drumbeat("jobs", "retry", "--cause", first.split()[0]).out == "Retried 30 jobs.\n"
    h.drain()
    assert (jobs.find(state="succeeded").count(), other.info().state) == (30, "failed")


def test_status_gives_counts_failures_the_oldest_wait_and_the_tick(drumbeat, h):
    shop.fail.enqueue("no")
    h.advance(60)
    shop.echo.enqueue("waits")
    h.outage(600)
    said = drumbeat("status").out
    assert re.search(r"Jobs +1 queued, 1 failed\nOldest due +waiting for 10m 0s\nLast tick +1[01]m \d+s ago", said)
    assert "No tick has run for 1" in said
    assert re.search(r"\nfail +0 +0 +0 +0 +1 +0\n", said)
    assert drumbeat("status", "--json").json["counts"]["failed"] == 1


def test_values_keep_their_types_in_and_out(drumbeat, h):
    ref, at = UUID(int=7), datetime(2030, 1, 2, 3, 4, 5, 678901, UTC)
    pairs = ["number=1970670598291982290", "amount=0.10", f"ref={ref}", f"at={at.isoformat()}", 'tags=["a=b"]']
    job_id = drumbeat("enqueue", "exact", *pairs).out.strip()
    args = jobs.handle(job_id).info().args
    assert (args["number"], str(args["amount"]), args["ref"], args["at"]) == (1970670598291982290, "0.10", ref, at)
    assert type(args["amount"]) is Decimal
    h.drain()
    shown = drumbeat("jobs", "show", job_id, "--json").json
    assert (shown["result"], shown["args"]["amount"], shown["args"]["tags"]) == (1970670598291982290, "0.10", ["a=b"])
    assert drumbeat("jobs", "wait", job_id).out == "1970670598291982290\n"


def test_enqueue_passes_on_its_options(drumbeat, h):
    first = shop.echo.enqueue("first")
    options = (
        "--delay 2h --expires 1d --queue mail --priority high --tenant acme --user ada --correlation-id c1 --key k"
    )
    command = "enqueue", "echo", "text=hi", *options.split(), "--after", first.id, "--json"
    info = jobs.handle(drumbeat(*command).json["job"]).info()
    assert (info.queue, info.priority, info.tenant, info.user) == ("mail", "high", "acme", "ada")
    assert (info.correlation_id, info.key, info.after, info.due) == ("c1", "k", first.id, h.now + timedelta(hours=2))
    assert info.expires
    again = drumbeat(*command)
    assert (again.json["job"], "was there already" in again.err) == (info.id, True)


def test_list_filters_and_says_when_there_are_more(drumbeat, h):
    shop.echo.using(tenant="acme").enqueue_many({"text": f"item {n}"} for n in range(1200))
    shop.fail.enqueue("Needle")
    h.drain()
    cut = drumbeat("jobs", "list", "--tenant", "acme", "--limit", 3, "--json")
    assert (len(cut.json), "--all" in cut.err) == (3, True)
    whole = drumbeat("jobs", "list", "--job", "echo", "--all", "--json")
    assert (len({job["id"] for job in whole.json}), whole.err) == (1200, "")
    for filters in (["--text", "needle"], ["--state", "Failed,cancelled"], ["--job", "fail", "--since", "1h"]):
        assert [job["name"] for job in drumbeat("jobs", "list", *filters, "--json").json] == ["fail"]
    assert drumbeat("jobs", "list", "--queue", "mail", "--json").json == []


def test_cancel_takes_only_what_matches_and_a_dry_run_takes_nothing(drumbeat):
    for tenant in ("acme", "acme", "other"):
        shop.echo.using(tenant=tenant).enqueue("hi")
    assert drumbeat("jobs", "cancel", "--tenant", "acme", "--dry-run").out == "Would cancel 2 jobs.\n"
    assert states() == ["queued"] * 3
    assert drumbeat("jobs", "cancel", "--tenant", "acme", "--json").json["count"] == 2
    assert states(tenant="other") == ["queued"]
    assert drumbeat("jobs", "retry", "--state", "cancelled", "--limit", 1).out == "Retried 1 job.\n"
    assert drumbeat("jobs", "cancel", "--all").out == "Cancelled 2 jobs.\n"


@pytest.mark.parametrize(
    ("filters", "code"),
    [([], 2), (["--since", ""], 2), (["--tenant", ""], 1), (["--state", ""], 1), (["--text", ""], 1), ([""], 3)],
)
def test_no_filter_or_an_empty_one_cancels_nothing(drumbeat, filters, code):
    shop.echo.enqueue("hi")
    drumbeat("jobs", "cancel", *filters, code=code)
    assert states() == ["queued"]


def test_a_person_is_asked_and_the_answer_covers_only_what_was_counted(drumbeat, h, monkeypatch):
    shop.echo.enqueue("counted")
    asked = []

    def answer_slowly(question):
        asked.append(question)
        h.outage(5)
        shop.echo.enqueue("later")

    monkeypatch.setattr(terminal, "is_attended", lambda: True)
    monkeypatch.setattr(terminal, "confirm", answer_slowly)
    drumbeat("jobs", "cancel", "--job", "echo")
    assert (asked, states(text="counted"), states(text="later")) == (["Cancel 1 job?"], ["cancelled"], ["queued"])


def test_the_exit_code_says_how_a_job_ended(drumbeat, h):
    good, bad, stopped = shop.echo.enqueue("hi"), shop.fail.enqueue("why"), shop.echo.enqueue("no")
    assert "still queued" in drumbeat("jobs", "wait", good.id, "--timeout", "0", code=5).err
    drumbeat("jobs", "cancel", stopped.id)
    h.drain()
    assert drumbeat("jobs", "wait", good.id).out == "hi\n"
    assert "failed: Permanent: why" in drumbeat("jobs", "wait", bad.id, code=1).err
    assert drumbeat("jobs", "wait", stopped.id, "--json", code=1).json["state"] == "cancelled"
    assert "Only a failed" in drumbeat("jobs", "retry", good.id, code=1).err
    assert "raise Permanent(text)" in drumbeat("jobs", "show", bad.id).out
    with h.storage_down():
        drumbeat("status", code=4)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("enqueue ecko", 3, "Did you mean 'echo'?"),
        ("enqueue echo", 2, "missing a required argument: 'text'"),
        ("enqueue echo hello", 2, "Write it as NAME=VALUE"),
        ("enqueue echo text=a text=b", 2, "given twice"),
        ("enqueue refresh room=seven", 2, "'room'"),
        ("enqueue echo text=a --delay soon", 1, "not a duration"),
        ("enqueue echo text=a --timeout 5", 2, "Add --wait"),
        ("enqueue echo text=a --wait --timeout soon", 1, "not a duration"),
        ("enqueue echo text=a --encoding cp1252", 2, "Add --from"),
        ("enqueue echo --from nowhere.csv", 2, "No such file"),
        ("jobs show nonsense", 3, "nonsense"),
        ("jobs list --state broken", 1, "failed"),
        ("batches show nonsense", 3, "not a batch id"),
        ("schedules edit report --cron never", 1, "never"),
        ("schedules edit report", 2, "--cron"),
        ("schedules show reprot", 3, "Did you mean 'report'?"),
        ("results list stock", 3, "Did you mean 'Stock'?"),
        ("results show Stock nothing", 3, "no key"),
        ("pause", 2, "exactly one"),
        ("pause --queue male", 3, "Did you mean 'mail'?"),
        ("status --app nowhere:jobs", 1, "no nowhere.py"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(drumbeat, command, code, message):
    ran = drumbeat(*command.split(), code=code)
    assert message in ran.err
    assert (ran.out, states()) == ("", [])


def test_batches(drumbeat, h, monkeypatch):
    batch = shop.fail.enqueue_many({"text": "no"} for _ in range(3))
    drumbeat("batches", "wait", batch.id, "--timeout", "0", code=5)
    h.drain()
    assert re.search(rf"{batch.id} +fail +finished .* 3 +3 +3", drumbeat("batches", "list").out)
    assert "3 failed" in drumbeat("batches", "wait", batch.id, code=1).out
    assert drumbeat("batches", "retry", batch.id, "--dry-run").out == "Would retry 3 jobs.\n"
    monkeypatch.setenv("SHOP_MENDED", "1")
    drumbeat("batches", "retry", batch.id)
    h.drain()
    assert "3 succeeded" in drumbeat("batches", "wait", batch.id).out
    assert "3 of 3" in drumbeat("batches", "show", batch.id).out
    second = shop.echo.enqueue_many([{"text": "a"}, {"text": "b"}])
    assert drumbeat("batches", "cancel", second.id).out == "Cancelled 2 jobs.\n"
    assert drumbeat("batches", "show", second.id, "--json").json["counts"]["cancelled"] == 2


def test_schedules(drumbeat, h):
    assert re.search(
        r"report +report +active +code +0 7 \* \* \* +Europe/Paris +2030-01-01 06:00:00Z",
        drumbeat("schedules", "list").out,
    )
    assert "2030-01-01 08:00:00Z" in drumbeat("schedules", "edit", "report", "--cron", "0 9 * * *").out
    assert drumbeat("schedules", "pause", "report", "--json").json["paused"]
    assert not drumbeat("schedules", "resume", "report", "--json").json["paused"]
    drumbeat("schedules", "remove", "report")
    assert "removed" in drumbeat("schedules", "show", "report").out
    assert drumbeat("schedules", "reset", "report", "--json").json["cron"] == "0 7 * * *"
    assert jobs.handle(drumbeat("schedules", "trigger", "report").out.strip()).info().name == "report"
    drumbeat("schedules", "put", "hourly", "refresh", "room=7", "--cron", "30 * * * *")
    h.advance(timedelta(hours=2))
    assert [job["args"] for job in drumbeat("jobs", "list", "--job", "refresh", "--json").json] == [{"room": 7}] * 2


def test_pause_holds_jobs_and_is_logged_with_who_did_it(drumbeat, h, caplog):
    with caplog.at_level(logging.INFO, "drumbeat.audit"):
        drumbeat("pause", "--tenant", "acme")
    assert re.search(r"pause by '.+@.+': tenant='acme'", caplog.text)
    handle = shop.echo.using(tenant="acme").enqueue("hi")
    h.advance(120)
    assert handle.info().state != "succeeded"
    assert re.search("Paused +tenant 'acme'", drumbeat("status").out)
    assert "was not paused" in drumbeat("resume", "--tenant", "acne").out
    assert drumbeat("resume", "--tenant", "acme", "--json").json == []
    h.advance(120)
    assert handle.info().state == "succeeded"


def test_results(drumbeat):
    shop.stock.put("a/1", shop.Stock(2**40))
    shop.stock.put("b/1", shop.Stock(2), force=True)
    assert drumbeat("results", "tables", "--json").json == [{"name": "Stock", "model": "Stock"}]
    assert ["forced" in line for line in drumbeat("results", "list", "Stock").out.splitlines()[1:]] == [False, True]
    [row] = drumbeat("results", "list", "Stock", "--prefix", "a/", "--json").json
    assert (row["key"], row["value"]["count"]) == ("a/1", 2**40)
    assert "Forced at" in drumbeat("results", "show", "Stock", "b/1").out


async def test_a_foreign_message_can_be_read_and_discarded(drumbeat, h):
    await jobs.host.handle(jobs.host.lanes[0], b"not a job\x1b[2J")
    assert drumbeat("messages").out.endswith("not a job\\x1b[2J\n")
    [message] = drumbeat("messages", "--json").json
    drumbeat("messages", "--discard", message["id"])
    assert drumbeat("messages", "--json").json == []


def test_users_text_stays_text(drumbeat, h):
    good, bad = shop.echo.enqueue(HOSTILE), shop.fail.enqueue(HOSTILE)
    shop.stock.put("key", shop.Stock(1, HOSTILE))
    h.drain()
    for *command, code in (
        ("jobs", "list", 0),
        ("jobs", "failures", 0),
        ("jobs", "show", good.id, 0),
        ("jobs", "show", bad.id, 0),
        ("jobs", "wait", good.id, 0),
        ("jobs", "wait", bad.id, 1),
        ("results", "list", "Stock", 0),
        ("results", "show", "Stock", "key", 0),
        ("enqueue", "echo", "--from", HOSTILE, 2),
    ):
        ran = drumbeat(*command, code=code)
        said = ran.out + ran.err
        assert said.replace("\n", "").isprintable(), command
        assert re.search(r"\[bold\]Zoë 日本\[/bold\]\\(x1b|u001b)\[2J", said), command
    as_json = drumbeat("jobs", "show", good.id, "--json")
    assert (as_json.json["result"], as_json.out.isascii()) == (HOSTILE, True)


def test_a_secret_is_never_printed(drumbeat):
    pairs = "user=ada", "password=hunter2"
    job_id = drumbeat("enqueue", "sign_in", *pairs).out.strip()
    assert jobs.handle(job_id).info().args["password"].get_secret_value() == "hunter2"
    for ran in (
        drumbeat("enqueue", "sign_in", *pairs, "--dry-run"),
        drumbeat("enqueue", "sign_in", "user=ada", "hunter2", code=2),
        drumbeat("jobs", "list"),
        drumbeat("jobs", "show", job_id, "--json"),
        drumbeat("schedules", "put", "daily", "sign_in", *pairs, "--cron", "0 0 * * *"),
    ):
        assert "hunter2" not in ran.out + ran.err


def test_init_writes_an_app_once(drumbeat, tmp_path):
    assert "cd 'my shop'" in drumbeat("init", "my shop").out
    assert (tmp_path / "my shop/infra/main.bicep").exists()
    assert "nothing was written" in drumbeat("init", "my shop", code=1).err
