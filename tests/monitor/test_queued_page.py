"""A fleet's sessions in a browser. No worker runs, so they stay queued."""

from monitoring import monitor_started
from playwright.sync_api import expect

from kvist import Environment


def test_a_queued_session_names_its_queue_and_offers_only_what_a_fleet_can_do(
    postgres_url, folder, page
):
    with Environment(store=postgres_url) as env:
        env.session("here").turn(": Hi")
        session = env.session("far", io=None)
        session.turn("? Where? -> city\n: {city}")
        session.detach("night")

    with monitor_started("--store", postgres_url) as monitor:
        page.goto(monitor.link())
        page.get_by_role("button", name="queued 1").click()
        expect(page.locator(".row")).to_have_count(1)
        page.locator(".row", has_text="queue night").click()

        head = page.locator(".session-head")
        expect(head).to_contain_text("queue night")
        expect(head.locator(".actions").get_by_role("button")).to_have_text(["Cancel"])
        expect(page.get_by_label("Your answer")).to_be_visible()
        expect(page.get_by_text("Only record the answer")).to_be_hidden()
        page.get_by_label("Your answer").fill("Oslo")
        page.keyboard.press("Enter")
        expect(page.locator('.row[data-kind="AskHuman"]')).to_contain_text("Oslo")
        expect(head.locator(".badge")).to_have_text("queued")

        head.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Cancel the turn").click()
        expect(head.locator(".badge")).to_have_text("cancelled")
