from drumbeat.testing import harness
from functions import hotel, jobs, rooms
from functions.prices import Quote, quote


def test_a_quote_is_computed_off_the_request_path_and_refreshed_when_stale():
    with harness(jobs) as h:
        jobs.schedules.pause("rooms")
        first = quote.get("lyon", 2, ("spa",))
        h.drain()
        second = quote.get("lyon", 2, ("spa",))
        h.advance(121)
        third = quote.get("lyon", 2, ("spa",))
        h.drain()
        fourth = quote.get("lyon", 2, ("spa",))

    cheapest = min(rooms.price(room_id)[1] for room_id in hotel.ROOMS if hotel.site_of(room_id) == "lyon")
    assert [read.status for read in (first, second, third, fourth)] == ["miss", "fresh", "stale", "fresh"]
    assert first.value == Quote()
    assert second.value.cents == third.value.cents == 2 * (cheapest + 3500)


def test_a_week_costs_a_tenth_less():
    assert quote("bergen", 7).cents == quote("bergen", 1).cents * 7 * 9 // 10
