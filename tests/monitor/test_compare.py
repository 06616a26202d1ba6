"""Two sessions side by side."""

from playwright.sync_api import expect

from kvist import Environment


def test_a_fork_is_compared_with_its_parent(shared_desk, page):
    parts_at = shared_desk.get("sessions/ticket-210-refused")["inherited"] + 1
    page.goto(shared_desk.link("/sessions/ticket-210-refused/compare"))
    expect(page.locator(".row .origin .mono").nth(1)).to_have_text("ticket-210-undecided")
    page.locator(".row").first.click()
    expect(page).to_have_url(f"{shared_desk.url}/sessions/ticket-210-refused/compare/ticket-210")
    expect(page.get_by_text(f"They part at entry {parts_at}")).to_be_visible()
    first = page.locator(".compare-change").first
    expect(first.locator("mark")).to_have_text(["no: send a new one", "yes"])
    expect(page.get_by_role("region", name="Outcome")).to_contain_text("Sorry about your parcel")

    shared = page.locator(".compare-shared-row", has_text="AskHuman")
    expect(shared).to_be_hidden()
    page.get_by_text(f"Shared start: {parts_at - 1} entries").click()
    expect(shared).to_be_visible()

    page.keyboard.press("x")
    expect(first.locator("mark")).to_have_text(["yes", "no: send a new one"])
    first.get_by_role("link").last.click()
    expect(page).to_have_url(f"{shared_desk.url}/sessions/ticket-210-refused/entries/{parts_at}")


def test_it_follows_both_sessions_and_marks_words(monitor, page):
    with Environment(store="store.db") as env:
        one, other = env.session("..", io=None), env.session("a/b", io=None)
        for session in one, other:
            session.turn("? Where? -> city")
        page.goto(monitor.link("/sessions/..%09/compare/a%2Fb"))
        expect(page.get_by_text("These sessions do not differ")).to_be_visible()
        for session, city in (one, "Oslo"), (other, "Bergen"):
            session.answer(session.questions[0].id, f"<img> to {city} by train")
            session.resume()
    expect(page.locator(".compare-change mark")).to_have_text(["Oslo", "Bergen"])
    outcome = page.get_by_role("region", name="Outcome")
    expect(outcome.locator("dd")).to_have_text(
        ["<img> to Oslo by train", "<img> to Bergen by train"]
    )


def test_long_logs_and_texts_give_a_bounded_reply(monitor):
    with Environment(store="store.db") as env:
        for id, number in ("left", "1"), ("right", '"1"'):
            text = f"{'same ' * 20_000}{id}{' tail' * 20_000}"
            env.session(id).turn(f"= n {number}\n= text {text}\nrepeat 120\n= side {id}\nend")
    answer = monitor.send("GET", "/api/sessions/left/compare/right")
    found = answer.json
    assert len(answer.text) < 50_000
    assert (len(found["changes"]), found["total"]) == (50, 123)
    assert len(monitor.get("sessions/left/compare/right?offset=100")["changes"]) == 23
    scope = {field["name"]: field for field in found["scope"]}
    assert [text for text, differs in scope["text"]["b"] if differs] == ["right"]
    assert "".join(text for text, _ in scope["n"]["b"]) == '"1"'

    missing = monitor.send("GET", "/api/sessions/left/compare/rigth")
    assert (missing.status, "did you mean 'right'" in missing.json["error"]) == (404, True)
