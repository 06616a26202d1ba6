"""Programs in Python, on the page."""

import re

from playwright.sync_api import expect

from kvist import Agent, Environment, Reply, ToolUse
from kvist.testing import ScriptedOracle

SCRIPT = '# kvist: script\nfor n in [2]:\n    print("<b>twice</b>", n * 2)'
MIXED = """\
say start
python
  import datetime
  year = datetime.date.today().year
  print(coder("Add up"))
  print(1 / 0)
end"""


def price(order: str) -> int:
    return len(order)


def test_the_editor_carries_a_script_through_check_edit_and_run(monitor, page):
    page.goto(monitor.link("/new"))
    page.get_by_role("textbox", name="Request", exact=True).fill(SCRIPT)
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator(".listing li")).to_have_text(SCRIPT.split("\n"))
    expect(page.locator(".listing .keyword")).to_have_text(["for", "in"])
    expect(page.locator(".listing .string")).to_have_text('"<b>twice</b>"')

    page.get_by_role("button", name="Edit").click()
    editor = page.get_by_role("textbox", name="Program", exact=True)
    expect(editor).to_have_value(SCRIPT)
    editor.fill(f"{SCRIPT}\nprint(m)")
    page.keyboard.press("Control+Enter")
    expect(page.locator("li.faulty")).to_contain_text(re.compile(r"print\(m\)unknown name 'm'"))
    editor.fill(SCRIPT.replace("[2]", "[21]"))
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Run", exact=True).click()

    said = page.locator(".row[data-kind=Say]")
    expect(said).to_contain_text("<b>twice</b> 42")
    expect(said.locator(".script-line")).to_have_text("script line 3")
    said.click()
    expect(page.locator(".listing [aria-current]")).to_contain_text("n * 2")


def test_each_view_shows_a_block_and_the_script_of_an_agent(monitor, page):
    code = 'total = price("ab")\nprint("<img>", total)'
    model = ScriptedOracle([Reply(calls=(ToolUse("run_python", {"code": code}),)), "Two"])
    coder = Agent("coder", model=model, tools=[price, "run_python"])
    with Environment([coder], store="store.db") as env:
        session = env.session("s", io=None)
        assert session.turn(MIXED).status == "failed"
        seqs = {entry.kind: entry.seq for entry in session.log}
    monitor.post("sessions/s/fork", at=seqs["ToolResult"], id="f")

    def current_line(kind):
        program = monitor.get(f"sessions/s/entries/{seqs[kind]}")["program"]
        return program["listing"].split("\n")[program["line"] - 1].strip()

    assert current_line("Reading") == "year = datetime.date.today().year"
    assert current_line("OracleResponse") == 'print(coder("Add up"))'
    assert current_line("ToolResult") == 'total = price("ab")'
    assert current_line("ScriptEnd") == current_line("TurnEnd") == "print(1 / 0)"

    page.goto(monitor.link("/sessions/s"))
    expect(page.locator(".listing [aria-current]")).to_have_text("print(1 / 0)")
    page.locator(".row[data-kind=Say]", has_text="<img> 2").click()
    expect(page.locator(".listing li")).to_have_text(code.split("\n"))
    expect(page.locator(".listing [aria-current]")).to_have_text('print("<img>", total)')
    page.get_by_role("link", name="Flow", exact=True).click()
    expect(page.get_by_text("price", exact=True).last).to_be_visible()
    page.get_by_role("link", name="Tree", exact=True).click()
    expect(page.get_by_text("2 sessions")).to_be_visible()
    page.goto(monitor.link("/sessions/s/compare/f"))
    expect(page.locator(".compare-change", has_text="<img> 2").first).to_be_visible()
