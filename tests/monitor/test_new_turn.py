"""New request and Add a turn: what runs is what was seen, it runs once, and a compile can stop."""

import hashlib
import json
import os
import queue
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from command_line import PATIENCE, wait_until
from models import TRAINED
from monitoring import monitor_started
from playwright.sync_api import expect

from kvist import Environment

APP = """
from decimal import Decimal
from typing import Any
from kvist import Agent, Context, Environment, Task, ToolUse, tool
from kvist.testing import FunctionOracle

def pay(order: int) -> str:
    return f"paid {order}"

@tool(approve=True)
def wire(amount: int) -> str:
    return "wired"

def escalate(context: Context) -> None:
    context.hand_over("billing")

def recite(request):
    asked = [message.text for message in request.messages if message.role == "user"]
    return " | ".join([request.instructions, *asked])

agents = [
    Agent("first"),
    Agent("triage", model=FunctionOracle(lambda request: ToolUse("escalate")), tools=[escalate]),
    Agent("billing", "Bill.", model=FunctionOracle(recite), tools=[wire]),
]
kinds = {"a": str | int, "b": str | int, "c": int | str, "d": str | int, "e": str | None,
         "f": Any, "g": Decimal, "h": int, "i": float, "j": list[str], "k": int | None,
         "l": str | list[int], "m": bool | int, "n": str | None}
tasks = [Task("audit", "Audit {year}", {"year": int}, "billing", instructions="Audit."),
         Task("kinds", "Kinds", kinds, "first")]
env = Environment(agents, tools=[pay], tasks=tasks, programs={"hello": "say saved"},
                  store="store.db")
"""
WEIGHTS = bytes(4_000_000)


class Outside(BaseHTTPRequestHandler):
    """A model that gives the scripts which are put in `replies`, and a hub with an endless file."""

    def do_POST(self):
        server = self.server
        server.asked.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.connection.settimeout(0.02)
        while server.replies.empty():
            with suppress(TimeoutError):
                if not self.connection.recv(1):
                    return server.hung_up.set()
        choice = {"index": 0, "delta": {"content": server.replies.get()}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())
        return None

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", len(WEIGHTS))
        self.send_header("ETag", hashlib.sha256(WEIGHTS).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        with suppress(OSError):
            self.wfile.write(WEIGHTS[:1_000_000])
            while not self.server.hung_up.wait(0.02):
                self.wfile.write(b"\0")
        self.server.hung_up.set()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def outside():
    with ThreadingHTTPServer(("127.0.0.1", 0), Outside) as server:
        server.asked, server.replies, server.hung_up = [], queue.Queue(), threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_turn")
    (folder / "shop.py").write_text(APP)
    return folder


@contextmanager
def shop_started(place, outside, model):
    address = f"http://127.0.0.1:{outside.server_port}"
    settings = {"KVIST_MODEL": model, "OPENAI_BASE_URL": address, "OPENAI_API_KEY": "dummy"}
    settings |= {"HF_ENDPOINT": address, "HF_HOME": str(place / "hub"), "HF_TOKEN": "dummy"}
    settings |= {"KVIST_CACHE": str(place / "cache"), "HF_HUB_OFFLINE": "0"}
    with monitor_started("--app", "shop.py", cwd=place, env=os.environ | settings) as monitor:
        yield monitor


@pytest.fixture(scope="module")
def shop(place, outside):
    with shop_started(place, outside, "openai-chat:big") as monitor:
        yield monitor


@pytest.fixture(scope="module")
def other_shop(place, outside):
    """Another process on the same store, which knows no more than a restarted one."""
    with shop_started(place, outside, "local:maker/model/model.gguf") as monitor:
        yield monitor


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def run(page, shop):
    """Press Run, and give the session that it leads to, once that has stopped."""
    button(page, "Run").click()
    page.wait_for_url("**/sessions/*")
    path = f"sessions/{page.url.rpartition('/')[2]}"
    wait_until(lambda: shop.get(path)["status"] == "done")
    return shop.post(f"{path}/resume?wait=30")


def run_with_the_reply_cut(page):
    page.route("**/api/sessions", lambda route: (route.fetch(), route.abort()))
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.unroute("**/api/sessions")


def test_run_after_a_lost_reply_leads_to_the_run_that_started(shop, page):
    before = shop.get("sessions")["total"]
    page.goto(shop.link("/new"))
    field(page, "Request").fill("! pay order=1")
    button(page, "Check").click()
    run_with_the_reply_cut(page)
    page.reload()
    expect(page.get_by_text("A request was started already")).to_be_visible()
    assert run(page, shop)["turns"] == 1
    assert shop.get("sessions")["total"] == before + 1

    page.goto(shop.link("/new?way=agent"))
    field(page, "Prompt").fill("one")
    field(page, "Session id").fill("chosen")
    run_with_the_reply_cut(page)
    assert run(page, shop)["turns"] == 1

    page.get_by_role("link", name="Add a turn").click()
    field(page, "Prompt").fill("two")
    run_with_the_reply_cut(page)
    page.reload()
    assert run(page, shop)["turns"] == 2

    page.get_by_role("link", name="Add a turn").click()
    field(page, "Prompt").fill("mine")
    shop.post("sessions?wait=30", id="chosen", agent="first", prompt="another tab's")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("has had another turn")
    assert run(page, shop)["turns"] == 4

    page.goto(shop.link("/new?way=agent"))
    field(page, "Prompt").fill("as it was")
    run_with_the_reply_cut(page)
    field(page, "Prompt").fill("changed")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("earlier request did start")
    assert run(page, shop)["title"] == "changed"


@pytest.mark.parametrize(
    "body",
    [
        {"program": "! pay order=2"},
        {"agent": "first", "prompt": "hi", "paused": True},
        {"task": "audit", "parameters": {"year": "2020"}},
    ],
)
def test_a_start_that_names_its_turn_happens_once_in_any_process(shop, other_shop, body):
    id = next(iter(body))
    body = body | {"id": id, "turns": 0}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda one: one.send("POST", "/api/sessions", body), [shop, other_shop] * 2))
    assert other_shop.post("sessions?wait=30", **body)["turns"] == 1
    for turns in 0, 2:
        different = {"id": id, "turns": turns, "program": ": no"}
        assert shop.send("POST", "/api/sessions", different).status == 412


