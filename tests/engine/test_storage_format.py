"""This version opens what every earlier one stored, and finishes its jobs. See docs/reference/storage-format.md."""

import base64
import json
import re
from decimal import Decimal
from typing import get_args

import pytest
from msgspec.structs import replace

from drumbeat import Incompatible, JobCancelled, JobFailed
from drumbeat.engine import commit, foreign, layout, lookup, messages
from drumbeat.engine.ids import JobId
from drumbeat.engine.span import Piece
from tests.engine.formats.app import Site
from tests.engine.formats.opening import FIXTURES, opened, read
from tests.engine.support import DAY, HOUR, START, run

each_fixture = pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)


def outcome(handle):
    try:
        return handle.result(0)
    except (JobFailed, JobCancelled) as error:
        return type(error).__name__


@each_fixture
def test_its_jobs_and_batches_finish(path, caplog):
    fixture = read(path)
    with opened(fixture) as (stored, h):
        jobs = stored.app
        h.advance(HOUR)
        assert jobs.find(tenant="paused", state="queued").count() == 1
        jobs.resume(tenant="paused")
        h.advance(DAY)
        assert {job_id: outcome(jobs.handle(job_id)) for job_id in fixture["outcomes"]} == fixture["outcomes"]
        for batch_id, results in fixture["batches"].items():
            batch = jobs.batch(batch_id)
            assert [result[:20] for result in batch.results()] == results and batch.wait(0).succeeded == len(results)
            assert jobs.find(job="report", text=batch_id).count() == bool(batch.info().then)
        assert (jobs.find(job="beat").count(), jobs.find(text="scheduled").count()) == (26, 2)
        assert jobs.find(state=["scheduled", "queued", "running"]).count() == 0
        assert stored.sites.get("a/b").value.visits == 2**31 + 1
    assert "damaged" not in caplog.text and "A step of the tick failed" not in caplog.text


@each_fixture
def test_its_keys_and_results_still_hold(path):
    with opened(read(path)) as (stored, h):
        again = stored.echo.using(key="order-42").enqueue("keyed")
        assert (again.created, again.info().user, stored.single.latest("latest").value) == (False, "zoë", "latest")
        assert not stored.single.enqueue("no slot").created
        assert {key: row.value for key, row in stored.sites.items()} == {
            "a/b": Site(2**31 + 1, Decimal("0.10"), START, ["🥁"]),
            "forced": Site(0, Decimal(1), START.replace(year=1500), []),
        }
        assert [stored.quote.get(model).value for model in ("kept", "invalidated")] == ["KEPT", "unknown"]
        assert [kept.body for kept in run(foreign.newest(h.engine, 9))] == [b"not a job"]


@each_fixture
def test_its_history_is_purged(path):
    fixture = read(path)
    with opened(fixture) as (stored, h):
        for schedule in stored.app.schedules.list():
            stored.app.schedules.remove(schedule.id)
        stored.app.resume(tenant="paused")
        h.advance(33 * DAY)
        assert stored.app.find().count() == 0


def test_the_fixtures_of_this_format_hold_every_documented_kind_of_row_and_message(pytestconfig):
    page = (pytestconfig.rootpath / "docs/reference/storage-format.md").read_text()
    documented = re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", page.replace(r"\|", "¦"), re.MULTILINE)
    patterns = {
        (partition, key): re.sub(r"<\w+>", ".*", re.escape(f"{partition.replace('N', '<n>')}/{key}"))
        for partition, key in documented
    }
    dumps = [fixture["storage"] for fixture in map(read, FIXTURES) if fixture["format"] == layout.FORMAT]
    keys = {
        f"{row['partition']}/{row['key']}".replace("|", "¦").replace("\ue000", "U+E000 ")
        for dump in dumps
        for table in dump["tables"].values()
        for row in table
    }
    assert [kind for kind, pattern in patterns.items() if not any(re.fullmatch(pattern, key) for key in keys)] == []
    assert [key for key in keys if not any(re.fullmatch(pattern, key) for pattern in patterns.values())] == []
    held = (message["text"] for dump in dumps for queue in dump["queues"].values() for message in queue)
    kinds = {kind.__struct_config__.tag for kind in get_args(messages.Message)}
    assert {json.loads(base64.b64decode(text))["type"] for text in held} == kinds


def test_a_job_in_a_later_format_waits_and_is_kept_whole(double, h):
    handle = double.enqueue(1)
    span = run(lookup.require(h.engine, JobId.parse(handle.id)))
    later = replace(span.head, format=layout.FORMAT + 1, extension=b"new")
    run(commit.commit(h.engine, span, [Piece(later, span.items)]))
    h.advance(DAY + HOUR)
    with pytest.raises(Incompatible, match="format"):
        handle.result(0)
    assert (double.runs, handle.info().args) == ([], {"n": 1})
    assert run(lookup.require(h.engine, JobId.parse(handle.id))).head.extension == b"new"
