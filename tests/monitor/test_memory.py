"""Long-term memory in the monitor."""

from playwright.sync_api import expect

from kvist import Environment


def test_an_artifact_leads_to_its_entry_until_the_session_is_removed(desk, page):
    page.goto(desk.link("/memory"))
    page.locator(".row", has_text="Lost parcel").click()
    expect(page.get_by_role("heading", name="Lost parcel")).to_be_visible()
    page.get_by_role("link", name="ticket-210, entry").click()
    call = desk.get(page.url.removeprefix(f"{desk.url}/"))["entry"]
    assert (call["kind"], call["tool"]) == ("ToolCall", "save_insight")

    page.go_back()
    with Environment(store=".kvist/desk.db") as env:
        env.store.remove("ticket-210")
        expect(page.get_by_text("this session was removed")).to_be_visible()
        env.session("ticket-210").turn(": the same id, and another session")
    [artifact] = desk.get("memory")["artifacts"]
    assert not desk.get(f"memory/{artifact['id']}")["session_exists"]


def test_search_filters_ratings_and_sources(monitor, page):
    page.goto(monitor.link("/memory"))
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
    with Environment(store="store.db") as env:
        shop, site = env.memory("shop/7"), env.memory("site")
        fact, gone = shop.save("Refunds take three days."), shop.save("A rumour.")
        old = shop.save("Promise refunds in three days.", "learning")
        new = shop.save(
            "Promise refunds in a week.",
            "learning",
            sources=[fact.id, gone.id],
            supersedes=[old.id],
        )
        shop.rate(new.id, 4, "<i>sound</i>")
        shop.remove(gone.id)
        site.save("<h1>Refunds</h1> **now**", "text", metadata={"format": "html"})
        for number in range(50):
            env.memory("other").save(f"Note {number}")

    page.reload()
    rows = page.locator(".row")
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(54)
    page.get_by_role("searchbox").fill("refunds")
    expect(rows).to_have_count(3)
    page.get_by_label("Scope").select_option("shop/7")
    page.get_by_role("button", name="learning").click()
    expect(rows).to_have_count(1)
    expect(page).to_have_url(f"{monitor.url}/memory?q=refunds&scope=shop%2F7&kind=learning")

    rows.click()
    expect(page.get_by_label("Sources")).to_contain_text("Refunds take three days.")
    expect(page.get_by_label("Sources")).to_contain_text(f"{gone.id} was removed")
    expect(page.get_by_label("Supersedes")).to_contain_text("Promise refunds in three days.")
    expect(page.get_by_label("Ratings")).to_contain_text("★★★★☆user<i>sound</i>")

    page.goto(monitor.link("/memory?scope=site"))
    rows.click()
    expect(page.get_by_label("Content")).to_have_text("<h1>Refunds</h1> **now**")


def test_bad_input_is_refused_by_name(monitor):
    for path, status, words in [
        ("memory?kind=poem", 400, "kind is one of insight"),
        ("memory?limit=-1", 400, "limit is a whole number"),
        ("memory/nothing", 404, "no artifact 'nothing'"),
        ("memory/%00", 404, "no artifact"),
    ]:
        answer = monitor.send("GET", f"/api/{path}")
        assert (answer.status, words in answer.json["error"]) == (status, True), answer.text
    assert monitor.get("memory?q=%22%20OR%20*%00")["artifacts"] == []
