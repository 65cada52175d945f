"""Seeded properties of ids, keys, span transitions and schedules."""

from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from drumbeat import App, Counts, NotFound, Permanent, Snooze, current_job
from drumbeat.engine import layout, transitions
from drumbeat.engine.ids import SHARDS, IdMaker, JobId, made_at
from drumbeat.engine.span import Head, Item, Outcome, Span
from drumbeat.options import STATES
from drumbeat.storage.limits import check_key
from drumbeat.testing import harness
from tests.engine.support import DAY, HOUR, MINUTE, START

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
times = st.floats(0, 4e9)
positions = st.integers(0, 10**10 - 1)
NOW = START.timestamp()


@seeded
@given(times, st.sampled_from(SHARDS), positions)
def test_an_id_reads_back_and_needs_no_escaping(time, shard, position):
    job = JobId(IdMaker(Random(0)).group(time), shard, position)
    assert JobId.parse(str(job)) == job and str(job).replace("-", "").isalnum()
    assert made_at(job.group) == pytest.approx(time, abs=1e-3)


@seeded
@given(st.text(max_size=3), st.integers(0, 27))
def test_a_text_names_a_job_only_if_it_is_that_jobs_id(text, at):
    valid = "0123456789abcdef012345673-7"
    try:
        parsed = JobId.parse(candidate := valid[:at] + text + valid[at + 1 :])
    except NotFound:
        return
    assert str(parsed) == candidate


@seeded
@given(st.lists(st.sampled_from([0, 0, 1e-6, 0.3, 5000]), max_size=50))
def test_later_groups_sort_first_even_when_the_clock_stands_still(steps):
    maker = IdMaker(Random(0))
    groups = [maker.group(NOW + sum(steps[:count])) for count in range(len(steps))]
    assert groups == sorted(set(groups), reverse=True)


@seeded
@given(st.lists(st.tuples(positions, st.integers(0, 9999))), st.lists(times))
def test_keys_sort_as_what_they_stand_for(places, moments):
    keys = sorted(layout.span_key("0" * 24, *place) for place in places)
    assert [(layout.start_of(key), layout.depth_of(key)) for key in keys] == sorted(places)
    entries = sorted(layout.entry(layout.WAKES, moment, "x") for moment in moments)
    assert [layout.time_of(entry, layout.WAKES) for entry in entries] == pytest.approx(sorted(moments), abs=2e-3)


texts = st.text("a|/'\0🥁", max_size=3) | st.text()


@seeded
@given(st.sets(st.tuples(texts, st.none() | texts, texts), max_size=20))
def test_different_names_tenants_and_keys_get_different_legal_rows(triples):
    keys = {layout.idempotency_key(*triple) for triple in triples}
    keys |= {layout.unique_key(name, tenant, key.encode()) for name, tenant, key in triples}
    assert len(keys) == 2 * len(triples)
    for key in keys:
        check_key(key)


def random_transition(random, span, now):
    head, everyone = span.head, [item.position for item in span.items]
    some = set(random.sample(everyone, random.randint(0, len(everyone))))
    kinds = ["succeeded", "failed", "cancelled", "retry", "snooze", "unreadable", "lost"]
    outcomes = {p: Outcome(p, random.choice(kinds), now, now, delay=random.choice([0, 1, 500])) for p in some}
    if head.has_ended:
        choices = [lambda: [transitions.revived(head, span.items, now)]]
    elif head.state == "running":
        unstarted = {p for p in everyone if p not in some and random.random() < 0.5}
        choices = [
            lambda: transitions.settled(span, outcomes, unstarted, now),
            lambda: transitions.reclaimed(replace_head(span, outcomes=tuple(outcomes.values())), now),
        ]
    else:
        wish = replace(head, due=now + random.choice([0, 200]), priority=random.choice(["high", "low"]))
        choices = [
            lambda: transitions.woken(span, now),
            lambda: transitions.hastened(span, dict.fromkeys(some, wish), now),
            lambda: transitions.spread(replace(head, pace=random.random()), span.items, now),
            lambda: [transitions.parked(head, span.items, "p.0", "a pause")],
            lambda: transitions.released(span, "p.0", random.randint(1, 200), now),
            *[lambda: [transitions.claimed(replace(head, step=0), span.items, "me", now, random.random() < 0.2, ())]]
            * 2,
        ]
    return random.choice([*choices, *choices, lambda: transitions.cancelled(span, some, now)])()


