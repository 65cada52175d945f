from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from drumbeat.testing import harness
from functions import hotel, jobs, packets, reminders, rooms, sites


@pytest.fixture
def h():
    """Half a minute before nine in Paris."""
    with harness(jobs, start=datetime(2027, 1, 4, 7, 59, 30, tzinfo=UTC)) as running:
        yield running


def batch_of(producer):
    [run] = jobs.find(job=producer)
    return jobs.batch(run.result(0))


def test_each_room_is_updated_once_an_hour_and_each_site_measured(h):
    h.advance(timedelta(minutes=11))

    batch = batch_of(rooms.rooms)
    assert (batch.counts().succeeded, batch.counts().skipped) == (1200, 300)
    retried = {info.args["room_id"] for info in jobs.find(batch=batch).infos() if info.attempts > 1}
    assert retried == set(range(7, 1200, 100))
    assert rooms.update_room.latest(7).value == rooms.rates.get("vienna/0007").value.cents
    measured = dict(sites.metrics.items())
    assert {site: row.value.rooms for site, row in measured.items()} == dict.fromkeys(hotel.SITES, 300)
    assert sum(row.value.total_cents for row in measured.values()) == sum(batch.results())

    h.advance(timedelta(hours=1))
    assert Counter(row.value.revision for _, row in rooms.rates.items()) == {2: 1200}
    assert sites.metrics.get("lyon").etag != measured["lyon"].etag


def test_a_site_that_changes_while_it_is_measured_is_measured_again(h, monkeypatch):
    def interrupted(values):
        monkeypatch.undo()
        rooms.update_room(6)
        sites.measure_site("lyon")
        return 0

    rooms.update_room(2)
    monkeypatch.setattr(sites, "fmean", interrupted)
    handle = sites.measure_site.enqueue("lyon")
    h.advance(5)

    assert [error.type for error in handle.info().errors] == ["Conflict"]
    assert handle.result(0).rooms == sites.metrics.get("lyon").value.rooms == 2


def test_reminders_are_spaced_and_end_with_a_report(h):
    h.advance(30.5)
    batch = batch_of(reminders.reminders)
    assert batch.counts().scheduled >= 40
    assert reminders.reports.get(batch.id) is None

    h.advance(10)
    assert reminders.reports.get(batch.id).value == reminders.Report(sent=58, not_reached=[24, 49])
    assert len(list(reminders.outbox.items())) == 58


def test_reminders_sent_all_at_once_keep_to_the_mail_window(h):
    reminders.send_reminder.enqueue_many({"booking": hotel.Booking(n, n, 1, "a@example.com")} for n in range(50))
    sent = []
    for _ in range(3):
        h.advance(0.5)
        sent.append(len(list(reminders.outbox.items())))
        h.advance(0.5)
    assert sent == [20, 40, 50]


def test_each_packet_counts_once_though_every_job_runs_twice(h):
    sent = list(packets.readings(datetime(2027, 1, 4, 7, 30, tzinfo=UTC)))
    packets.fold_packet.enqueue_many({"packet": packet} for packet in sent)
    h.drain(crash=True)

    rows = dict(packets.usage.items(prefix="lyon/"))
    assert list(rows) == ["lyon/2027-01-04T06", "lyon/2027-01-04T07"]
    early = [packet.watt_hours for packet in sent if packet.site == "lyon" and packet.time.hour == 6]
    assert rows["lyon/2027-01-04T06"].value == packets.SiteHour(packets=6, watt_hours=sum(early), peak=max(early))


def test_an_outage_loses_no_packets(h):
    jobs.schedules.pause("rooms")
    h.outage(timedelta(hours=3))
    h.advance(60)
    assert [row.value.packets for _, row in packets.usage.items(prefix="lyon/")] == [6, 12, 12, 6]
