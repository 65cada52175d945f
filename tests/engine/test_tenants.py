"""Jobs of several tenants share a span, and each is still its own tenant's."""

from collections import Counter

import pytest

from drumbeat import App, Window, current_job
from drumbeat.testing import harness
from tests.engine.support import START, work

TENANTS = ["acme", "bolt", None] * 4


@pytest.fixture
def whose(jobs):
    return jobs.job(name="whose")(lambda: current_job().tenant)


def batch_of(job):
    return job.enqueue_many(job.using(tenant=tenant, user="zoë").call() for tenant in TENANTS)


def test_a_batch_is_one_span(jobs, whose, h):
    batch = batch_of(whose)
    h.drain()
    assert list(batch.results()) == TENANTS and h.requests["queue.send"] == 1
    assert [(info.tenant, info.user) for info in jobs.find().infos()] == [(tenant, "zoë") for tenant in TENANTS]


def test_so_are_calls_in_a_loop(jobs, whose, h):
    h.engine.tuning.clock_runs = True
    handles = [whose.using(tenant=tenant).enqueue() for tenant in TENANTS]
    work(jobs)
    assert [handle.result(0) for handle in handles] == TENANTS and h.requests["queue.send"] == 1


def test_a_filter_takes_only_its_tenants_jobs(jobs, whose, h):
    batch = batch_of(whose)
    whose.using(tenant="acme").enqueue()
    assert (jobs.find(tenant="acme").count(), jobs.find(tenant="other").count()) == (5, 0)
    assert jobs.find(tenant="acme").cancel() == 5
    h.drain()
    assert list(batch.results()) == ["bolt", None] * 4


def test_a_pause_holds_only_its_tenants_jobs(jobs, whose, h):
    jobs.pause(tenant="bolt")
    batch = batch_of(whose)
    h.drain()
    assert list(batch.results()) == ["acme", None] * 4
    jobs.resume(tenant="bolt")
    h.drain()
    assert list(batch.results()) == TENANTS


def test_each_has_its_own_window():
    jobs = App("test", windows={"crm": Window(lambda tenant: 1 if tenant == "acme" else 3, per=60, by="tenant")})
    whose = jobs.job(name="whose", window="crm")(lambda: current_job().tenant)
    with harness(jobs, start=START) as h:
        batch = batch_of(whose)
        h.drain()
        assert Counter(batch.results()) == {"acme": 1, "bolt": 3, None: 3}


def test_each_has_its_own_unique_jobs(jobs, h):
    whose = jobs.job(name="whose", unique=True)(lambda: current_job().tenant)
    tenants = [str(n) for n in range(30)]
    batch = whose.enqueue_many(whose.using(tenant=tenant).call() for tenant in tenants * 2)
    h.drain()
    assert list(batch.results()) == [whose.using(tenant=tenant).latest().value for tenant in tenants] == tenants
