import logging
import re
import time
from types import SimpleNamespace

import httpx
import pytest

from drumbeat import ConfigurationError
from drumbeat.azure import function_app
from drumbeat.dashboard import Access, actions, api, dashboard, guard, pages, serving
from tests.dashboard.serving import PREFIX, READ_TOKEN, TOKEN, client_of, functions_host, own_server

EVERY_ROUTE = [
    *(("GET", path) for path in (*pages.ROUTES, "/api", "/api/openapi.json", "/nowhere")),
    *(("POST", path) for path in actions.ROUTES),
    *((endpoint.method, endpoint.path) for endpoint in api.ENDPOINTS),
]
PAUSE = {"queue": "mail"}


def replies(client, routes=EVERY_ROUTE):
    return [client.request(method, re.sub(r"\{\w+\}", "x", path)) for method, path in routes]


def test_with_nothing_set_every_route_refuses_and_says_how(hotel, h):
    for reply in replies(client_of(dashboard(hotel.jobs), "anything"), [*EVERY_ROUTE, ("POST", "/sign-in")]):
        assert reply.status_code == 403
        assert "DRUMBEAT_DASHBOARD_TOKEN" in reply.text
        assert "hotel" not in reply.text
    assert not h.requests


def test_the_http_function_is_closed_even_on_loopback(hotel, h):
    with functions_host(function_app(hotel.jobs)) as address, httpx.Client(base_url=address, trust_env=False) as client:
        assert {reply.status_code for reply in replies(client)} == {403}
    assert not h.requests


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1]])
def test_without_the_token_every_route_asks_for_it(hotel, h, tokens, token):
    client = client_of(dashboard(hotel.jobs), token)
    assert {reply.status_code for reply in replies(client)} == {401}
    assert client.get("/api/status", params={"token": TOKEN, "code": TOKEN}).status_code == 401
    assert not h.requests


@pytest.mark.parametrize(
    ("token", "cause"),
    [("@Microsoft.KeyVault(VaultName=hotel;SecretName=dashboard)", "did not resolve"), ("hunter2", "16 or more")],
)
def test_on_azure_a_token_that_can_be_guessed_opens_nothing(hotel, h, monkeypatch, token, cause):
    monkeypatch.setenv("WEBSITE_SITE_NAME", "hotel")
    monkeypatch.setenv("DRUMBEAT_DASHBOARD_TOKEN", token)
    for reply in replies(client_of(dashboard(hotel.jobs), token), [("POST", "/api/pause"), ("POST", "/sign-in")]):
        assert (reply.status_code, cause in reply.text, token in reply.text) == (403, True, False)


def test_a_session_holds_no_token_and_ends_with_it(hotel, h, tokens, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    client = client_of(dashboard(hotel.jobs))
    assert client.post("/sign-in", data={"token": "é" + TOKEN}).status_code == 401
    reply = client.post("/sign-in", data={"token": TOKEN, "name": "Zoë", "back": "/pauses"}, follow_redirects=False)
    assert reply.headers["location"] == f"{PREFIX}/pauses"
    assert {"HttpOnly", "Secure", "SameSite=lax", f"Path={PREFIX}"} <= set(reply.headers["set-cookie"].split("; "))
    assert client.post("/pause", data=PAUSE).status_code == 200
    assert "pause by 'Zoë (token)': queue='mail'" in caplog.text
    assert TOKEN not in caplog.text + reply.headers["set-cookie"]
    with monkeypatch.context() as later:
        later.setattr(guard, "time", SimpleNamespace(time=lambda: time.time() + guard.SESSION_SECONDS + 1))
        assert client.get("/").status_code == 401
    assert client.get("/").status_code == 200
    monkeypatch.setenv("DRUMBEAT_DASHBOARD_TOKEN", "another")
    assert client.get("/").status_code == 401


def test_an_altered_session_is_refused(hotel, h, tokens):
    client = client_of(dashboard(hotel.jobs))
    until, name, signature = guard.token_for(TOKEN).session("ada", int(time.time()) + 60).split(".")

    def status(session):
        return client.get("/pauses", headers={"Cookie": f"{guard.SESSION_COOKIE}={session}"}).status_code

    assert status(f"{until}.{name}.{signature}") == 200
    for altered in (f"9{until}.{name}.{signature}", f"{until}.00.{signature}", f"{until}.0.{signature}", "..", TOKEN):
        assert status(altered) == 401


@pytest.mark.parametrize("back", ["https://example.com", "//example.com", "/\\example.com", "/\t/a", "/../../x"])
def test_a_form_cannot_redirect_out_of_the_dashboard(client, back):
    reply = client.post("/sign-in", data={"token": TOKEN, "back": back}, follow_redirects=False)
    assert reply.headers["location"] == f"{PREFIX}/"


def test_a_reader_sees_no_button_and_every_action_is_refused(hotel, h, busy, tokens):
    client, before = client_of(dashboard(hotel.jobs), READ_TOKEN), h.storage.dump()
    for reply in replies(client, [route for route in EVERY_ROUTE if route[0] == "POST"]):
        assert (reply.status_code, "read-only" in reply.text) == (403, True), reply.url
    for page in ("/", "/failures", "/schedules", "/pauses", "/messages", "/batches", f"/jobs/{busy.review}"):
        assert 'method="post"' not in client.get(page).raise_for_status().text
    assert h.storage.dump() == before


def test_one_secret_for_both_tokens_is_read_only(hotel, h, tokens, monkeypatch):
    monkeypatch.setenv("DRUMBEAT_DASHBOARD_READ_TOKEN", TOKEN)
    assert client_of(dashboard(hotel.jobs), TOKEN).post("/api/pause", json=PAUSE).status_code == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "https://localhost.example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://localhost"}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://in-front-of-a-proxy"}, 200),
    ],
)
def test_an_action_from_another_site_is_refused(hotel, client, headers, status):
    assert client.post("/api/pause", json=PAUSE, headers=headers).status_code == status
    assert bool(hotel.jobs.paused()) is (status == 200)


