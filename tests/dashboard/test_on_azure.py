"""The HTTP function as Azure calls it: under a route prefix, over http, from a proxy that ends TLS."""

import re
from http.cookies import SimpleCookie

import azure.functions as func
import httpx
import pytest

from drumbeat.azure import function_app
from drumbeat.azure.triggers import Triggers
from tests.dashboard.serving import TOKEN, functions_host, pages

SITE = "hotel.example"
PROXY = {"Host": SITE, "X-Forwarded-Proto": "https, http", "X-Forwarded-For": "192.0.2.1:50000"}


def cookie_of(reply):
    [cookie] = SimpleCookie(reply.headers["set-cookie"]).values()
    return cookie


@pytest.mark.parametrize("prefix", ["/api", "", "/v1/ops"])
def test_a_browser_signs_in_sees_every_page_and_acts(hotel, busy, tokens, prefix):
    root = f"{prefix}/drumbeat"
    with (
        functions_host(function_app(hotel.jobs), prefix) as address,
        httpx.Client(base_url=address, headers=PROXY | {"Origin": f"https://{SITE}"}, trust_env=False) as client,
    ):
        session = cookie_of(client.post("/sign-in", data={"token": TOKEN, "name": "Zoë"}))
        assert (session["path"], session["secure"]) == (root, True)
        client.headers["Cookie"] = f"{session.key}={session.value}"
        for page in pages(busy):
            text = client.get(page).raise_for_status().text
            addresses = re.findall(r'<(?:a|form) [^>]*(?:href|action)="([^"#][^"]*)"', text)
            assert {found[: len(root) + 1] for found in addresses} == {f"{root}/"}, page

        elsewhere = {"Origin": "https://other.example"}
        assert client.post("/pause", data={"tenant": "Zoë"}, headers=elsewhere).status_code == 403
        reply = client.post("/pause", data={"tenant": "Zoë"})
        assert reply.headers["location"] == f"{root}/pauses"
        notice = cookie_of(reply)
        client.headers["Cookie"] += f"; {notice.key}={notice.value}"
        assert "Paused the tenant Zoë." in client.get("/pauses").text


async def test_an_action_whose_body_the_host_dropped_does_nothing(hotel, h, busy, tokens):
    before, headers = h.storage.dump(), {"Authorization": f"Bearer {TOKEN}", "Transfer-Encoding": "chunked"}
    request = func.HttpRequest(
        "POST", f"http://{SITE}/api/drumbeat/api/batches/{busy.batch}/retry", headers=headers, body=b""
    )
    reply = await Triggers(hotel.jobs).http.get_user_function()(request)
    assert reply.status_code == 411
    assert h.storage.dump() == before
