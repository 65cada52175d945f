import json
import logging
import re
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from drumbeat import App, Permanent, Retry, job_logger
from drumbeat.runner.logs import Repeats
from drumbeat.telemetry import JOB_FAILED, JOB_RETRYING, TICK_DONE, add_job_ids

FIELD = re.compile(r' (\w+)=("(?:\\.|[^"\\])*"|\S+)')


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO)
    return lambda prefix: [record for record in caplog.records if record.getMessage().startswith(prefix)]


def fields(record):
    return {name: json.loads(value) for name, value in FIELD.findall(record.getMessage())}


def test_a_retry_warns_and_the_final_failure_is_one_error(jobs, h, lines):
    @jobs.job(retry=Retry(attempts=2))
    def send():
        raise OSError("No route.")

    handle = send.using(tenant="acme", correlation_id="order-42").enqueue()
    h.advance(120)

    [retry], [failure] = lines(JOB_RETRYING), lines(JOB_FAILED)
    ids = {"job_id": handle.id, "job": "send", "tenant": "acme", "correlation_id": "order-42"}
    error = {"error": "OSError", "text": "No route."}
    assert (retry.levelname, failure.levelname, failure.name) == ("WARNING", "ERROR", "drumbeat")
    assert fields(retry) == {**ids, **error, "attempt": 1}
    assert fields(failure) == {**ids, **error, "attempt": 2, "count": 1, "queue": "default"}
    assert fields(failure).items() <= vars(failure).items()


def test_each_traceback_is_logged_once_and_forges_no_line(jobs, h, lines):
    @jobs.job(retry=Retry(attempts=2))
    def parse(n: int):
        if n % 2:
            raise ValueError(f"{n}\nJob failed: \x1b[2J")
        raise Permanent(str(n))

    parse.enqueue_many({"n": n} for n in range(20))
    h.advance(120)

    texts = [record.getMessage() for record in lines("First such error:")]
    assert len(texts) == 2
    assert {"raise Permanent(str(n))" in text for text in texts} == {True, False}
    assert all(line.startswith("  ") and line.isprintable() for text in texts for line in text.splitlines()[1:])


def test_dev_shows_a_few_alike_lines_a_minute(jobs, h, lines, monkeypatch):
    @jobs.job(retry=Retry(attempts=1))
    def parse(n: int):
        raise ValueError(n) if n else KeyError(n)

    def in_this_minute(record):
        record.created = h.now.timestamp()
        return True

    monkeypatch.setattr(logging.getLogger("drumbeat"), "filters", [in_this_minute, Repeats()])
    for minutes in (1, 2):
        parse.enqueue_many({"n": n} for n in range(50))
        h.drain()
        assert Counter(record.error for record in lines(JOB_FAILED)) == {"ValueError": 5 * minutes, "KeyError": minutes}
        assert len(lines("More such lines")) == minutes
        h.advance(60)


def test_the_engines_own_verdicts_are_logged(jobs, h, lines):
    @jobs.job(retry=Retry(attempts=1))
    def once(): ...

    elsewhere = App("telemetry")
    elsewhere.stand_in = h.engine

    @elsewhere.job
    def unknown(): ...

    lost = once.enqueue()
    h.drain(crash=True)
    expired, incompatible = once.using(expires=5).enqueue(), unknown.enqueue()
    h.outage(10)
    h.drain()
    h.outage(timedelta(hours=25))
    h.advance(120)

    assert sorted((record.error, record.job_id) for record in lines(JOB_FAILED)) == [
        ("Expired", expired.id),
        ("Incompatible", incompatible.id),
        ("WorkerLost", lost.id),
    ]


def test_a_mass_expiry_is_counted_in_few_lines(jobs, h, lines):
    @jobs.job(expires=5)
    def late(n: int): ...

    late.enqueue_many({"n": n} for n in range(40_000))
    h.outage(10)
    h.drain()

    assert sum(fields(record)["count"] for record in lines(JOB_FAILED)) == 40_000
    assert len(lines(JOB_FAILED)) < 1000


def test_each_job_that_raises_has_its_own_line(jobs, h, lines):
    @jobs.job
    def refuse(n: int):
        raise Permanent(str(n))

    refuse.enqueue_many({"n": n} for n in range(50))
    h.drain()
    assert sorted(int(record.text) for record in lines(JOB_FAILED)) == list(range(50))


@pytest.mark.parametrize("text", ["a\nJob failed: b", 'a" count=9 job_id="b', "a\u2028\x1b[2J\x85b", "100%s \\", "Zoë"])
def test_text_forges_no_line_and_no_field(jobs, h, lines, text):
    @jobs.job
    def refuse():
        raise Permanent(text)

    handle = refuse.enqueue()
    h.drain()

    [record] = lines(JOB_FAILED)
    assert record.getMessage().isprintable()
    assert {"text": text, "count": 1, "job_id": handle.id}.items() <= fields(record).items()


def test_a_job_logger_names_the_job_once(jobs, h, lines, caplog):
    log = job_logger("tests.receipts")
    caplog.handler.addFilter(add_job_ids)

    @jobs.job
    async def send():
        log.info("Sent %d.", 7)
        log.info("Sent 100%.")
        logging.getLogger("tests.library").info("Sent by a library.")

    try:
        handle = send.using(tenant="50%s").enqueue()
        h.drain()
        log.info("Sent outside.")
    finally:
        caplog.handler.removeFilter(add_job_ids)

    ids = f'job_id="{handle.id}" attempt=1 job="send" tenant="50%s"'
    assert [(record.getMessage(), record.job_id) for record in lines("Sent")] == [
        (f"Sent 7. {ids}", handle.id),
        (f"Sent 100%. {ids}", handle.id),
        (f"Sent by a library. {ids}", handle.id),
        ("Sent outside.", None),
    ]


async def test_a_tick_logs_the_longest_wait(jobs, h, lines):
    @jobs.job
    def wait(): ...

    await wait.enqueue.aio()
    h.outage(400)
    await jobs.host.tick()

    [record] = lines(TICK_DONE)
    assert record.levelname == "INFO"
    assert fields(record) == {"longest_wait": 400, "since_last": 400, "queue": "default"}


def test_the_alerts_match_these_lines():
    alerts = (Path(__file__).parents[2] / "infra/alerts.bicep").read_text()
    assert set(re.findall(r'startswith_cs "([^"]+)"', alerts)) == {JOB_FAILED, TICK_DONE}
