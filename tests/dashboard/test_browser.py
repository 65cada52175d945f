"""The main flows, in Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from drumbeat.azure import function_app
from tests.admin.hotel import MARKUP
from tests.dashboard.serving import READ_TOKEN, TOKEN, functions_host, own_server, pages

ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
REFRESH = 5000


# For this module alone: Playwright keeps an event loop running on the thread, which async tests cannot share.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need `chromium` on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[ONLY_LOOPBACK])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        assert faults == []


@pytest.fixture
def site(hotel, h):
    with own_server(hotel.jobs) as address:
        yield address


def click(within, name, role="button"):
    within.get_by_role(role, name=name).first.click()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Your name").fill("Ada")
    click(page, "Sign in")


def test_three_clicks_from_a_failure_to_its_rerun_through_the_http_function(hotel, h, busy, tokens, page, caplog):
    with functions_host(function_app(hotel.jobs)) as address:
        visited = []
        page.on("request", lambda request: visited.append(request.url))
        page.goto(address)
        sign_in(page, "wrong")
        expect(page.get_by_role("alert")).to_contain_text("not right")
        sign_in(page, TOKEN)

        click(page, "Failed 24", "link")
        click(page.get_by_role("row").filter(has_text="HTTP 503"), "Retry…", "link")
        expected = sorted(room for room in hotel.broken if room % 5)
        hotel.broken.clear()
        hotel.ran.clear()
        click(page, "Retry 20 jobs")

        expect(page.get_by_role("status")).to_have_text("Retried 20 jobs.")
        h.drain()
        assert sorted(hotel.ran) == expected
        assert "retry jobs by 'Ada (token)'" in caplog.text
        page.reload()
        expect(page.get_by_role("status")).to_have_count(0)

        click(page, "Sign out")
        sign_in(page, READ_TOKEN)
        expect(page.get_by_text("Read-only")).to_be_visible()
        assert all(url.startswith(address) and TOKEN not in url for url in visited)


def test_pasted_ids_become_a_batch_whose_failures_are_rerun(hotel, h, site, page):
    hotel.broken.add(2)
    page.goto(site)
    click(page, "Run a job", "link")
    click(page, "update_room", "link")
    page.get_by_label("season").first.select_option("high")
    page.get_by_text("Run it for several items").click()
    page.get_by_label("Values").fill("1\ntwo\n3")
    click(page, "Enqueue")
    expect(page.get_by_role("alert")).to_contain_text("Row 2, column 'room_id'")
    page.get_by_label("Values").fill("1, 2\n3")
    click(page, "Enqueue")
    expect(page.get_by_role("status")).to_have_text("Enqueued 3 jobs.")
    h.advance(60)
    assert {info.args["season"] for info in hotel.jobs.find().infos()} == {"high"}
    hotel.broken.clear()
    page.reload()
    click(page, "Re-run 1 failure")
    expect(page.get_by_role("status")).to_have_text("Retried 1 job.")
    h.drain()
    assert hotel.ran == [1, 3, 2]


def test_search_select_and_cancel_by_keyboard(hotel, h, site, page):
    first, _, third = (hotel.send_receipt.enqueue(1, note=note) for note in ("vip", "other", "vip too"))
    page.goto(f"{site}/jobs")
    page.keyboard.press("/")
    page.keyboard.type("VIP\n")
    page.wait_for_url(f"{site}/jobs?text=VIP")
    expect(page.get_by_role("button", name="Cancel selected")).to_be_hidden()
    page.keyboard.type("jjx")
    page.get_by_role("button", name="Cancel selected").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Cancelled 1 job.")
    assert page.url == f"{site}/jobs?text=VIP"
    assert (first.info().state, third.info().state) == ("cancelled", "queued")


def test_schedules_pauses_and_messages_are_steered(hotel, busy, site, page):
    page.goto(f"{site}/schedules")
    row = page.get_by_role("row").filter(has_text="night_audit")
    click(row, "Edit", "link")
    page.get_by_label("Cron").fill("61 * * * *")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("bad minute")
    page.get_by_label("Cron").fill("0 6 * * *")
    click(page, "Save")
    click(row, "Pause")
    expect(row).to_contain_text(re.compile("paused.*edited.*06:00", re.DOTALL))
    click(row, "Reset")
    expect(row).to_contain_text("02:30")
    click(row, "Run now")
    expect(page.get_by_role("heading", level=1)).to_have_text("night_audit queued")

    page.goto(f"{site}/pauses")
    click(page.get_by_role("row").filter(has_text="billing"), "Resume")
    expect(page.get_by_role("status")).to_contain_text("Resumed")
    page.get_by_label("Tenant").fill(MARKUP)
    click(page, "Pause tenant")
    expect(page.get_by_role("status")).to_contain_text(MARKUP)
    assert hotel.jobs.paused() == [("tenant", MARKUP)]

    page.goto(f"{site}/messages")
    page.once("dialog", lambda dialog: dialog.dismiss())
    click(page, "Discard")
    expect(page.get_by_text(MARKUP)).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    click(page, "Discard")
    expect(page.get_by_text("No messages were set aside")).to_be_visible()


def test_a_page_refreshes_keeps_a_selection_and_rests_while_hidden(hotel, h, site, page):
    hotel.update_room.enqueue(1)
    page.clock.install()
    page.goto(f"{site}/jobs")
    rows, queued = page.locator("tbody tr"), page.get_by_role("link", name="Queued")

    def after_a_refresh(count):
        hotel.update_room.enqueue(count)
        page.clock.fast_forward(REFRESH)
        expect(queued).to_have_text(f"Queued {count}")

    page.keyboard.press("j")
    after_a_refresh(2)
    expect(rows).to_have_count(2)
    expect(rows.last.get_by_role("link")).to_be_focused()

    rows.last.get_by_role("checkbox").check()
    page.get_by_role("searchbox").fill("half typed")
    after_a_refresh(3)
    expect(rows.last.get_by_role("checkbox")).to_be_checked()
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    rows.last.get_by_role("checkbox").uncheck()

    rows.last.locator("code").select_text()
    after_a_refresh(4)
    assert page.evaluate("String(getSelection())") == "room_id=1"

    # A headless browser hides no tab, so the page is told that it is hidden.
    set_hidden = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate("() => { getSelection().empty(); window.fetches = 0; }")
    page.evaluate("() => { const real = fetch; window.fetch = (...given) => (fetches++, real(...given)); }")
    page.evaluate(set_hidden, True)
    page.clock.run_for(20 * REFRESH)
    assert page.evaluate("fetches") == 0
    page.evaluate(set_hidden, False)
    expect(rows).to_have_count(4)

    with h.storage_down():
        page.clock.fast_forward(REFRESH)
        expect(page.get_by_role("button", name="Not updating")).to_be_visible()


def test_another_sites_form_does_nothing(hotel, site, page):
    with functions_host(function_app(hotel.jobs)) as elsewhere:
        form = f'<form method="post" action="{site}/pause"><button name="queue" value="mail">Win</button></form>'
        page.route(elsewhere, lambda route: route.fulfill(content_type="text/html", body=form))
        page.goto(elsewhere)
        click(page, "Win")
        expect(page.get_by_role("alert")).to_contain_text("another site")
    assert hotel.jobs.paused() == []


def test_every_page_fits_a_phone_in_the_dark_and_is_one_request(hotel, busy, site, page):
    hotel.post_review.using(tenant="t" * 300).enqueue("w" * 3000)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.clock.install()
    requested = []
    page.on("request", lambda request: request.resource_type != "fetch" and requested.append(request.url))
    for address in pages(busy):
        page.goto(site + address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    assert len(requested) == len(pages(busy))
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 22)")
