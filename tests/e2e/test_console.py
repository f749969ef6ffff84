"""The console, in headless Chromium. With SCREENSHOTS=FOLDER, each page is also saved there."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from e2e.common import COUNT, NO_RETRIES, insert
from harness import Tdk
from harness.waiting import PATIENCE_SECS

MARKUP = "<img src=x onerror=alert(1)><b>bold"
SHOP = """
    from tabsdatak.dataquality import DataQuality, IsNotNull, Summary

    @stream_publisher(
        PostgresCdcStreamSrc(["t"], "feed", "full"), [Merge("orders", keys=["id"])],
        low_latency=True, batch_max_secs=0.1,
    )
    def feed(changes):
        return concat(changes)

    @transformer(
        ["orders"], ["revenue"],
        on_tables=[DataQuality("revenue", [IsNotNull("v")], [Summary("checks")])],
    )
    def total(orders):
        print("summing", orders.collect().height, "orders")
        assert not is_open("broken"), "the rates are missing"
        return orders.group_by("v").len()

    @subscriber(PostgresDest(["report"], if_table_exists="replace"), ["revenue"])
    def send(revenue):
        return revenue
"""

expect.set_options(timeout=PATIENCE_SECS * 1000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "the console's tests need chromium"
    with sync_playwright() as playwright:
        # It can resolve no name, so nothing but the server under test is within its reach.
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[no_names])


@pytest.fixture
def sign_in(browser):
    """Opens the link that `tdk console` gives. A script's error or a foreign request fails."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:

        def open_page(tdk, *flags, origin=None):
            given, enter, ticket = tdk.json("console", *flags)["url"].partition("/enter")
            origin = origin or given
            page = context.new_page()
            page.on("pageerror", lambda error: faults.append(error.message))
            page.on("dialog", lambda dialog: faults.append(dialog.message))
            page.on("request", lambda it: it.url.startswith(origin) or faults.append(it.url))
            page.on("console", lambda it: "Security Policy" in it.text and faults.append(it.text))
            page.goto(origin + enter + ticket)
            return page

        yield open_page
    assert faults == []


def go(page, address):
    page.evaluate("address => location.hash = address", f"#/{address}")


def shows(page, *texts, picture=None):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    if picture and "SCREENSHOTS" in os.environ:
        page.locator("body").screenshot(path=Path(os.environ["SCREENSHOTS"], f"{picture}.png"))


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


@pytest.mark.server(**NO_RETRIES)
def test_it_follows_a_pipeline_through_a_failure(sign_in, tdk, shop, db):
    page = sign_in(tdk)
    shows(page, "Nothing is registered yet", "tdk init", picture="empty")
    for address, way_on in [
        ("tables", "tdk fn register"),
        ("plans", "tdk fn trigger"),
        ("streams", "tdk connection template"),
        ("graph", "tdk init"),
    ]:
        go(page, address)
        shows(page, way_on)

    insert(db, 1)
    shop.register(SHOP)
    for id_ in (2, 3):
        shop.wait()
        insert(db, id_)
    shop.wait()
    shows(page, "v3 · 3 rows", "stream · running", picture="graph")
    for kind, number in {"source": 1, "function": 3, "table": 3, "destination": 1}.items():
        expect(page.locator(f".node.{kind}")).to_have_count(number)

    page.locator(".node.table", has_text="shop/revenue").click()
    shows(page, "UInt32", picture="table")
    expect(card(page, "Rows").locator("tbody tr")).to_have_count(3)
    expect(card(page, "Size over time").locator("svg")).to_be_visible()
    expect(card(page, "Data quality")).to_contain_text("is_not_null")
    card(page, "Versions").get_by_role("link", name="1", exact=True).first.click()
    expect(card(page, "Rows").locator("tbody tr")).to_have_count(1)
    expect(card(page, "Lineage")).to_contain_text("shop/orders@1")

    tdk.gate("broken").open()
    insert(db, 4)
    blocked = shop.stream_when("blocked")["blocked_plan"]
    go(page, "graph")
    expect(page.locator(".node.function.bad")).to_have_count(2)
    page.locator(".node.function", has_text="shop/feed").click()
    for title in ("Lag", "Throughput"):
        expect(card(page, title).locator("svg")).to_be_visible()
    shows(page, "blocked", "Next retry", picture="stream")
    page.get_by_role("link", name=blocked, exact=True).click()
    recover = f"tdk plan recover --plan {blocked}"
    shows(page, "the rates are missing", "summing 4 orders", recover, picture="plan")
    expect(page.get_by_label("Traceback")).to_contain_text('File "functions.py"')
    expect(card(page, "Runs").locator("svg rect")).to_have_count(2)

    tdk.gate("broken").close()
    tdk.run(recover.removeprefix("tdk "))
    expect(page.locator(".heading .badge")).to_have_text("committed")
    go(page, "workers")
    shows(page, tdk.json("worker list")[0]["name"], picture="workers")
    go(page, "function/shop/total")
    shows(page, "Recent plans", "committed", picture="function")


