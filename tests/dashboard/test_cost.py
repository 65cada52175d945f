"""A page's cost has a ceiling, however far the history has grown past it."""

import html
import logging
import re

from tests.dashboard.serving import PREFIX

MOST_REQUESTS = 350
MOST_ROWS = 3500


def test_no_page_reads_the_whole_history(hotel, h, client, caplog):
    caplog.set_level(logging.CRITICAL, "drumbeat")
    needle = hotel.send_receipt.enqueue(1, note="needle")
    for _ in range(3):
        batch = hotel.update_room.enqueue_many({"room_id": room} for room in range(15_000))
        for number in range(1500):
            hotel.post_review.enqueue(f"spam {number}") if number % 6 == 0 else hotel.update_room.enqueue(number)
        h.advance(200)
    assert hotel.jobs.find(state="failed").count() > 2 * MOST_REQUESTS

    def cost(address):
        h.requests.clear()
        h.storage.rows_read = 0
        page = client.get(address).raise_for_status().text
        assert h.requests.total() <= MOST_REQUESTS, address
        assert h.storage.rows_read <= MOST_ROWS, address
        return page

    for address in (
        "/ /jobs /jobs?state=succeeded /jobs?state=failed /jobs?state=queued /jobs?tenant=nobody /failures "
        "/jobs?state=failed&text=nowhere /confirm/cancel?tenant=nobody /batches /schedules /results /messages "
        f"/batches/{batch.id} /jobs?batch={batch.id}&text=nowhere /jobs/{needle.id}"
    ).split():
        cost(address)
    assert "Retry 750 jobs?" in cost("/confirm/retry")
    assert "Retry at least" in cost("/confirm/retry?text=spam")

    hotel.jobs.pause(queue="mail")
    hotel.send_receipt.enqueue_many({"order_id": order} for order in range(20_000))
    h.drain()
    hotel.update_room.enqueue_many({"room_id": room} for room in range(20_000))
    assert "40,000" in cost("/")
    assert "Cancel 40,000 jobs?" in cost("/confirm/cancel")

    address, stops = "/jobs?text=needle", []
    while needle.id not in (page := cost(address)):
        stops.append(re.search(r'looked back as far as[^<]*<time datetime="([^"]+)"', page)[1])
        address = html.unescape(re.search(r'href="([^"]+)">Keep looking', page)[1]).removeprefix(PREFIX)
    assert len(stops) > 1
    assert stops[0] > stops[-1]
