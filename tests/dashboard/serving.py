"""Ways to reach a dashboard, and every address that it has."""

import asyncio
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import azure.functions as func
from azure.functions.http import HttpResponseConverter
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from drumbeat.dashboard import serving
from tests.admin.hotel import MARKUP

TOKEN = "acting-token-0123456789"
READ_TOKEN = "reading-token-0123456789"
PREFIX = "/ops/jobs"


def client_of(app, token=None):
    """Mounted under a prefix, as in a web app. Addresses are given without it."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    host = Starlette(routes=[Mount(PREFIX, app)])
    return TestClient(host, base_url=f"https://localhost{PREFIX}", headers=headers)


def pages(busy):
    return [
        *("/", "/?period=hours", "/?period=days", "/jobs", "/jobs?state=failed", "/failures", "/batches"),
        *("/confirm/retry", "/confirm/cancel?queue=mail", "/schedules", "/schedules/edit?id=eu-digest", "/pauses"),
        *("/results", "/messages", "/run", "/run?job=charge", "/run?job=night_audit", "/api"),
        *(f"/jobs/{job}" for job in (busy.review, busy.paid, busy.held)),
        f"/batches/{busy.batch}",
        f"/results/row?table=Occupancy&key={quote(MARKUP)}",
        *(f"/jobs?{name}={quote(MARKUP)}" for name in ("text", "job", "tenant")),
        f"/confirm/retry?text={quote(MARKUP)}",
    ]


@contextmanager
def own_server(jobs):
    with serving.listen(port=0) as listener:
        server, address = serving.Server(jobs, listener), serving.address(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield address.rstrip("/")
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def functions_host(app, prefix="/api"):
    """Calls a Function App's registered HTTP function, and encodes its replies as the worker and the host do."""
    (function,) = (function for function in app.get_functions() if function.is_http_function())
    root = f"{prefix}/" + function.get_trigger().route.partition("/{")[0]

    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = f"http://{self.headers['Host']}{self.path}"
            request = func.HttpRequest(self.command, url, headers=dict(self.headers), body=body)
            response = asyncio.run(function.get_user_function()(request))
            reply = HttpResponseConverter.encode(response, expected_type=None).value
            self.send_response(int(reply["status_code"].value))
            for name, header in reply["headers"].items():
                self.send_header(name, header.value)
            for cookie in reply["cookies"] or ():
                for morsel in cookie.values():
                    morsel.set(morsel.key, morsel.value, quote(morsel.value, safe=""))
                self.send_header("Set-Cookie", cookie.output(header=""))
            self.end_headers()
            self.wfile.write(reply["body"].value)

        do_POST = do_GET

        def log_message(self, *_): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{root}"
        finally:
            server.shutdown()
