import asyncio
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kvist import KvistError, Message, Model, OracleError, Request
from kvist.oracles.hosted.providers import OLLAMA, OPENAI_CHAT, resolve_endpoint
from kvist.oracles.protocol import Settings

ANSWER = {
    "choices": [{"message": {"content": "Hi", "reasoning_content": "Hm"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
}


class Handler(BaseHTTPRequestHandler):
    """Answers in plain JSON whatever it is asked. The model `echo` repeats the credentials."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers, body))
        echo = body["model"] == "echo"
        said = f"{self.headers['Authorization']}\np@ssword"
        content = json.dumps({"error": said} if echo else ANSWER).encode()
        self.send_response(401 if echo else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_accounts(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "OLLAMA_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ask(model, *more, **fields):
    return asyncio.run(model.reply(Request("", [Message("user", "Hello"), *more], **fields)))


def test_settings_reach_the_request_and_the_cost(server):
    model = Model(
        "openai-chat:m",
        base_url=server.url,
        api_key=" dummy-key\n",
        price={"input": 2, "output": 10},
        max_tokens=50,
        options={"seed": 1, "temperature": None, "stream_options": {"more": True}},
    )
    pieces = []
    reply = ask(model, temperature=1, on_text=pieces.append)
    [(_, headers, body)] = server.seen
    assert (reply.text, pieces, reply.usage.dollars) == ("Hi", ["Hi"], 0.003)
    assert headers["Authorization"] == "Bearer dummy-key"
    assert (body["seed"], body["max_completion_tokens"], "temperature" in body) == (1, 50, False)
    assert body["stream_options"] == {"include_usage": True, "more": True}
    assert repr(model) == "Model('openai-chat:m')"


def test_ollama_is_free_and_learns_nothing_of_an_openai_account(server, monkeypatch):
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: private\nauthorization: private")
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
    assert ask(Model("ollama:qwen3:4b")).usage.dollars == 0
    [(path, headers, body)] = server.seen
    assert (path, body["model"]) == ("/v1/chat/completions", "qwen3:4b")
    assert "private" not in str(headers)


def test_extras_go_back_only_to_the_host_that_sent_them(server):
    here = Model("openai-chat:m", base_url=server.url)
    elsewhere = Model("openai-chat:m", base_url=server.url.replace("127.0.0.1", "localhost"))
    answer = Message("assistant", "Hi", extras=ask(here).extras)
    ask(here, answer)
    ask(elsewhere, answer)
    sent = [body["messages"][-1].get("reasoning_content") for *_, body in server.seen[1:]]
    assert sent == ["Hm", None]


def test_a_query_in_the_address_follows_the_route(server):
    ask(Model("openai-chat:m", base_url=f"{server.url}?api-version=1"))
    assert server.seen[0][0] == "/v1/chat/completions?api-version=1"


def test_a_password_in_the_address_is_never_shown(server):
    with pytest.raises(OracleError) as raised:
        ask(Model("openai-chat:echo", base_url=server.url.replace("//", "//me:p%40ssword@")))
    assert str(raised.value).endswith("HTTP 401: Basic *** ***")


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":8000", "http://127.0.0.1:8000/v1"),
        ("::1", "http://[::1]:11434/v1"),
        ("[::]:8000", "http://[::1]:8000/v1"),
        (' "localhost:8000/" ', "http://localhost:8000/v1"),
        ("https://localhost/ollama/v1/", "https://localhost/ollama/v1"),
    ],
)
def test_ollama_host_is_read_as_people_write_it(monkeypatch, written, url):
    monkeypatch.setenv("OLLAMA_HOST", written)
    assert resolve_endpoint(OLLAMA, Settings()).url == url


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Settings(), "set OPENAI_API_KEY"),
        (Settings(base_url="localhost:8080"), "base_url is not an address"),
        (Settings(base_url="http://localhost:port"), "base_url is not an address"),
        (Settings(api_key="a\nb"), "api_key holds a character"),
    ],
)
def test_an_unusable_key_or_address_is_named(settings, message):
    with pytest.raises(OracleError, match=message):
        resolve_endpoint(OPENAI_CHAT, settings)


def test_a_missing_extra_says_what_to_install(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(KvistError, match=r"extra 'openai': .*pip install"):
        ask(Model("ollama:m", base_url=server.url))


def test_every_kind_of_loop_closes_its_connections(server):
    code = f"""
import asyncio
from kvist import Model, Request
from kvist.threads import run_blocking
model = Model("ollama:m", base_url={server.url!r})
for run in asyncio.run, run_blocking, asyncio.run, run_blocking:
    print(run(model.reply(Request("", []))).text)
"""
    done = subprocess.run([sys.executable, "-Wdefault", "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hi\n" * 4, "")


def test_a_count_beyond_every_number_is_an_outage(server, monkeypatch):
    monkeypatch.setitem(ANSWER, "usage", {"prompt_tokens": float("inf")})
    with pytest.raises(OracleError, match="not a reply") as raised:
        ask(Model("openai-chat:m", base_url=server.url))
    assert raised.value.kind == "outage"