def test_markup_stays_text(sign_in, tdk, lab):
    lab.register(f"""
        @transformer([], ["t"])
        def make():
            print({MARKUP!r})
            return pl.DataFrame({{{MARKUP!r}: [{MARKUP!r}]}})

        @transformer([], ["u"])
        def fail():
            raise ValueError({MARKUP!r})
    """)
    made, failed = lab.trigger("make")["id"], lab.trigger("fail", status=8)["id"]
    page = sign_in(tdk)
    for address, title in [
        ("table/lab/t", "Schema"),
        (f"plan/{made}", "committed"),
        (f"plan/{failed}", "ValueError"),
        (f"table/lab/{quote(MARKUP, safe='')}", "INVALID_ARGUMENT"),
    ]:
        go(page, address)
        shows(page, title, MARKUP)
        assert page.locator("main img, main b").count() == 0


def test_the_keyboard_reaches_a_table_and_switches_the_theme(sign_in, tdk, lab):
    def tab_to(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent").startswith(text):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {text}")

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    lab.trigger("count")
    page = sign_in(tdk)
    shows(page, "lab/numbers")
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    shows(page, picture="dark")
    tab_to("Light or dark")
    assert background() == light

    tab_to("table lab/numbers")
    shows(page, "Schema")
    page.keyboard.press("Tab")
    focused = page.evaluate_handle("document.activeElement")
    lab.trigger("count")
    expect(card(page, "Versions").locator("tbody tr")).to_have_count(2)
    assert focused.evaluate("it => it.tagName === 'A' && it === document.activeElement")


def test_500_nodes_are_laid_out_apart_and_can_be_followed(sign_in, tdk):
    step = '@transformer({}, ["t{n}"])\ndef f{n}(*inputs):\n    return one({n})\n'
    inputs = [[f"t{(n - 1) // 3}"] if n else [] for n in range(250)]
    source = "".join(step.format(each, n=n) for n, each in enumerate(inputs))
    tdk.collection("wide").register(source)
    page = sign_in(tdk)

    expect(page.locator(".node")).to_have_count(500)
    boxes = page.locator(".node rect").evaluate_all(
        "all => all.map(it => it.getBoundingClientRect())"
    )
    assert min(box["height"] for box in boxes) > 25
    assert not any(
        a["left"] < b["right"] and b["left"] < a["right"] and abs(a["top"] - b["top"]) < a["height"]
        for index, a in enumerate(boxes)
        for b in boxes[:index]
    )
    shows(page, picture="large")
    page.get_by_role("button", name="Fit").click()
    expect(page.locator(".node").last).to_be_in_viewport()
    page.locator(".node.table", has_text="wide/t249").dispatch_event("click")
    shows(page, "No version yet")


def test_a_revoked_token_signs_the_browser_out(sign_in, tdk, lab):
    token = tdk.json("token create --name guest --role reader")["token"]
    page = sign_in(tdk, "--token", token)
    shows(page, "lab/numbers")
    assert token not in page.url + str(page.context.cookies())

    tdk.run("token revoke --name guest")
    shows(page, "UNAUTHENTICATED", "tdk console")
    assert page.reload().status == 401


def test_a_standby_serves_it_through_a_change_of_leader(sign_in, new_cluster):
    cluster = new_cluster(coordinators=2)
    tdk, leader, standby = Tdk(cluster), cluster.leader, cluster.standby
    lab = tdk.collection("lab")
    lab.register(COUNT)
    page = sign_in(tdk, origin=standby.http)
    shows(page, "no version yet")

    leader.stop()
    lab.trigger("count")
    shows(page, "v1 · 1 row")
