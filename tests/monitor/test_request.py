"""Starting a request from the page."""

import re
from pathlib import Path

from monitoring import monitor_started
from playwright.sync_api import expect

TASKS = """
from typing import Literal
from kvist import Agent, Environment, Task

parameters = {"city": str, "days": int, "pace": (Literal["slow", "fast"], "slow"),
              "stops": list[str], "car": (bool, False)}
plan = Task("plan", "{city} {days} {pace} {stops} {car}", parameters, agent="echo")
env = Environment([Agent("echo")], tasks=[plan], store="store.db")
"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def test_a_program_runs_only_as_it_was_checked_and_read(desk, page):
    before = desk.get("sessions")["total"]
    page.goto(desk.link("/new"))
    field(page, "Request").fill(": hello\n! refun order=a amount=1")
    page.keyboard.press("Control+Enter")
    expect(page.locator("li.faulty")).to_contain_text(re.compile("refun order.*refund"))
    expect(button(page, "Run")).to_be_hidden()

    field(page, "Request").fill("@ clerk Refund order 1042 -> reply")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".listing")).to_have_text("call clerk Refund order 1042 -> reply")
    expect(page.locator(".dependency", has_text="asks first")).to_contain_text("refund")
    expect(page.locator(".dependencies")).to_contain_text("tracker")

    button(page, "Edit").click()
    field(page, "Program").fill("say {nothing}")
    expect(button(page, "Run")).to_be_disabled()
    page.keyboard.press("Control+Enter")
    expect(page.locator("li.faulty")).to_contain_text("nothing")
    field(page, "Program").fill("say <b>edited</b>")
    button(page, "Check again").click()
    expect(button(page, "Run")).to_be_enabled()

    page.reload()
    expect(page.locator(".listing")).to_have_text("say <b>edited</b>")
    field(page, "Session id").fill("audit")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("already a session")
    assert desk.get("sessions")["total"] == before

    field(page, "Session id").fill("a/b")
    button(page, "Start paused").click()
    expect(page).to_have_url(f"{desk.url}/sessions/a%2Fb")
    assert desk.get("sessions/a%2Fb")["status"] == "paused"
    assert desk.get("sessions/a%2Fb/entries")["entries"][0]["program"] == "say <b>edited</b>"
    page.goto(desk.link("/new"))
    expect(field(page, "Request")).to_have_value("")


def test_plain_language_compiles_while_one_looks_elsewhere(monitor, page):
    held = []
    page.route("**/api/compile", lambda route: held.append(route), times=1)
    page.goto(monitor.link("/new"))
    field(page, "Request").fill("Greet me")
    button(page, "Compile").click()
    expect(page.get_by_text(re.compile(r"Compiling with local.* [1-9] s"))).to_be_visible()
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    page.go_back()
    expect(button(page, "Compile")).to_be_disabled()

    sent = held[0].request.post_data_json
    assert sent == {"request": "Greet me", "syntax": False, "preview": True, "id": sent["id"]}
    reach = {"tools": [], "approvals": [], "agents": {}, "files": ["notes.txt"]}
    held[0].fulfill(json={"program": "say Hello", "source": "Greet me"} | reach)
    expect(page.locator(".dependencies")).to_contain_text("notes.txt")
    field(page, "Request").press("!")
    expect(button(page, "Run")).to_be_disabled()
    button(page, "Restore the request").click()
    button(page, "Run").click()
    expect(page.get_by_role("heading", name="Greet me")).to_be_visible()


def test_a_further_turn_sees_the_scope_and_an_app_offers_programs_and_agents(desk, page):
    page.goto(desk.link("/new?session=late-parcel-1"))
    field(page, "Request").fill(": It was {order}")
    button(page, "Check").click()
    button(page, "Run").click()
    expect(page).to_have_url(f"{desk.url}/sessions/late-parcel-1")
    assert desk.get("sessions/late-parcel-1")["turns"] == 2

    page.goto(desk.link("/new"))
    button(page, "late_parcel").click()
    expect(page.locator(".listing")).to_contain_text("ask Which order is late?")
    button(page, "Agent").click()
    page.get_by_role("combobox").select_option("adviser")
    field(page, "Prompt").fill("What is the rule?")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("heading", name="What is the rule?")).to_be_visible()


def test_a_task_has_a_form_made_from_its_parameters(folder, page):
    Path("trips.py").write_text(TASKS)
    with monitor_started("--app", "trips.py") as monitor:
        page.goto(monitor.link("/new?way=task"))
        for name, text in {"city": "12", "days": "many", "stops": '["Ås"]'}.items():
            field(page, name).fill(text)
        page.get_by_role("combobox", name="car").select_option("true")
        field(page, "Session id").fill("trip")
        button(page, "Run").click()
        expect(page.get_by_role("alert")).to_contain_text("days")
        field(page, "days").fill("3")
        button(page, "Start paused").click()
        expect(page).to_have_url(f"{monitor.url}/sessions/trip")
        output = monitor.post("sessions/trip/resume?wait=10")["result"]["output"]
        assert '12 3 slow ["Ås"] true' in output