def test_a_program_runs_only_beside_its_words(shop, outside, page):
    page.goto(shop.link("/new"))
    field(page, "Request").fill("Pay order 12")
    button(page, "Compile").click()
    field(page, "Request").fill("Pay order 77")
    outside.replies.put("print(pay(order=12))")
    verdict = page.locator(".verdict")
    for _ in "late", "reloaded":
        expect(page.locator(".listing")).to_contain_text("order=12")
        expect(verdict).to_have_text("Made for other words")
        expect(button(page, "Run")).to_be_disabled()
        expect(button(page, "Check again")).to_be_hidden()
        page.reload()

    button(page, "Restore the request").click()
    expect(field(page, "Request")).to_have_value("Pay order 12")
    expect(verdict).to_have_text("Checked")
    page.get_by_label("Line syntax").check()
    expect(button(page, "Run")).to_be_disabled()
    page.get_by_label("Line syntax").uncheck()
    page.get_by_role("checkbox", name="Preview").uncheck()
    assert run(page, shop)["title"] == "Pay order 12"


def test_edits_are_kept_until_one_agrees_and_the_turn_tells_of_them(shop, outside, place, page):
    page.goto(shop.link("/new"))
    field(page, "Request").fill("Pay order 5")
    outside.replies.put("print(pay(order=5))")
    button(page, "Compile").click()
    expect(button(page, "Run")).to_be_enabled()
    button(page, "Compile").click()
    expect(button(page, "Run")).to_be_disabled()
    button(page, "Edit").click()
    field(page, "Program").fill("say my own")
    outside.replies.put("print(pay(order=5))")
    button(page, "Keep mine").click()
    button(page, "hello").click()
    expect(page.get_by_text("Replace your edits with the app's program hello?")).to_be_visible()
    expect(field(page, "Program")).to_have_value("say my own")

    page.reload()
    button(page, "Keep mine").click()
    session = run(page, shop)
    assert (session["title"], session["result"]["output"]) == ("(edited) Pay order 5", "my own")
    expect(page.locator('.row[data-seq="1"]')).to_contain_text("(edited) Pay order 5")
    with Environment(store=place / "store.db") as env:
        assert env.session(session["id"]).history[0].edited
    outside.replies.put("print(pay(order=6))")
    shop.post("compile", request="Pay order 6", session=session["id"])
    assert "after the person edited it" in outside.asked[-1]
    assert shop.post("sessions", program=": x", source="Pay order 6")["title"].startswith(
        "(edited)"
    )

    page.goto(shop.link("/new"))
    button(page, "hello").click()
    button(page, "Edit").click()
    field(page, "Program").fill("say changed")
    button(page, "hello").click()
    button(page, "Replace").click()
    assert run(page, shop)["title"] == "say saved"


