"""The board in Chromium. The page's clock is moved on, so that no test waits for a refresh."""

import os

import pytest
from playwright.sync_api import expect

from incoming_pipeline_tests.board.board import Board
from incoming_pipeline_tests.support.browser import chromium
from incoming_pipeline_tests.support.site import COLUMNS, Site, csv

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("board")]

PATIENCE_SECONDS = 90


@pytest.fixture(scope="module")
def browser():
    with chromium(PATIENCE_SECONDS) as browser:
        yield browser


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    page.on("pageerror", lambda error: errors.append(error))
    page.clock.install()
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, f"sqlite:///{tmp_path}/warehouse.sqlite")


def refresh(page):
    page.clock.fast_forward(5000)


def expect_feeds(page, *names):
    expect(page.locator(".feed:visible h3")).to_have_text(list(names))


def test_those_that_need_a_person_come_first_and_can_be_filtered(site, page):
    feeds = {
        "fine": {"owners": ["sales@example.com"], "description": "Web shop sales"},
        "late": {"expect": "0 0 1 1 *"},
        "noisy": {"pattern": "*.csv"},
        "unreachable": {"database": "down"},
        "wrong": {"owners": ["sales@example.com"]},
    }
    down = {"down": f"sqlite:///{site.root}/feeds.yaml/below_a_file.db"}
    site.configure(databases=down, defaults={"columns": COLUMNS}, feeds=feeds)
    for feed, keys in ("fine", [1, 2]), ("fine", [1, 2]), ("unreachable", [1]), ("wrong", ["x"]):
        site.load("a.csv", csv(*keys), feed)
    site.drop("readme.txt", "", "noisy")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with Board(site) as board:
        page.goto(board.url)
        expect(page.locator("h1")).to_have_text("3 of 5 feeds need you")
        expect_feeds(page, "wrong", "unreachable", "late", "noisy", "fine")
        words = ["blocked", "stalled", "overdue", "idle", "idle"]
        expect(page.locator(".badge")).to_have_text(words)
        fine, wrong = page.locator("#feed-fine"), page.locator("#feed-wrong")
        for text in "Web shop sales", "sales@example.com", "a.csv", "2 rows":
            expect(fine).to_contain_text(text)
        expect(fine.get_by_role("img", name="1 loaded, 1 duplicate")).to_be_visible()
        expect(wrong.get_by_role("img", name="1 failed")).to_be_visible()
        expect(page.locator("#feed-late")).to_contain_text("Next deadline in")
        expect(page.locator("#feed-noisy")).to_contain_text("not matching *.csv: readme.txt")

        wrong.get_by_role("button", name="Copy").last.click()
        page.get_by_label("Filter").press("Control+v")
        command = 'incoming skip wrong --reason "..." --delivery 3'
        expect(page.get_by_label("Filter")).to_have_value(command)

        page.get_by_label("Filter").fill("SALES@")
        expect_feeds(page, "wrong", "fine")
        page.get_by_role("button", name="2 idle").click()
        page.reload()
        expect_feeds(page, "fine")
        page.get_by_label("Filter").fill("nobody")
        page.get_by_role("button", name="Show all").click()
        page.get_by_role("button", name="1 with notices").click()
        expect_feeds(page, "noisy")
    assert [url for url in asked if not url.startswith(board.url)] == []


def test_it_keeps_current_and_says_when_it_has_lost_the_server(site, page):
    site.configure(defaults={"columns": COLUMNS}, feeds={"a1": {}, "a2": {}, "other": {}})
    with Board(site) as board:
        page.goto(board.url)
        page.get_by_label("Filter").fill("a1 ")
        site.load("bad.csv", csv("x"), "a2")
        refresh(page)
        expect(page.locator("h1")).to_have_text("1 of 3 feeds needs you")
        assert page.title().startswith("(1) ")
        expect(page.get_by_label("Filter")).to_be_focused()
        expect_feeds(page, "a1")
        page.get_by_label("Filter").clear()
        expect_feeds(page, "a2", "a1", "other")

        board.close()
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("Lost the server")
        expect_feeds(page, "a2", "a1", "other")

        site.skip("a2")
        site.configure(defaults={"columns": COLUMNS}, feeds={"a1": {}, "a2": {}})
        board.start()
        refresh(page)
        expect(page.locator("h1")).to_have_text("No feed needs you")
        expect(page.get_by_role("alert")).to_have_count(0)
        expect_feeds(page, "a1", "a2")


def test_names_and_values_from_files_stay_text_and_fit_a_phone(site, page):
    markup = "\"'><img src=x onerror=alert(1)>{{7*7}}&amp;"
    site.feed(pattern="*.csv", description=markup, owners=[markup])
    site.load(f"{markup}{'w' * 120}.csv", csv(1))
    site.load("b\u202e.csv", csv("<i>one</i>"))
    site.drop(os.fsdecode(b"\xff\n\x1b<i>.txt"), "")
    page.set_viewport_size({"width": 360, "height": 700})
    with Board(site) as board:
        page.goto(board.url)
    feed = page.locator("#feed-f")
    for place in ".file", ".owners", ".who small >> nth=0", ".chart title >> nth=0":
        expect(feed.locator(place)).to_contain_text(markup)
    expect(feed).to_contain_text('"<i>one</i>" is not an integer')
    expect(feed).to_contain_text(r"b\u202e.csv: 1 of 1")
    expect(feed).to_contain_text(r"\xff\n\x1b<i>.txt")
    expect(feed.locator("img, i")).to_have_count(0)
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 360


def test_it_shows_an_outage_of_postgresql_and_its_end(tmp_path, postgres_server, page):
    postgres_server.start()
    site = Site(tmp_path, postgres_server.new_database()).feed()
    site.load("a.csv", csv(1, 2))
    feed = page.locator("#feed-f")
    with Board(site) as board:
        page.goto(board.url)
        postgres_server.stop()
        try:
            site.load("b.csv", csv(3))
            refresh(page)
            expect(feed.locator(".badge")).to_have_text("stalled")
            for text in "incoming run f", "1 file waits", "Last loaded a.csv", "2 rows":
                expect(feed).to_contain_text(text)
        finally:
            postgres_server.start()
        site.run()
        refresh(page)
        expect(feed.locator(".badge")).to_have_text("idle")
        expect(feed.locator(".file")).to_have_text("b.csv")
