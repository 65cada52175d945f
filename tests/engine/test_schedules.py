"""Schedules: in code and at run time, across outages and clock changes, with many tickers."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from msgspec.structs import replace

from drumbeat import App, ConfigurationError, NotFound, Permanent, Retry, current_job
from drumbeat.engine import schedules
from drumbeat.testing import harness
from tests.engine.support import DAY, HOUR, MINUTE, START, Killed, elapsed, join, nothing_stored, run, tick, work


def app_with(fired, **options):
    jobs = App("test")

    @jobs.job(**options)
    def beat(label: str = ""):
        fired.append(current_job().scheduled_for)

    return jobs, beat


def at(*seconds):
    return [START + timedelta(seconds=second) for second in seconds]


@pytest.fixture
def note(jobs, h):
    @jobs.job
    def note(label: str):
        note.runs.append((label, elapsed(h)))

    note.runs = []
    return note


def test_a_schedule_in_code_has_its_jobs_name_and_none_declares_none():
    fired = []
    jobs, _ = app_with(fired, cron="30 2 * * *", tz="Europe/Paris")
    jobs.job(name="off", cron=None, tz="Europe/Paris")(lambda: fired.append("off"))
    with harness(jobs, start=START) as h:
        (listed,) = jobs.schedules.list()
        assert (listed.id, listed.cron, listed.tz, listed.paused) == ("beat", "30 2 * * *", "Europe/Paris", False)
        h.advance(2 * DAY)
    assert fired == at(1.5 * HOUR, DAY + 1.5 * HOUR) and listed.next_run == fired[0]


def test_put_replaces_and_remove_ends(jobs, note, h):
    jobs.schedules.put("report", note.call("a"), cron="0 * * * *")
    h.advance(HOUR + 1)
    jobs.schedules.put("report", note.call("b"), cron="30 * * * *")
    h.advance(2 * HOUR - 30 * MINUTE - 5)
    jobs.schedules.remove("report")
    h.advance(DAY)
    assert (note.runs, jobs.schedules.list()) == ([("a", HOUR), ("b", 1.5 * HOUR)], [])


def test_putting_a_schedule_at_every_start_up_loses_no_occurrence(jobs, note, h):
    for _ in range(3):
        jobs.schedules.put("report", note.call("a"), cron="0 * * * *")
        h.drain()
        h.outage(HOUR + 1)
    assert len(note.runs) == 2


def test_pause_trigger_and_resume(jobs, note, h):
    jobs.schedules.put("report", note.call("a"), cron="20 0 * * * *", misfire="all")
    h.advance(10)
    jobs.schedules.pause("report")
    assert [(listed.paused, listed.next_run) for listed in jobs.schedules.list()] == [(True, None)]
    handle = jobs.schedules.trigger("report")
    h.advance(5.5 * HOUR)
    jobs.schedules.resume("report")
    h.advance(HOUR)
    assert note.runs == [("a", 10), ("a", 6 * HOUR + 20)] and handle.info().state == "succeeded"


def test_six_fields_fire_on_their_second(jobs, note, h):
    jobs.schedules.put("report", note.call("a"), cron="45 */2 * * * *")
    h.advance(6 * MINUTE)
    assert [time for _, time in note.runs] == [45, 165, 285]


def test_a_scheduled_calls_options_are_honoured(jobs, note, h):
    chosen = {"priority": "high", "tenant": "t", "user": "u", "correlation_id": "c"}
    call = note.using(delay=300, expires=900, retry=Retry(2), **chosen).call("a")
    jobs.schedules.put("report", call, cron="0 * * * *")
    h.advance(1.5 * HOUR)
    (info,) = jobs.find().infos()
    assert {option: getattr(info, option) for option in chosen} == chosen
    assert (note.runs, [info.expires], info.retry.attempts) == ([("a", HOUR + 300)], at(HOUR + 300 + 900), 2)


@pytest.mark.parametrize("action", ["remove", "trigger", "pause", "resume", "reset", "edit"])
def test_an_unknown_schedule_is_not_found(jobs, h, action):
    with nothing_stored(h), pytest.raises(NotFound, match="nightly"):
        getattr(jobs.schedules, action)("nightly")


@pytest.mark.parametrize("option", ["cron", "tz", "misfire"])
def test_an_empty_edit_is_refused_rather_than_ignored(jobs, note, h, option):
    jobs.schedules.put("report", note.call("a"), cron="0 * * * *")
    with pytest.raises(ConfigurationError, match=option):
        jobs.schedules.edit("report", **{option: ""})


@pytest.mark.parametrize("change", ["put", "pause", "remove"])
def test_an_operators_change_outlives_deploys_until_it_is_reset(change):
    fired = []
    old, beat = app_with(fired, cron="0 * * * *")
    new, _ = app_with(fired, cron="10 * * * *")
    with harness(old, start=START) as h:
        if change == "put":
            old.schedules.put("beat", beat.call(), cron="20 * * * *")
        else:
            getattr(old.schedules, change)("beat")
    join(h, new)
    for minute in range(10, 121, 10):
        h.outage(10 * MINUTE)
        tick(new)
        work(new)
        if minute == 60:
            new.schedules.reset("beat")
    assert fired == at(*([20 * MINUTE] if change == "put" else []), 70 * MINUTE)


def test_a_failed_run_stops_no_later_one(jobs, h):
    @jobs.job(cron="0 * * * *")
    def doomed():
        raise Permanent

    h.advance(3 * HOUR)
    assert jobs.find(state="failed").count() == 3


def test_a_unique_jobs_occurrences_merge_while_it_waits():
    fired = []
    jobs, _ = app_with(fired, cron="0 * * * *", unique=True)
    with harness(jobs, start=START) as h:
        jobs.pause(job="beat")
        h.advance(3 * HOUR)
        jobs.resume(job="beat")
        h.advance(HOUR)
    assert len(fired) == 2


def test_case_double_tick():
    fired = []
    apps = [app_with(fired, cron="*/15 * * * *")[0] for _ in range(3)]
    with harness(apps[0], start=START) as h:
        for app, pause in zip(apps, [900.021, 0.067, 39.912], strict=True):
            h.outage(pause)
            tick(join(h, app))
        h.advance(5 * MINUTE)
    assert fired == at(900)


@pytest.mark.parametrize("writes_before_death", range(1, 6))
def test_case_two_leaders(writes_before_death):
    fired = []
    apps = [app_with(fired, cron="* * * * *")[0] for _ in range(6)]
    with harness(apps.pop(), start=START + timedelta(seconds=30)) as h:
        for n, app in enumerate(apps):
            join(h, app, skew=5 * (n - 2))
        victim = apps[2]
        write, writes = victim.engine.table.write, []

        async def dying(*args):
            writes.append(args)
            if len(writes) > writes_before_death:
                raise Killed
            return await write(*args)

        h.outage(30)
        for minute in range(60):
            if minute == 30:
                victim.engine.table.write = dying
                with pytest.raises(Killed):
                    tick(victim)
                apps.remove(victim)
            tick(*apps)
            work(*apps)
            h.outage(MINUTE if minute < 59 else 30)
        work(*apps)
    assert sorted(fired) == at(*range(60, 3601, 60))


def test_case_seconds_field(jobs):
    with pytest.raises(ConfigurationError, match="every second"):
        jobs.job(name="beat", cron="* */15 * * * *")(lambda: None)


def fired_in(start, hours, **options):
    fired = []
    with harness(app_with(fired, **options)[0], start=start - timedelta(seconds=1)) as h:
        h.advance(hours * HOUR)
    return fired


def test_case_clocks_go_back():
    midnight = datetime(2023, 10, 28, 22, tzinfo=UTC)
    often = fired_in(midnight, 25, cron="*/15 * * * *", tz="Europe/Paris")
    assert len(often) == 100 and {later - earlier for earlier, later in pairwise(often)} == {timedelta(minutes=15)}
    assert fired_in(midnight, 25, cron="30 2 * * *", tz="Europe/Paris") == [datetime(2023, 10, 29, 0, 30, tzinfo=UTC)]


def test_case_clocks_go_forward():
    fired = []
    jobs, beat = app_with(fired, cron="30 2 * * *", tz="America/Chicago")
    with harness(jobs, start=datetime(2016, 3, 13, 6, tzinfo=UTC)) as h:
        jobs.schedules.put("alien", beat.call(), cron="0 * * * *")
        run(schedules.steer(h.engine, "alien", lambda old: replace(old, edited=replace(old.edited, tz="Mars/Base"))))
        h.advance(23 * HOUR)
        alien, sound = jobs.schedules.list()
    assert fired == [datetime(2016, 3, 13, 8, tzinfo=UTC)]
    assert "Mars/Base" in alien.error and sound.error is None


def test_case_weekdays(jobs):
    for sunday in ("0", "7", "SUN"):
        assert fired_in(START, 7 * 24, cron=f"0 0 * * {sunday}") == at(6 * DAY)
    with pytest.raises(ConfigurationError, match=r"0 0 30 2 \*"):
        jobs.job(name="never", cron="0 0 30 2 *")(lambda: None)


def test_a_day_of_the_month_or_of_the_week_is_enough_as_in_unix_cron():
    assert fired_in(START, 7 * 24, cron="0 0 5 * FRI") == at(DAY, 4 * DAY)


@pytest.mark.parametrize(("misfire", "missed"), [("skip", 0), ("latest", 1), (None, 1), ("all", 144)])
def test_case_outage(misfire, missed):
    fired = []
    jobs, _ = app_with(fired, cron="*/10 * * * *", misfire=misfire)
    with harness(jobs, start=START - timedelta(minutes=1)) as h:
        h.advance(MINUTE)
        h.outage(DAY + 5 * MINUTE)
        h.drain()
        assert sorted(fired) == at(0, *range(DAY - 600 * (missed - 1), DAY + 1, 600))
        assert [jobs.schedules.list()[0].next_run] == at(DAY + 600)


def test_each_missed_occurrence_of_a_long_outage_keeps_its_time_through_retries(jobs, h):
    seen = []

    @jobs.job(cron="* * * * *", misfire="all")
    def beat():
        assert current_job().attempt > 1
        seen.append(current_job().scheduled_for)

    h.outage(5 * HOUR)
    h.advance(40)
    assert sorted(seen) == at(*range(60, 5 * HOUR + 1, 60))


def test_hundreds_of_schedules_fire_in_one_tick(jobs, note, h):
    for n in range(300):
        jobs.schedules.put(f"tenant/{n}#🥁", note.call(str(n)), cron="0 * * * *")
    h.advance(HOUR)
    assert sorted(note.runs) == sorted((str(n), HOUR) for n in range(300))


def test_removing_and_putting_back_does_not_repeat_an_occurrence(jobs, note, h):
    for _ in range(2):
        jobs.schedules.put("report", note.call("a"), cron="0 * * * *")
        h.advance(HOUR - elapsed(h))
        jobs.schedules.remove("report")
    assert note.runs == [("a", HOUR)]
