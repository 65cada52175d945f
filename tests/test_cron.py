from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from drumbeat.cron import Cron
from drumbeat.errors import ConfigurationError

DAY = 86_400
CHANGES = [
    ("Europe/Paris", "2023-10-29 01:00"),
    ("America/Chicago", "2016-03-13 08:00"),
    ("Australia/Lord_Howe", "2023-04-01 15:00"),
    ("Australia/Lord_Howe", "2023-09-30 15:30"),
    ("America/Santiago", "2023-09-03 04:00"),
    ("America/Santiago", "2023-04-02 03:00"),
    ("Pacific/Apia", "2011-12-30 10:00"),
]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def firings(cron, after, until):
    found = []
    while (after := cron.after(after)) <= until:
        found.append(after)
    return found


@pytest.mark.parametrize(
    ("expression", "tz", "after", "expected"),
    [
        ("*/15 * * * *", "UTC", "2027-01-02 00:15", "2027-01-02 00:30"),
        ("*/15 * * * *", "UTC", "2027-01-02 00:14:59.999", "2027-01-02 00:15"),
        ("20 */15 * * * *", "UTC", "2027-01-02 00:15:19", "2027-01-02 00:15:20"),
        ("0 0 * * 0", "UTC", "2027-01-01", "2027-01-03"),
        ("0 0 * * 7", "UTC", "2027-01-01", "2027-01-03"),
        ("0 0 * * SUN", "UTC", "2027-01-01", "2027-01-03"),
        ("0 0 13 * fri", "UTC", "2027-01-02", "2027-01-08"),
        ("0 0 13 * fri", "UTC", "2027-01-09", "2027-01-13"),
        ("0 0 29 2 *", "UTC", "2027-01-01", "2028-02-29"),
        ("@daily", "Asia/Kolkata", "2027-01-02", "2027-01-02 18:30"),
        ("30 2 * * *", "America/Chicago", "2016-03-13 07:59:59", "2016-03-13 08:00"),
        ("10 30 2 * * *", "America/Chicago", "2016-03-13 08:00:05", "2016-03-13 08:00:10"),
        ("30 2 * * *", "Europe/Paris", "2023-10-29 00:00", "2023-10-29 00:30"),
        ("30 2 * * *", "Europe/Paris", "2023-10-29 01:10", "2023-10-30 01:30"),
        ("0 30 2 * * *", "Europe/Paris", "2023-10-29 00:30", "2023-10-30 01:30"),
        ("15 2 * * *", "Australia/Lord_Howe", "2023-09-30 12:00", "2023-09-30 15:30"),
    ],
)
def test_the_next_occurrence(expression, tz, after, expected):
    assert Cron(expression, tz).after(utc(after)) == utc(expected)


def test_an_interval_goes_on_through_a_repeated_hour():
    times = firings(Cron("*/15 * * * *", "Europe/Paris"), utc("2023-10-28 21:59"), utc("2023-10-29 22:59"))
    assert len(times) == 100
    assert {later - earlier for earlier, later in pairwise(times)} == {900}


def test_the_latest_occurrence():
    cron, start = Cron("* * * * *", "Europe/Paris"), utc("2027-01-01")
    assert cron.latest(start, start + 365 * DAY + 59) == start + 365 * DAY
    assert cron.latest(start, start + 60) == start + 60
    assert cron.latest(start, start + 59) is None


def watched(minutes, hours, fixed, zone, start, end):
    """The firings that someone would see who looked at the wall clock each minute."""
    found, highest = [], None
    for moment in range(start, end, 60):
        wall = int(datetime.fromtimestamp(moment, zone).replace(tzinfo=UTC).timestamp()) // 60
        passed = range(highest + 1, wall + 1) if fixed and highest else [wall]
        if any(minute % 60 in minutes and minute // 60 % 24 in hours for minute in passed):
            found.append(moment)
        highest = max(wall, highest or wall)
    return found


MINUTES = {"*/20": range(0, 60, 20), "0": [0], "45": [45], "10,30": [10, 30]}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "0": [0], "2": [2], "1-3": [1, 2, 3], "23": [23]}


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(CHANGES),
    st.sampled_from(list(MINUTES)),
    st.sampled_from(list(HOURS)),
    st.sampled_from([0, 59]),
    st.floats(-7200, 7200),
    st.integers(0, 4 * 3600),
)
def test_agrees_with_a_wall_clock_around_any_change(change, minute, hour, second, shift, span):
    tz, at = change[0], int(utc(change[1]))
    cron, start = Cron(f"{second} {minute} {hour} * * *", tz), at + shift
    seen = watched(MINUTES[minute], HOURS[hour], "*" not in minute + hour, ZoneInfo(tz), at - 14400, at + DAY)
    expected = [moment + second for moment in seen if moment + second > start]
    assert firings(cron, start, at + DAY - 1) == expected
    assert cron.latest(start, start + span) == max((t for t in expected if t <= start + span), default=None)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("* */15 * * * *", "every second of those minutes"),
        ("*/5 * * * * *", "no single second"),
        ("60 * * * * *", "0 to 59"),
        ("0 0 30 2 *", "day-of-month"),
        ("0 0 */31 2 MON#5", "never fires"),
        ("0 24 * * *", "0 to 23"),
        ("*/0 * * * *", "minute"),
        ("0 0 * * FRI-MON", "rising range"),
        ("* * * *", "five fields"),
        ("@reboot", "@daily"),
        (5, "not text"),
    ],
)
def test_a_bad_expression_is_refused_with_the_fix(expression, cause):
    with pytest.raises(ConfigurationError, match=cause) as refusal:
        Cron(expression)
    assert repr(expression) in str(refusal.value)


@seed(2)
@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.just("*") | st.text("0135*/,-#LW", min_size=1, max_size=4), min_size=5, max_size=5))
def test_any_expression_works_or_is_refused(fields):
    try:
        cron = Cron(" ".join(fields))
    except ConfigurationError:
        return
    assert cron.after(1e9) > 1e9
    assert cron.describe().endswith("(UTC)")


@pytest.mark.parametrize(
    ("tz", "fix"),
    [
        ("Europe/Pariss", "mean 'Europe/Paris'"),
        ("new york", "mean 'America/New_York'"),
        ("W. Europe Standard Time", "Windows name"),
        ("GMT+2", "IANA name"),
        ("Europe", "is unknown"),
        ("", "IANA name"),
        (None, "is unknown"),
    ],
)
def test_a_bad_zone_is_refused_with_the_fix(tz, fix):
    with pytest.raises(ConfigurationError, match=fix):
        Cron("@daily", tz)


def test_plain_words():
    assert Cron("30 2 * * *", "Europe/Paris").describe() == "At 02:30 every day (Europe/Paris)"
    assert Cron("5 * * * * *").describe() == "Every minute, at second 5 (UTC)"