@pytest.mark.parametrize(
    "body, agent, heard",
    [
        ({"agent": "triage", "prompt": "Help"}, "billing", "Bill. | Help"),
        ({"task": "audit", "parameters": {"year": 1999}}, "billing", "Audit. | Audit 1999"),
        ({"program": "@ first Hi\n@ billing Sum up"}, None, "Bill. | Sum up"),
    ],
)
def test_a_further_turn_goes_on_with_the_last_conversation(shop, page, body, agent, heard):
    id = shop.post("sessions?wait=30", **body)["id"]
    page.goto(shop.link(f"/new?session={id}"))
    if not agent:
        expect(field(page, "Request")).to_be_focused()
        button(page, "Agent").click()
    expect(page.get_by_role("combobox", name="Agent")).to_have_value("billing")
    field(page, "Prompt").fill("And?")
    assert run(page, shop)["result"]["output"] == f"{heard} | And?"
    latest, *others = shop.get(f"sessions/{id}/conversations")["conversations"]
    assert "billing" not in [other["agent"] for other in others]
    more = {"id": id, "agent": "billing", "prompt": "So?", "conversation": latest["id"]}
    assert shop.post("sessions?wait=30", **more)["result"]["output"] == f"{heard} | And? | So?"


def test_a_parameter_keeps_what_was_typed(shop, page):
    long = "12345678901234567890123"
    typed = ["1.10", "007", "1e3", "true", "null", "1.10", "1.10", long, "2.0", "[1.10]", "null"]
    typed += ["[1, 2]", "true", ""]
    page.goto(shop.link("/new?way=task"))
    page.get_by_role("combobox", name="Task").select_option("kinds")
    for name, text in zip("abcdefghijklmn", typed, strict=True):
        field(page, name).fill(text)
    [start] = shop.get(f"sessions/{run(page, shop)['id']}/entries?until=1")["entries"]
    wanted = [*typed[:7], int(long), 2.0, ["1.10"], None, [1, 2], True, None]
    got = start["jobs"][0]["parameters"]
    assert json.dumps([got[name] for name in sorted(got)]) == json.dumps(wanted)


def test_cancel_hangs_up_on_the_model_and_the_page_says_what_may_be_reached(shop, outside, page):
    outside.hung_up.clear()
    asked = len(outside.asked)
    page.goto(shop.link("/new"))
    field(page, "Request").fill("Take your time")
    button(page, "Compile").click()
    wait_until(lambda: len(outside.asked) > asked)
    button(page, "Cancel").click()
    expect(page.get_by_text("The compile was cancelled")).to_be_visible()
    assert outside.hung_up.wait(PATIENCE)

    field(page, "Request").fill("@ triage Help")
    button(page, "Check").click()
    possible = page.locator("dt:text('May also reach') + dd")
    expect(possible).to_contain_text("billing")
    expect(possible.locator(".dependency", has_text="asks first")).to_contain_text("wire")
    assert len(outside.asked) == asked + 1


