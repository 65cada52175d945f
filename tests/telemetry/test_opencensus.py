import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from drumbeat import ConfigurationError
from drumbeat.telemetry import JOB_FAILED, TICK_DONE, route

KEY = "12345678-1234-4234-8234-123456789abc"

PROGRAM = """
import logging, sys

def only_loopback(event, args):
    if event == "socket.getaddrinfo" and args[0] != "127.0.0.1":
        print("tried to reach", args[0])
        raise OSError("Only loopback may be reached.")

sys.addaudithook(only_loopback)

from drumbeat import App, Permanent
from drumbeat.runner.worker import Worker

logging.root.setLevel(logging.INFO)
jobs = App("census")

@jobs.job
def refuse():
    logging.getLogger("shop").info("Order %d.", 7, extra={"order": 7})
    raise Permanent("No.")

print(refuse.using(tenant="acme", correlation_id="order-7").enqueue().id)
Worker(jobs, burst=True).start().result()
logging.getLogger("shop").info("Outside any job.")
"""


@pytest.fixture
def ingestion():
    envelopes = []

    class Track(BaseHTTPRequestHandler):
        def do_POST(self):
            envelopes.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Track) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"InstrumentationKey={KEY};IngestionEndpoint=http://127.0.0.1:{server.server_port}/", envelopes
        server.shutdown()


def test_logs_arrive_with_their_dimensions(azure_env, ingestion):
    connection, envelopes = ingestion
    settings = {"DRUMBEAT_TELEMETRY": "opencensus", "APPLICATIONINSIGHTS_CONNECTION_STRING": connection}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | settings, text=True)

    [job_id] = printed.splitlines()
    sent = [envelope["data"]["baseData"] for envelope in envelopes]

    def dimensions(prefix):
        return [data["properties"] for data in sent if data["message"].startswith(prefix)]

    ids = {"job_id": job_id, "attempt": "1", "tenant": "acme", "correlation_id": "order-7"}
    [own], [failure] = dimensions("Order 7."), dimensions(JOB_FAILED)
    assert own.items() >= (ids | {"order": "7"}).items()
    assert failure.items() >= (ids | {"error": "Permanent"}).items()
    assert "longest_wait" in dimensions(TICK_DONE)[0]
    assert not dimensions("Outside")
    assert {envelope["iKey"] for envelope in envelopes} == {KEY}


@pytest.mark.parametrize(
    ("name", "connection", "advice"),
    [
        ("census", "", "opentelemetry or opencensus"),
        ("opencensus", "", "needs APPLICATIONINSIGHTS_CONNECTION_STRING"),
        ("opencensus", "InstrumentationKey=hunter2;IngestionEndpoint=http://127.0.0.1", "is not valid"),
    ],
)
def test_a_wrong_setting_names_its_fix(monkeypatch, name, connection, advice):
    monkeypatch.setenv("DRUMBEAT_TELEMETRY", name)
    monkeypatch.setenv("APPLICATIONINSIGHTS_CONNECTION_STRING", connection)
    with pytest.raises(ConfigurationError, match=advice) as raised:
        route.chosen_handler()
    assert "hunter2" not in str(raised.value)


async def test_a_wrong_setting_is_logged_once_and_stops_nothing(jobs, h, monkeypatch, caplog):
    monkeypatch.setenv("DRUMBEAT_TELEMETRY", "census")
    caplog.set_level("INFO")
    route.start.cache_clear()
    await jobs.host.tick()
    await jobs.host.tick()
    assert (caplog.text.count("DRUMBEAT_TELEMETRY"), caplog.text.count(TICK_DONE)) == (1, 2)
