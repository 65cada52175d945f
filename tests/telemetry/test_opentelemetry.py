import subprocess
import sys
from dataclasses import dataclass

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from drumbeat import Conflict, Retry, current_job
from drumbeat.telemetry import events


# A global provider can be set only once in a process, so these stand in for it.
@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return lambda name: [span for span in exporter.get_finished_spans() if span.name == name]


@pytest.fixture
def measured(monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader])
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)

    def collect():
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {
            (metric.name, *point.attributes.values()): point.sum if hasattr(point, "sum") else point.value
            for metric in scope.metrics
            for point in metric.data.data_points
        }

    return collect


def test_one_trace_runs_from_the_request_through_each_attempt_to_the_next_job(jobs, h, spans):
    @jobs.job
    async def second():
        trace.get_tracer("app").start_span("query").end()

    @jobs.job(retry=Retry(attempts=2))
    def first():
        if current_job().attempt == 1:
            raise OSError("No route.")
        second.enqueue()

    with trace.get_tracer("app").start_as_current_span("request") as request:
        handle = first.using(tenant="acme").enqueue()
    h.advance(60)

    [sent], [failed, retried] = spans("enqueue first"), spans("run first")
    chain = [request, sent, retried, *spans("enqueue second"), *spans("run second"), *spans("query")]
    assert [span.parent.span_id for span in chain[1:]] == [span.context.span_id for span in chain[:5]]
    assert [link.context.span_id for link in failed.links] == [sent.context.span_id]
    assert sent.attributes["drumbeat.job_id"] == failed.attributes["drumbeat.job_id"] == handle.id
    assert (failed.attributes["drumbeat.tenant"], failed.attributes["drumbeat.outcome"]) == ("acme", "retry")
    assert (failed.status.is_ok, retried.status.is_ok) == (False, True)
    assert failed.events[0].attributes["exception.message"] == "No route."


def test_the_jobs_of_a_batch_link_to_one_enqueue_from_traces_of_their_own(jobs, h, spans):
    @jobs.job
    def work(n: int): ...

    batch = work.enqueue_many([{"n": 1}, {"n": 2}, work.using(tenant="acme").call(3)])
    h.drain()

    [sent], runs = spans("enqueue work"), spans("run work")
    assert sent.attributes["drumbeat.batch_id"] == batch.id
    assert [run.links[0].context.span_id for run in runs] == [sent.context.span_id] * 3
    assert len({span.context.trace_id for span in (sent, *runs)}) == 4


def test_a_schedule_does_not_keep_the_trace_that_made_it(jobs, h, spans):
    @jobs.job
    def report(): ...

    with trace.get_tracer("app").start_as_current_span("request"):
        jobs.schedules.put("report", report.call(), cron="* * * * *")
    h.advance(60)

    [run] = spans("run report")
    assert (run.parent, list(run.links)) == (None, [])


async def test_runs_and_ticks_are_measured(jobs, h, measured):
    @jobs.job(retry=Retry(attempts=2, backoff=600))
    def work(n: int):
        h.outage(n)
        return 1 / n

    await work.enqueue.aio(0)
    h.outage(120)
    await jobs.host.tick()
    await h.drain.aio()
    early = measured()
    assert early["drumbeat.backlog.age", "default"] == early["drumbeat.tick.age",] == 120
    assert early["drumbeat.run.wait", "work", "default"] == 120

    await work.enqueue.aio(3)
    await (await work.using(delay=50).enqueue.aio(1)).cancel.aio()
    await h.advance.aio(700)
    late = measured()
    assert 3 <= late["drumbeat.run.duration", "work", "default", "succeeded"] < 60
    assert {key[-1]: n for key, n in late.items() if key[0] == "drumbeat.runs"} == {
        "retry": 1,
        "failed": 1,
        "succeeded": 1,
    }
    ended = {key[-1]: n for key, n in late.items() if key[0] == "drumbeat.jobs.ended"}
    assert ended == {"failed": 1, "succeeded": 1, "cancelled": 1}


def test_runs_are_not_observed_until_a_provider_is_set():
    assert events.observer() is None


def test_opentelemetry_is_not_imported_needlessly():
    program = """
import sys
from dataclasses import dataclass
from drumbeat import App
from drumbeat.testing import harness
jobs = App("quiet")
@jobs.job
def work() -> int: return 7
with harness(jobs) as h:
    handle = work.enqueue()
    h.drain()
    print(handle.result(0), [name for name in sys.modules if name.startswith(("opentelemetry", "opencensus"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "7 []"


def test_conflicts_forced_writes_and_cached_reads_are_counted(jobs, h, measured):
    @dataclass
    class Total:
        count: int

    @jobs.cached(ttl=60, fallback=0)
    def price() -> int:
        return 7

    totals = jobs.results("Totals", Total)
    totals.put("a", Total(1))
    with pytest.raises(Conflict):
        totals.put("a", Total(2))
    totals.put("a", Total(3), force=True)
    price.get()
    h.drain()
    price.get()
    price.get()

    assert {key: n for key, n in measured().items() if key[0].startswith(("drumbeat.results", "drumbeat.cache"))} == {
        ("drumbeat.results.conflicts", "Totals"): 1,
        ("drumbeat.results.forced_writes", "Totals"): 1,
        ("drumbeat.cache.reads", "price", "miss"): 1,
        ("drumbeat.cache.reads", "price", "fresh"): 2,
    }