def test_a_download_shows_its_progress_and_stops_with_the_compile(other_shop, outside, page):
    outside.hung_up.clear()
    page.goto(other_shop.link("/new"))
    field(page, "Request").fill("Greet me")
    button(page, "Compile").click()
    expect(page.get_by_role("progressbar", name="model.gguf · 1 of 4 MB")).to_be_visible(
        timeout=PATIENCE * 1000
    )
    button(page, "Cancel").click()
    assert outside.hung_up.wait(PATIENCE)
    expect(page.get_by_role("progressbar")).to_be_hidden()


@pytest.mark.model
@pytest.mark.timeout(900)
@pytest.mark.slow
def test_the_embedded_model_is_cancelled_and_then_compiles_a_program_that_runs(folder, page):
    (folder / "notes.txt").write_text("High tide at noon.")
    with monitor_started("--model", TRAINED) as monitor:
        page.goto(monitor.link("/new"))
        field(page, "Request").fill("Read notes.txt and show it to me")
        button(page, "Compile").click()
        wait_until(lambda: monitor.get("model")["stages"])
        button(page, "Cancel").click()
        button(page, "Compile").click()
        expect(page.locator(".listing")).to_contain_text("read_file", timeout=800_000)
        assert "High tide at noon." in run(page, monitor)["result"]["output"]


def test_a_request_is_previewed_mended_refused_asked_again_and_saved(shop, outside, page):
    def run_request(script):
        outside.replies.put(script)
        button(page, "Compile").click()
        expect(page.get_by_role("checkbox", name="Preview")).to_be_checked()
        button(page, "Run").click()

    page.goto(shop.link("/new"))
    page.get_by_label("Request", exact=True).fill("Pay the orders")
    asked = len(outside.asked)
    run_request("pay(sorted([41, 42])[2])")
    wait_until(lambda: len(outside.asked) == asked + 2)
    assert "IndexError" in outside.asked[-1]
    expect(page.locator(".session-head .badge")).to_have_text("running")
    outside.replies.put("pay(sorted([41, 42])[0])")
    expect(page.locator(".question .change")).to_contain_text("order41")
    expect(page.locator(".inspector")).to_contain_text(re.compile(r"mended one.*\[0\]"))

    page.get_by_role("textbox", name="Reason to refuse").fill("only the last")
    button(page, "Refuse").click()
    page.get_by_role("link", name="Ask again with this reason").click()
    expect(page.get_by_label("Request", exact=True)).to_have_value("only the last")
    run_request("pay(42)")
    assert "refused its plan" in outside.asked[-1]

    expect(page.locator(".question .change")).to_have_count(1)
    button(page, "Save the program").click()
    page.get_by_label("Name", exact=True).fill("settle")
    button(page, "Add a parameter").click()
    page.get_by_label("Name of parameter 1").fill("which")
    page.get_by_label("Value of parameter 1").fill("43")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("the program has no 43")
    page.get_by_label("Value of parameter 1").fill("42")
    button(page, "Save").click()
    expect(page.locator(".request-main .listing")).to_contain_text("order={which}")
    page.get_by_label("which").fill("7")
    page.get_by_role("checkbox", name="Preview").uncheck()
    button(page, "Run").click()
    expect(page.locator('.row[data-kind="ToolCall"]', has_text="paid 7")).to_be_visible()
    assert len(outside.asked) == asked + 3

    assert shop.send("POST", "/api/sessions", {"saved": "settle", "program": "done"}).status == 409
    assert shop.post("sessions?wait=30", saved="settle", preview=True)["status"] == "waiting"
    page.goto(shop.link("/new?way=saved"))
    button(page, "Remove").click()
    button(page, "Remove the program").click()
    expect(button(page, "Saved")).to_be_hidden()
    assert shop.get("saved") == {"programs": []}


def test_a_program_that_was_edited_is_not_mended(shop, outside):
    asked = len(outside.asked)
    body = {"program": "# kvist: script\npay(sorted([1])[2])", "source": "Pay", "edited": True}
    assert shop.post("sessions?wait=30", **body, preview=True)["status"] == "failed"
    assert len(outside.asked) == asked
    turn = shop.post("sessions?wait=30", task="audit", parameters={"year": 1}, preview=True)
    assert shop.get(f"sessions/{turn['id']}/changes")["preview"]