def test_an_action_needs_post(hotel, client):
    for path in ("/pause", "/api/pause"):
        assert client.get(path, params=PAUSE).status_code == 405
    assert hotel.jobs.paused() == []


@pytest.mark.parametrize("is_async", [False, True])
def test_a_callback_decides_who_comes_in(hotel, h, caplog, is_async):
    verdicts = {"ada": Access("ada"), "bob": Access("bob", read_only=True), "yes": True, "no": False, "text": "no"}

    def decide(request):
        return verdicts[user] if (user := request.headers["user"]) != "stranger" else None

    async def decide_async(request):
        return decide(request)

    client = client_of(dashboard(hotel.jobs, decide_async if is_async else decide))
    users = (*verdicts, "stranger", "raises")
    statuses = {user: client.post("/api/pause", json=PAUSE, headers={"user": user}).status_code for user in users}
    assert statuses == {"ada": 200, "bob": 403, "yes": 200, "no": 403, "text": 500, "stranger": 403, "raises": 500}
    assert "pause by 'ada'" in caplog.text


def test_the_loopback_server_is_open_to_localhost_alone(hotel, h, monkeypatch):
    with own_server(hotel.jobs) as address, httpx.Client(base_url=address, trust_env=False) as client:

        def status(**headers):
            return client.get("/pauses", headers=headers).status_code

        assert status() == status(Host="localhost:1") == status(Host="[::1]:1") == 200
        assert status(Host="example.com") == status(Host="127.0.0.1.example.com") == status(Host="") == 403
        assert status(Forwarded="for=192.0.2.1") == 403
        monkeypatch.setenv("DRUMBEAT_DASHBOARD_TOKEN", TOKEN)
        assert (status(), status(Authorization=f"Bearer {TOKEN}")) == (401, 200)
        assert status(Host="example.com", Authorization=f"Bearer {TOKEN}") == 403


def test_its_own_server_is_closed_on_any_other_address(hotel, h):
    everywhere = SimpleNamespace(getsockname=lambda: ("0.0.0.0", 80), setsockopt=lambda *_: None)
    assert client_of(serving.Server(hotel.jobs, everywhere).config.app).get("/").status_code == 403


def test_a_port_in_use_is_a_clear_error():
    with serving.listen(port=0) as taken, pytest.raises(ConfigurationError, match="--port"):
        serving.listen(port=taken.getsockname()[1])


def test_a_stranger_cannot_send_a_large_body(client):
    assert client.post("/sign-in", content=b"x" * 100_000).status_code == 413


def test_the_http_function_takes_a_route_and_a_callback(hotel, h):
    with functions_host(function_app(hotel.jobs, authorize=lambda request: Access("ada"), route="ops/jobs")) as address:
        page = httpx.get(address, trust_env=False).raise_for_status().text
    assert 'href="/api/ops/jobs/failures"' in page
    with pytest.raises(ConfigurationError, match="admin"):
        function_app(hotel.jobs, route="admin/jobs")
