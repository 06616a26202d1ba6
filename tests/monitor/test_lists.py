"""The list of sessions and the inbox, in a browser."""

import re
from functools import partial

from many_sessions import grow
from monitoring import monitor_started
from playwright.sync_api import expect

from kvist import Environment

MARKUP = "<img src=x onerror=alert(1)>"


def test_waiting_sessions_and_forks_stand_out_and_filters_have_a_url(shared_desk, page):
    page.goto(shared_desk.link())
    rows = page.locator(".row")
    expect(rows.filter(has_text="late-parcel-2")).to_contain_text("Which order is late?")
    expect(rows.filter(has_text="reminder")).to_contain_text("Timer due in 2 days")
    expect(rows.filter(has_text="ticket-210-refused")).to_contain_text("fork of ticket-210 at")
    expect(rows.filter(has_text="ticket-208")).to_contain_text(re.compile(r"\$0\.00\d\d"))

    page.keyboard.press("/")
    page.keyboard.type("late-parcel")
    expect(rows).to_have_count(2)
    page.get_by_role("button", name="waiting 1").click()
    expect(rows).to_have_count(1)
    expect(page).to_have_url(f"{shared_desk.url}/sessions?q=late-parcel&status=waiting")

    page.reload()
    expect(rows).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{shared_desk.url}/sessions/late-parcel-2")

    page.goto(shared_desk.link("/sessions?q=zebra"))
    page.get_by_role("button", name="Clear the filters").click()
    expect(rows).to_have_count(shared_desk.get("sessions")["total"])


def test_an_empty_store_teaches_then_fills_live_in_pages(monitor, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(monitor.link())
    expect(page.locator(".empty pre")).to_contain_text(
        re.compile("kvist run .* --store .*store.db")
    )

    with Environment(store="store.db") as env:
        env.session("..").turn(f": {MARKUP} {'long' * 100}")
        first = page.locator(".row").filter(has_text=MARKUP)
        first.focus()
        env.session("a/b").turn(": later")
        expect(page.locator(".row").first).to_contain_text("a/b")
        expect(first).to_be_focused()
        assert page.locator("main").evaluate("main => main.scrollWidth") <= 390
        for number in range(50):
            env.session(f"s{number}").turn(": hello")

    expect(page.get_by_text("1–50 of 52")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".row")).to_have_count(2)
    expect(page).to_have_url(f"{monitor.url}/sessions?page=2")
    page.goto(monitor.link("/sessions?page=9"))
    expect(page.get_by_text("51–52 of 52")).to_be_visible()


def test_a_page_holds_still_while_sessions_change_and_cut_counts_say_so(folder, page):
    grow("store.db", 12_000)
    rows, turn = page.locator(".row"), partial(page.get_by_role, "button")
    with monitor_started("--store", "store.db") as monitor, Environment(store="store.db") as env:
        page.goto(monitor.link())
        expect(page.get_by_text(re.compile(r"1–50 of 1,\d+\+"))).to_be_visible()
        expect(turn(name="done 1,000+")).to_be_visible()
        expect(turn(name="failed 120", exact=True)).to_be_visible()
        expect(page.get_by_role("link", name="Inbox")).to_contain_text("100+")
        turn(name="Next").click()
        expect(rows.first).to_have_attribute("href", "/sessions/s11950")

        for id in "new", "newer", "s11949":
            env.session(id).turn(": Hello")
        expect(rows.nth(1)).to_have_attribute("href", "/sessions/s11948")
        page.reload()
        expect(rows.first).to_have_attribute("href", "/sessions/s11950")
        turn(name="Next").click()
        expect(rows.first).to_have_attribute("href", "/sessions/s11899")
        turn(name="Previous").click()
        expect(rows.first).to_have_attribute("href", "/sessions/s11950")
        turn(name="Previous").click()
        expect(rows.first).to_have_attribute("href", "/sessions/s11949")

        page.get_by_label("Search sessions").fill("delayed")
        for shown in "1–50 of 100+", "51–100 of 100+":
            expect(page.get_by_text(shown)).to_be_visible()
            turn(name="Next").click()
        expect(rows).to_have_count(20)
        expect(turn(name="Next")).to_be_disabled()

        page.keyboard.press("2")
        expect(page.get_by_text("100+ open questions")).to_be_visible()
        turn(name="Next").click()
        expect(page.locator(".inbox-card").first).to_contain_text("s5002")
        env.session("s2").cancel()
        page.reload()
        expect(page.locator(".inbox-card").first).to_contain_text("s5002")


def test_the_inbox_keeps_what_is_typed_while_questions_come_and_go(monitor, page):
    page.goto(monitor.link("/inbox"))
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    cards = page.locator(".inbox-card")
    with Environment(store="store.db") as env:
        for id in "first", "a/b":
            env.session(id, io=None).turn(f"? {MARKUP} -> city")
        expect(cards).to_have_count(2)
        expect(cards.last).to_contain_text(MARKUP)
        expect(cards.last.get_by_role("link", name="Entry 2")).to_have_attribute(
            "href", "/sessions/a%2Fb/entries/2"
        )
        for key in "j", "j", "Enter":
            page.keyboard.press(key)
        page.keyboard.type("Os")

        env.session("first").cancel()
        env.session("third", io=None).turn("? Why? -> reason")
        expect(cards.last).to_contain_text("Why?")
        expect(cards.first).to_contain_text("Cancelled")
        page.keyboard.type("lo\n")
        expect(cards.nth(1)).to_contain_text("Answered: Oslo")
        assert env.session("a/b").scope == {"city": "Oslo"}


def test_a_double_click_does_not_approve_the_card_that_moves_up(desk, page):
    page.goto(desk.link("/inbox"))
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_have_count(2)
    approve.first.click()
    page.get_by_role("button", name="Run it a second time").click()  # its parent has paid
    expect(approve).to_have_count(1)
    approve.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert approve.is_enabled()
    assert [q["kind"] for q in desk.get("questions")["questions"]] == ["ask", "approve"]
