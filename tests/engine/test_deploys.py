"""Two versions of an app on one account."""

import pytest

from drumbeat import App, Incompatible, current_job
from drumbeat.testing import harness
from tests.engine.support import DAY, HOUR, MINUTE, START, join, state, tick, work


def version(number, ran):
    jobs = App("test")

    def declare(name, **options):
        jobs.job(name=name, **options)(lambda: ran.append((number, name, current_job().attempt)))

    declare("A", cron="*/2 * * * *")
    if number == 1:
        declare("send_mail")
    else:
        declare("send_email", aliases=["send_mail"])
        declare("digest")
        declare("B", cron="*/2 * * * *")
    return jobs


def pass_minutes(h, minutes, *apps):
    for _ in range(minutes):
        h.outage(MINUTE)
        for app in apps:
            tick(app)
        work(apps[-1])


def test_case_rolling_deploy(h):
    ran = []
    old, new = join(h, version(1, ran)), join(h, version(2, ran))
    tick(old, new)
    digest = new.jobs["digest"].enqueue()
    work(old)
    assert (ran, digest.info().attempts) == ([], 0) and "digest" in digest.info().waiting_for
    mail = old.jobs["send_mail"].enqueue()
    pass_minutes(h, 10, old, new)
    assert sorted(ran) == [(2, "A", 1)] * 5 + [(2, "B", 1)] * 5 + [(2, "digest", 1), (2, "send_email", 1)]
    assert [listed.id for listed in old.schedules.list()] == ["A", "B"]
    assert list(new.find(job="send_email")) == [mail]


def test_case_rolling_deploy_with_a_name_that_nobody_knows(jobs, h):
    sender = join(h, App("test"))
    handle = sender.job(name="digest")(lambda day: None).enqueue("Monday")
    h.advance(DAY - MINUTE)
    assert state(handle) == "scheduled"
    h.advance(2 * MINUTE)
    with pytest.raises(Incompatible, match="digest"):
        handle.result(0)
    info = jobs.handle(handle.id).info()
    assert (info.args, info.attempts) == ({"day": "Monday"}, 0)
    jobs.job(name="digest")(lambda day: day)
    assert handle.retry()
    h.drain()
    assert handle.result(0) == "Monday"


def test_arguments_that_a_worker_cannot_read_wait_for_one_that_can(jobs, double, h):
    new = join(h, App("test"))

    @new.job(name="double")
    def wider(n: int | str) -> int | str:
        return 2 * n

    batch = wider.enqueue_many([{"n": 1}, {"n": "two"}, {"n": 3}])
    h.advance(HOUR)
    assert double.runs == [1, 3]
    assert [(info.attempts, info.errors) for info in jobs.find(state="scheduled").infos()] == [(0, [])]
    pass_minutes(h, 11, new)
    assert list(batch.results()) == [2, "twotwo", 6]


def test_a_schedule_dropped_from_the_code_stops_with_the_last_version_that_declares_it(h):
    ran = []
    with_b, without = join(h, version(2, ran)), join(h, version(1, ran))
    tick(with_b)
    pass_minutes(h, 4, without, with_b)
    pass_minutes(h, 10, without)
    assert without.find(job="B").count() == 2 and without.find(job="A").count() == 7
    assert [listed.id for listed in without.schedules.list()] == ["A"]


def test_two_versions_do_not_fight_over_a_changed_cron(h):
    old, new = App("test"), App("test")
    old.job(name="beat", cron="*/2 * * * *")(lambda: None)
    new.job(name="beat", cron="*/5 * * * *")(lambda: None)
    tick(join(h, old))
    pass_minutes(h, 20, join(h, new), old)
    assert sorted(info.scheduled_for.minute for info in new.find().infos()) == [5, 10, 15, 20]
    pass_minutes(h, 10, old)  # Rolled back.
    assert old.schedules.list()[0].cron == "*/2 * * * *"


def test_a_renamed_job_keeps_its_pause_and_its_latest_result():
    old, new = App("test"), App("test")
    before = old.job(name="before", unique=True)(lambda: 1)
    after = new.job(name="after", aliases=["before"], unique=True)(lambda: 2)
    with harness(old, start=START) as h:
        before.enqueue()
        h.drain()
        old.pause(job=before)
    join(h, new)
    after.enqueue()
    work(new)
    assert after.latest().value == 1
    new.resume(job=after)
    work(new)
    assert after.latest().value == 2


def test_namespaces_never_see_each_other(double, h):
    other = join(h, App("other"))
    twin = other.job(name="double")(lambda n: n)
    assert double.using(key="k").enqueue(1).created and twin.using(key="k").enqueue(2).created
    work(other)
    assert (double.runs, other.find().count()) == ([], 1)


def test_jobs_on_a_queue_that_a_deploy_drops_move_to_their_new_one(h):
    old, new = join(h, App("test")), join(h, App("test"))
    handle = old.job(name="mail", queue="mail")(lambda: 1).using(delay=5 * MINUTE).enqueue()
    new.job(name="mail")(lambda: 2)
    pass_minutes(h, 10, old, new)
    assert handle.info().queue == "mail", "The old version still serves that queue."
    pass_minutes(h, 5, new)
    assert (handle.result(0), handle.info().queue) == (2, "default")


def test_a_renamed_schedule_stays_paused(h):
    ran = []
    old, new = join(h, App("test")), join(h, App("test"))
    old.job(name="report", cron="* * * * *")(lambda: ran.append("old"))
    new.job(name="digest", aliases=["report"], cron="* * * * *")(lambda: ran.append("new"))
    old.schedules.pause("report")
    pass_minutes(h, 5, new)
    assert (ran, [(s.id, s.paused) for s in new.schedules.list()]) == ([], [("digest", True)])
