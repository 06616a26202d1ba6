"""A compile as the page sees it: the script so far, and what the compiler looked at."""

from pathlib import Path

import pytest
import slow_writer
from monitoring import monitor_started
from playwright.sync_api import expect


@pytest.fixture
def writer(folder):
    Path("writer.py").write_text(slow_writer.APP)
    with monitor_started("--app", "writer.py") as monitor:
        yield monitor


def test_each_tab_shows_its_own_script_as_it_is_written(writer, page):
    def draft(tab):
        return tab.get_by_role("group", name="The script so far")

    other = page.context.new_page()
    for tab, words in (page, "Stumble"), (other, "Greet me"):
        tab.goto(writer.link("/new"))
        tab.get_by_label("Request", exact=True).fill(words)
        tab.get_by_role("button", name="Compile").click()
    expect(page.get_by_text("Loading the model").first).to_be_visible()
    Path("loaded").touch()
    expect(draft(page)).to_contain_text("# <b>fail</b> \\u{1b}[2J")
    expect(draft(other)).to_contain_text("# <b>greet</b>")
    other.get_by_role("button", name="Cancel").click()
    expect(draft(other)).to_be_hidden()

    Path("fail").touch()
    expect(page.locator(".listing")).to_be_visible()
    expect(draft(page)).to_be_hidden()
    assert writer.get("sessions")["total"] == 0
    page.get_by_role("button", name="Run", exact=True).click()
    expect(draft(page)).to_contain_text("# <b>mend</b>")
    Path("mend").touch()
    expect(page.locator(".session-head .badge")).to_have_text("done")
    expect(draft(page)).to_be_hidden()


def test_looks_land_once_in_the_session_that_runs_the_program(writer):
    def compiled(**more):
        return writer.post("compile", request="Greet those in names.txt", **more)

    def kinds(id):
        return [entry["kind"] for entry in writer.get(f"sessions/{id}/entries")["entries"]]

    def run(id, reply):
        writer.post("sessions?wait=30", id=id, program=reply["program"], source=reply["source"])

    for name in "names.txt", "loaded", "greet":
        Path(name).write_text("Ada")
    run("old", unseen := compiled())
    assert unseen["looks"] == []
    for_old, for_new = compiled(preview=True, session="old"), compiled(preview=True)
    assert "names.txt" in for_new["looks"][0] and for_old["looks"] == for_new["looks"]
    assert writer.get("sessions")["total"] == 1
    run("old", for_old)
    run("new", for_new)
    assert kinds("old").count("Look") == kinds("new").count("Look") == 1
    assert kinds("new")[0] == "Look"


def test_a_program_keeps_its_untrusted_mark_without_the_monitors_memory(writer):
    writer.post("sessions?wait=30", id="s", program=": hi", source="Greet", untrusted=True)
    assert writer.get("sessions/s/entries")["entries"][0]["untrusted"] is True