def replace_head(span, **changes):
    return Span(span.shard, span.key, replace(span.head, **changes), span.items)


@pytest.mark.parametrize("seed", range(5))
def test_every_transition_leaves_each_job_in_exactly_one_piece_that_something_will_wake(seed):
    random = Random(seed)
    for _ in range(60):
        step, expires, now = random.choice([0, 0, 0.3, 40]), random.choice([0, NOW + 900]), NOW
        items = [Item(p, str(p).encode()) for p in sorted(random.sample(range(1000), random.randint(1, 150)))]
        piece = transitions.waiting(
            Head("j", "q", "normal", "queued", now, now, step=step, expires=expires), items, now
        )
        for _ in range(12):
            now += random.choice([0, 1, 70, 600])
            span = Span(0, layout.span_key("0" * 24, 0), piece.head, piece.items)
            if not (pieces := random_transition(random, span, now)):
                continue
            held = sorted((item.position, item.args) for piece in pieces for item in piece.items)
            assert held == [(item.position, item.args) for item in span.items]
            for head, items, send in pieces:
                assert items and [item.position for item in items] == sorted(item.position for item in items)
                assert head.has_ended or head.wake or head.gate or head.sent
                assert not (send and head.has_ended) and bool(head.owner) == (head.state == "running")
            piece = random.choice(pieces)


@pytest.mark.parametrize("seed", range(6))
def test_whatever_happens_to_a_batch_each_job_is_found_once_and_counted_right(jobs, h, seed):
    random = Random(seed)

    @jobs.job(unique=seed % 2 == 1, max_running=2 if seed % 3 == 2 else None)
    def moody(n: int) -> int:
        mood = Random(f"{n} {current_job().attempt} {h.now}").random()
        if mood < 0.4:
            raise Permanent if mood < 0.1 else Snooze(100) if mood < 0.2 else ValueError
        return n

    batch = moody.using(spacing=random.choice([None, 3])).enqueue_many({"n": n} for n in range(60))
    handles = list(jobs.find(batch=batch))
    for _ in range(15):
        random.choice([h.advance, h.advance, h.outage])(random.choice([0, 20, 200]))
        for handle in random.sample(handles, 5):
            random.choice([handle.cancel, handle.retry])()
        infos = list(jobs.find(batch=batch).infos())
        assert sorted(info.id for info in infos) == sorted(handle.id for handle in handles)
        states = [info.state for info in infos]
        assert batch.counts() == Counts(**{state: states.count(state) for state in STATES}, total=60)
    h.advance(DAY)
    assert batch.wait(0).total == 60
    assert list(batch.results()) == sorted(info.args["n"] for info in jobs.find(state="succeeded").infos())


def test_a_batch_is_found_in_input_order_after_it_has_split(jobs, h):
    job = jobs.job(name="job")(lambda n: 1 / (n % 3))
    batch = job.enqueue_many({"n": n} for n in range(9))
    h.drain()
    assert [info.args["n"] for info in jobs.find(batch=batch).infos()] == list(range(9))


@pytest.mark.parametrize("seed", range(8))
def test_each_occurrence_makes_one_job_whenever_the_ticks_come(seed):
    random, fired, jobs = Random(seed), [], App("test")
    zone = random.choice(["UTC", "Europe/Paris", "Asia/Kathmandu", "America/St_Johns"])
    second, minutes = random.choice([0, 17]), sorted(random.sample(range(60), 3))
    cron = f"{second} {','.join(map(str, minutes))} * * * *"
    jobs.job(name="beat", cron=cron, tz=zone, misfire="all")(lambda: fired.append(current_job().scheduled_for))
    start = datetime(2027, random.choice([3, 10]), 1, tzinfo=UTC) + timedelta(days=27 + 3 * (seed % 2), seconds=-7210)
    with harness(jobs, start=start) as h:
        for _ in range(12):
            random.choice([h.advance, h.outage])(random.choice([0.5, 59, 7 * MINUTE, 2 * HOUR]))
            assert all(moment <= h.now for moment in fired)
        h.advance(2 * MINUTE)
        end = h.now
    each_minute = (start + timedelta(seconds=10 + second + 60 * n) for n in range(-1, 25 * 60))
    expected = [at for at in each_minute if start < at <= end and at.astimezone(ZoneInfo(zone)).minute in minutes]
    assert sorted(fired) == expected
