import re

import msgspec
import pytest

from drumbeat.dashboard import api
from tests.admin.hotel import EXACT, SECRET
from tests.dashboard.serving import PREFIX


def test_every_endpoint_is_described_and_answers_as_described(client, busy):
    description = client.get("/api/openapi.json").json()
    assert description["servers"] == [{"url": PREFIX}]
    assert set(re.findall(r"schemas/(\w+)", str(description))) <= description["components"]["schemas"].keys()
    ids = {"jobs": busy.review, "batches": busy.batch, "messages": client.get("/api/messages").json()[0]["id"]}
    given = {
        api.Rows: {"job": "night_audit", "rows": [{}]},
        api.WhichJobs: {"job": "update_room"},
        api.RowKey: {"key": "paris/2027-01-01"},
        api.Pausable: {"queue": "mail"},
        api.ScheduleEdit: {"id": "night_audit", "cron": "@daily"},
        api.ScheduleId: {"id": "night_audit"},
    }
    for endpoint in sorted(api.ENDPOINTS, key=lambda endpoint: endpoint.path.endswith("remove")):
        assert description["paths"][endpoint.path][endpoint.method.lower()]["summary"]
        address = endpoint.path.format(id=ids.get(endpoint.path.split("/")[2]), table="Occupancy")
        sent = {"params" if endpoint.method == "GET" else "json": given.get(endpoint.takes)}
        reply = client.request(endpoint.method, address, **sent)
        assert reply.status_code == 200, reply.text
        # Decoding drops what the description lacks, and refuses what does not fit it.
        assert msgspec.json.decode(reply.content, type=endpoint.gives) == reply.json()
        assert SECRET not in reply.text


def test_numbers_go_in_and_come_out_exactly(hotel, h, client):
    row = '"ledger_id": 1970670598291982290, "amount": 0.10, "guest": "{guest}", "paid_at": "{paid_at}"'.format(**EXACT)
    job = client.post("/api/enqueue", content=f'{{"job": "charge", "rows": [{{{row}}}]}}').json()["job"]
    h.drain()
    assert hotel.jobs.handle(job).info().args == {**EXACT, "card": None}
    shown = client.get(f"/api/jobs/{job}").json()
    assert (shown["result"], shown["args"]["amount"]) == (EXACT["ledger_id"], "0.10")


def test_filters_and_paging(client, busy):
    asked = {"state": ["failed", "scheduled"], "limit": 20}
    first = client.get("/api/jobs", params=asked).json()
    rest = client.get("/api/jobs", params={**asked, "cursor": first["cursor"]}).json()
    assert (len(first["jobs"]), len(rest["jobs"]), rest["cursor"]) == (20, 5, None)


def test_bad_rows_come_back_as_data(client):
    reply = client.post("/api/enqueue", json={"job": "update_room", "rows": [{"room_id": 1}, {"room_id": "x"}]})
    assert (reply.status_code, [(p["row"], p["column"]) for p in reply.json()["problems"]]) == (400, [(2, "room_id")])


@pytest.mark.parametrize(
    ("address", "body"),
    [
        ("", b""),
        ("", b"[]"),
        ("", b'{"job": "\xff"}'),
        ("", b'{"job": ' + b"[" * 100_000),
        ("", b'{"all": true, "dryrun": true}'),
        ("", b'{"all": "no"}'),
        ("", b'{"ids": [], "job": "update_room"}'),
        ("?dry_run=true", b'{"all": true}'),
    ],
    ids=lambda value: str(value[:30]),
)
def test_an_unclear_request_cancels_nothing(hotel, client, address, body):
    waiting = hotel.update_room.enqueue(1)
    reply = client.post(f"/api/jobs/cancel{address}", content=body)
    assert (reply.status_code, list(reply.json())) == (400, ["error"])
    assert waiting.info().state == "queued"
