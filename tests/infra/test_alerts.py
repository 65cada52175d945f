"""The alerts' queries, applied to the lines that the engine really logs."""

import json
import logging
import re

import pytest

from drumbeat import App, Permanent, telemetry
from drumbeat.bridge import block
from drumbeat.testing import harness
from tests.hosts.processes import ROOT

QUERIES = dict(
    re.findall(r"name: '([\w-]+)'\n.*?query: '(.*?)'\n", (ROOT / "infra/alerts.bicep").read_text(), re.DOTALL)
)
BACKLOG_MINUTES = 15


def matches(alert, records):
    """KQL's `where`, for the two forms that the alerts use."""
    table, *clauses = QUERIES[alert].split(" | where ")
    assert table == "traces"
    lines = [record.getMessage() for record in records]
    for clause in clauses:
        if prefix := re.fullmatch(r'message startswith_cs "(.*)"', clause):
            lines = [line for line in lines if line.startswith(prefix[1])]
        else:
            form = r'todouble\(extract\("(.*)", 1, message\)\) > \$\{backlogAlertMinutes \* 60\}'
            pattern = re.fullmatch(form, clause)[1]
            lines = [line for line in lines if float(re.search(pattern, line)[1]) > BACKLOG_MINUTES * 60]
    return len(lines)


@pytest.fixture
def logged(caplog):
    level = json.loads((ROOT / "host.json").read_text())["logging"]["logLevel"]["default"]
    caplog.set_level({"Information": logging.INFO}[level])
    return caplog


def test_the_queries_use_the_prefixes_that_are_logged():
    prefixes = {name: re.search('startswith_cs "(.*?)"', query)[1] for name, query in QUERIES.items()}
    assert prefixes == {
        "failed-jobs": telemetry.JOB_FAILED,
        "old-backlog": telemetry.TICK_DONE,
        "missing-tick": telemetry.TICK_DONE,
    }


def test_only_a_final_failure_is_counted(logged):
    jobs = App("alerts")

    @jobs.job
    def fail(for_good: bool) -> None:
        raise Permanent("no") if for_good else ValueError("Job failed: not yet")

    with harness(jobs) as h:
        fail.enqueue(False)
        h.drain()
        assert matches("failed-jobs", logged.records) == 0
        fail.enqueue(True)
        h.drain()
        assert matches("failed-jobs", logged.records) == 1


def test_each_tick_is_seen_and_a_backlog_only_once_it_is_old(logged):
    jobs = App("alerts")
    waits = jobs.job(name="waits")(lambda: None)
    with harness(jobs) as h:
        waits.enqueue()
        logged.clear()
        for ticks, (minutes, old) in enumerate([(14, 0), (2, 1)], 1):
            h.outage(minutes * 60)
            block(jobs.host.tick())
            assert (matches("missing-tick", logged.records), matches("old-backlog", logged.records)) == (ticks, old)


def test_sampling_spares_log_lines():
    sampling = json.loads((ROOT / "host.json").read_text())["logging"]["applicationInsights"]["samplingSettings"]
    assert "Trace" in sampling["excludedTypes"].split(";")
