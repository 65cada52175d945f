import json
import shutil
import socket
import time
from pathlib import Path

import pytest

from drumbeat import App
from drumbeat.admin.doctor import examine
from drumbeat.bridge import block, on_engine
from drumbeat.testing import harness
from tests.hosts.processes import ROOT


def shop(*names, **options):
    jobs = App("shop", **options)
    for name in names:
        jobs.job(name=name)(lambda: None)
    return jobs


def faults(jobs):
    """What is not well, by check. Each must name a fix."""
    found = {}
    for finding in examine(lambda: jobs):
        if finding["level"] != "ok":
            assert finding["fix"], finding
            found.setdefault(finding["check"], []).append("{level}: {text} {fix}".format(**finding))
    return {check: "\n".join(lines) for check, lines in found.items()}


@pytest.fixture(autouse=True)
def shipped_host_json(own_settings):
    shutil.copy(ROOT / "host.json", ".")


@pytest.fixture(autouse=True)
def only_azurite(azurite, monkeypatch):
    """The doctor writes to whatever the settings name, and on a developer's machine that may be real."""
    connect, strays = socket.socket.connect, []

    def guarded(self, address):
        if address not in [("127.0.0.1", port) for port in azurite.ports]:
            strays.append(address)
            raise ConnectionRefusedError
        connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)
    yield
    assert not strays


@pytest.fixture
def running(own_settings, azure_env):
    jobs = shop("echo")
    block(jobs.host.tick())
    return jobs


def test_a_running_app_with_the_shipped_files_is_well(running):
    assert faults(running) == {}
    checked = {finding["check"] for finding in examine(lambda: running)}
    assert {"settings", "host.json", "tables", "queues", "clock", "tick", "messages", "jobs", "schedules"} <= checked


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"functionTimeout": "00:05:00"}, "problem: A job has timeout=600"),
        ({"extensions": {}}, "wait 60 s to be noticed"),
        ({"extensions": {"queues": {"messageEncoding": "utf8"}}}, 'Set it to "base64" or "none"'),
        ({"extensionBundle": {}}, "no queue trigger would start"),
        ({"logging": {}}, "sampling drops log lines"),
        ({"logging": {"logLevel": {"default": "Warning"}}}, "ticks are not logged"),
        ({"concurrency": {"dynamicConcurrencyEnabled": True}}, "ignores batchSize"),
    ],
)
def test_host_json_is_held_against_the_app(change, message):
    Path("host.json").write_text(json.dumps(json.loads(Path("host.json").read_text()) | change))
    assert message in faults(shop("echo"))["host.json"]


def test_settings_and_requirements(monkeypatch):
    monkeypatch.setenv("DRUMBEAT_DASHBORD_TOKEN", "hunter2")
    monkeypatch.setenv("DRUMBEAT_TELEMETRY", "statsd")
    Path("requirements.txt").write_text("requests\r\nDrumbeat[opencensus]>=0.1\r\n")
    found = faults(shop())
    assert "Did you mean 'DRUMBEAT_DASHBOARD_TOKEN'?" in found["settings"]
    assert "opentelemetry or opencensus" in found["settings"]
    assert "someone else's code" in found["requirements"]
    assert "Set AzureWebJobsStorage" in found["account"]
    assert "hunter2" not in str(found)


def test_a_wrong_key_is_named_and_not_shown(azurite, monkeypatch):
    wrong = azurite.connection_string.replace("AccountKey=", "AccountKey=AAAA")
    monkeypatch.setenv("AzureWebJobsStorage", wrong)
    found = faults(shop())
    assert found.keys() == {"tables", "queues"}
    assert "AccountKey in AzureWebJobsStorage" in found["queues"]
    assert "AAAA" not in str(found)


def test_no_tick_yet(azure_env):
    assert "problem: No tick has ever run" in faults(shop())["tick"]


def test_a_tick_that_has_stopped_and_the_backlog_behind_it(azure_env):
    jobs = shop("echo")
    with harness(jobs) as h:
        h.advance(60)
        jobs.jobs["echo"].enqueue()
        h.outage(3600)
        found = faults(jobs)
    assert "The last tick was 6" in found["tick"]
    assert "has been due for 60 minutes" in found["backlog"]


def test_a_skewed_clock(running, monkeypatch):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 120)
    assert "s ahead of the account's" in faults(running)["clock"]


def test_poisoned_messages_and_pauses(running):
    block(on_engine(running.engine.queue("default", "normal", "-poison").send("junk")))
    running.pause(tenant="acme")
    found = faults(running)
    assert "-poison holds 1" in found["messages"]
    assert "drumbeat resume --tenant 'acme'" in found["backlog"]
    block(running.host.handle(running.host.lanes[0], b"junk"))
    assert "set aside: 1" in faults(running)["messages"]


def test_jobs_that_no_worker_knows(running):
    newer = shop("echo", "digest", queues=["mail"])
    newer.jobs["digest"].enqueue()
    newer.jobs["echo"].using(queue="mail").enqueue()
    assert "No running worker knows 'digest', and 1 of it wait" in faults(newer)["jobs"]
    assert "no trigger for the queue 'mail'" in faults(running)["jobs"]


def test_the_command_reports_an_app_that_does_not_load(drumbeat):
    Path("broken_app.py").write_text("1 / 0")
    assert "ZeroDivisionError" in drumbeat("doctor", "--app", "broken_app", code=1).out


def test_a_warning_fails_only_a_strict_run(drumbeat, monkeypatch):
    monkeypatch.setenv("DRUMBEAT_MODE", "local")
    assert [finding["check"] for finding in drumbeat("doctor", "--json").json if finding["fix"]] == ["account"]
    assert "Fix: Remove DRUMBEAT_MODE" in drumbeat("doctor", "--strict", code=1).out
