import http.client
import json
from types import SimpleNamespace

import pytest
from command_line import kvist_here
from monitoring import monitor_started
from starlette.datastructures import Headers

from kvist.monitor.api import HTTPError
from kvist.monitor.security import AccessPolicy

NO_TOKEN = {"Authorization": None}
GREETING = {"program": "say hello"}


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    with monitor_started(cwd=tmp_path_factory.mktemp("guarded")) as monitor:
        yield monitor


def test_it_binds_loopback_and_is_read_without_a_token(monitor):
    assert monitor.url.startswith("http://127.0.0.1:")
    assert monitor.send("GET", "/api/sessions", headers=NO_TOKEN).status == 200


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer ", "Basic {}", "Bearer é"])
def test_a_change_needs_the_token(monitor, authorization):
    headers = {"Authorization": authorization and authorization.format(monitor.token)}
    assert monitor.send("POST", "/api/sessions", GREETING | {"id": "no"}, headers).status == 401
    assert monitor.send("GET", "/api/sessions/no").status == 404


@pytest.mark.parametrize("path", ["/", "/api/sessions", "/api/events", "/page/main.js"])
@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example:80", "10.0.0.1", "a b"])
def test_a_foreign_host_is_refused(monitor, path, host):
    answer = monitor.send("GET", path, headers={"Host": host})
    assert (answer.status, "--allow-host" in answer.text) == (403, True)


@pytest.mark.parametrize("host", ["localhost:9000", "LOCALHOST", "[::1]:8765", "127.0.0.2"])
def test_loopback_has_several_names_and_a_tunnel_changes_the_port(monitor, host):
    assert monitor.send("GET", "/api/sessions", headers={"Host": host}).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_is_refused_even_with_the_token(monitor, headers):
    for method, body in [("GET", None), ("POST", GREETING), ("OPTIONS", None)]:
        answer = monitor.send(method, "/api/sessions", body, headers)
        assert answer.status == 403
        assert "access-control-allow-origin" not in answer.headers


def test_an_allowed_origin_needs_the_token_for_reading_too(folder):
    origin = {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "cross-site"}
    with monitor_started("--allow-origin", "HTTP://localhost:3000/") as monitor:
        preflight = monitor.send("OPTIONS", "/api/sessions", headers=origin | NO_TOKEN)
        assert "Authorization" in preflight.headers["access-control-allow-headers"]
        assert monitor.send("GET", "/api/sessions", headers=origin | NO_TOKEN).status == 401
        answer = monitor.send("POST", "/api/sessions", GREETING, origin)
        assert answer.status == 200
        assert answer.headers["access-control-allow-origin"] == origin["Origin"]


def test_behind_a_proxy_reading_needs_the_token(folder, monkeypatch):
    monkeypatch.setenv("KVIST_MONITOR_TOKEN", "a-token-that-lasts")
    with monitor_started("--allow-host", "kvist.example") as monitor:
        proxied = {"Host": "kvist.example", "Origin": "https://kvist.example"}
        assert monitor.token == "a-token-that-lasts"
        assert monitor.send("GET", "/api/sessions", headers=proxied).status == 200
        assert monitor.token not in monitor.send("GET", "/", headers=NO_TOKEN).text
        for path in "/api/sessions", "/api/events", "/api/memory", "/%61pi/sessions":
            assert monitor.send("GET", path, headers=NO_TOKEN).status == 401


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.7"])
def test_on_any_other_address_reading_needs_the_token(address):
    access = AccessPolicy.at(address, SimpleNamespace(getsockname=lambda: (address, 1)), [], [])
    headers = {"host": "192.0.2.7:8765"}
    with pytest.raises(HTTPError, match="needs the monitor's token"):
        access.check("GET", "/api/sessions", Headers(headers))
    headers["authorization"] = f"Bearer {access.token}"
    access.check("GET", "/api/sessions", Headers(headers))
    with pytest.raises(HTTPError, match="host"):
        access.check("GET", "/api/sessions", Headers(headers | {"host": "evil.example"}))


@pytest.mark.parametrize("path", ["/", "/page/main.js", "/api/sessions", "/api/nothing"])
def test_every_reply_carries_the_policy(monitor, path):
    headers = monitor.send("GET", path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize("path", ["/page/../security.py", "/page/%2e%2e/security.py", "/page/%00"])
def test_only_the_page_is_served(monitor, path):
    assert monitor.send("GET", path).status == 404


def test_a_body_has_a_limit_also_without_a_length(monitor):
    assert monitor.send("POST", "/api/sessions", {"program": "x" * 1_000_001}).status == 413
    connection = http.client.HTTPConnection(monitor.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {monitor.token}", "Content-Type": "application/json"}
    connection.request("POST", "/api/sessions", iter([b" " * 100_001] * 10), headers)
    assert "at most 1,000,000 bytes" in json.load(connection.getresponse())["error"]
    connection.close()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "does not fit"),
        (b"[]", "Expected `object`"),
        (b'{"program": "\xff"}', "does not fit"),
        (b'{"programme": "say hi"}', "unknown field `programme`"),
        (b'{"program": 1}', "$.program"),
        (b'{"task": "t", "parameters": {"a": ' + b"[" * 50_000, "nested too deeply"),
        (b"{}", "give one of these"),
        (b'{"program": "say hi", "id": "a\\nb"}', "printable"),
        (b'{"program": "say hi", "id": ""}', "printable"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_explained(monitor, body, cause):
    answer = monitor.send("POST", "/api/sessions", body)
    assert (answer.status, cause in answer.json["error"]) == (400, True), answer.text


def test_a_form_is_not_json(monitor):
    headers = {"Content-Type": "text/plain"}
    assert monitor.send("POST", "/api/sessions", GREETING, headers).status == 415


def test_bad_options_are_explained(monitor, folder, monkeypatch):
    for arguments, cause in [
        (["--port", monitor.url.rpartition(":")[2]], "is in use"),
        (["--host", ""], "--host is empty"),
        (["--port", 0, "--allow-origin", "*"], "--allow-origin takes a URL"),
        (["--port", 0, "--allow-host", "http://a"], "--allow-host takes a name"),
    ]:
        ran = kvist_here("monitor", *arguments)
        assert (ran.status, cause in ran.err) == (2, True), ran.err
    monkeypatch.setenv("KVIST_MONITOR_TOKEN", "short")
    assert "at least 16" in kvist_here("monitor", "--port", 0).err


def markdown_of(monitor, text):
    """The tree that the page gets for an answer with this text."""
    id = monitor.post("sessions?wait=30", program="ask Well?")["id"]
    monitor.post(f"sessions/{id}/answer", question="q2", text=text, resume=False)
    return monitor.get(f"sessions/{id}/entries/3")["markdown"]


def test_markdown_keeps_html_as_text_and_loads_nothing(monitor):
    text = "<img src=x onerror=go()> [a](javascript:go()) [b](/api/x) ![c](https://c.example/c.png)"
    [(tag, attributes, children)] = markdown_of(monitor, text)
    assert (tag, attributes) == ("p", {})
    assert children == [
        "<img src=x onerror=go()> [a](javascript:go()) ",
        ["a", {}, ["b"]],
        " ",
        ["a", {"href": "https://c.example/c.png"}, ["Image: c"]],
    ]


@pytest.mark.parametrize(
    "text",
    ["*" * 5000 + "a" + "*" * 5000, ">" * 5000, "[" * 5000, "![" * 999],
    ids=lambda text: text[:3],
)
def test_markdown_of_any_depth_can_be_sent(monitor, text):
    assert markdown_of(monitor, text)
