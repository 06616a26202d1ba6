"""Downloading and choosing, through the hub's real client and a small hub on loopback."""

import hashlib
import io
import json
import random
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from kvist import OracleError
from kvist.oracles.local import cache
from kvist.oracles.local.cache import cache_folder, gguf_file
from kvist.oracles.local.progress import progress
from kvist.oracles.local.sources import HubModel

BEST, LESSER = HubModel("maker/best", "best.gguf"), HubModel("maker/lesser", "lesser.gguf")
CONTENT = random.Random(0).randbytes(300_000)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(self)
        name = self.path.removeprefix("/api/models").replace("/resolve/main", "").strip("/?")
        listing = [
            file.removeprefix(f"{name}/") for file in hub.files if file.startswith(f"{name}/")
        ]
        if hub.status or not (listing or name in hub.files):
            return self.send_error(hub.status or 404)
        siblings = [{"rfilename": file} for file in listing]
        body = hub.files.get(name) or json.dumps({"id": name, "siblings": siblings}).encode()
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.takes_ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body) - start)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(hub.mangle(body[start:]))
        return None

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {str(BEST): CONTENT, str(LESSER): b"lesser"}
        server.requests, server.status, server.takes_ranges, server.mangle = [], None, True, bytes
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(cache, "PREFERRED", BEST)
        monkeypatch.setattr(cache, "FALLBACK", LESSER)
        monkeypatch.setenv("KVIST_CACHE", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def transfers(hub):
    return [request.headers["Range"] for request in hub.requests if "Range" in request.headers]


def break_off(hub):
    hub.mangle = lambda body: body[:100_000]
    with pytest.raises(OracleError, match="connection to the hub failed"):
        gguf_file(BEST)
    hub.mangle = bytes


def test_a_download_is_kept_and_then_needs_no_network(hub):
    file = gguf_file(BEST)
    assert file.read_bytes() == CONTENT
    assert list(file.parent.iterdir()) == [file]
    hub.requests.clear()
    assert (gguf_file(BEST), cache.choose_default(), hub.requests) == (file, BEST, [])


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_carries_on(hub, takes_ranges):
    hub.takes_ranges = takes_ranges
    break_off(hub)
    assert gguf_file(BEST).read_bytes() == CONTENT
    assert transfers(hub) == ["bytes=0-", "bytes=100000-"]


def test_a_file_that_changed_meanwhile_starts_afresh(hub):
    break_off(hub)
    hub.files[str(BEST)] = CONTENT[::-1]
    file = gguf_file(BEST)
    assert file.read_bytes() == CONTENT[::-1]
    assert list(file.parent.iterdir()) == [file]


def test_a_damaged_download_is_not_kept(hub):
    hub.mangle = lambda body: body[::-1]
    with pytest.raises(OracleError, match="arrived damaged"):
        gguf_file(BEST)
    hub.mangle = bytes
    assert gguf_file(BEST).read_bytes() == CONTENT


def test_runs_that_start_at_once_download_once(hub):
    with ThreadPoolExecutor(4) as pool:
        assert {file.read_bytes() for file in pool.map(gguf_file, [BEST] * 4)} == {CONTENT}
    assert transfers(hub) == ["bytes=0-"]


def test_a_copy_in_the_cache_of_the_hub_is_used(hub):
    from huggingface_hub import hf_hub_download

    hf_hub_download(BEST.repo, BEST.file)
    hub.status = 503
    assert gguf_file(BEST).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (HubModel("maker/none"), "maker/none: the hub has no such model"),
        (HubModel("maker/best", "none.gguf"), "none.gguf: the hub has no such model"),
        (HubModel("maker/best"), "such as local:maker/best/best.gguf"),
    ],
)
def test_a_wrong_name_is_one_clear_line(hub, model, message):
    with pytest.raises(OracleError, match=message) as caught:
        gguf_file(model)
    assert caught.value.kind == "rejected"
    assert "\n" not in str(caught.value)
    assert not (cache_folder() / "maker").exists()


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub):
    for file in "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors":
        hub.files[f"maker/other/{file}"] = b'{"model_type": "mamba"}'
    with pytest.raises(OracleError, match="architecture is 'mamba'"):
        gguf_file(HubModel("maker/other"))
    assert not any("safetensors" in request.path for request in hub.requests)


def test_a_full_disk_is_found_before_the_transfer(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(OracleError, match=r"lacks room for 300\.0 kB.*KVIST_CACHE"):
        gguf_file(BEST)
    assert transfers(hub) == []


def test_a_cache_that_cannot_be_written_is_named(hub):
    cache_folder().parent.write_text("a file, not a folder")
    with pytest.raises(OracleError, match=r"cannot prepare .*cache.*KVIST_CACHE"):
        cache.choose_default()


def test_local_is_the_preferred_model_when_that_can_be_had(hub, capsys):
    assert cache.choose_default() == BEST
    assert f"The local model is {BEST}" in capsys.readouterr().err


def test_a_refusal_settles_on_the_fallback_until_the_preferred_model_is_fetched(hub, capsys):
    del hub.files[str(BEST)]
    assert cache.choose_default() == LESSER
    assert f"The local model is {LESSER}" in capsys.readouterr().err
    hub.files[str(BEST)] = CONTENT
    hub.requests.clear()
    assert (cache.choose_default(), hub.requests) == (LESSER, [])
    gguf_file(BEST)
    assert cache.choose_default() == BEST


@pytest.mark.parametrize("status", [503, 429, 403])
def test_a_passing_failure_does_not_settle_on_the_fallback(hub, status):
    gguf_file(LESSER)
    hub.status = status
    assert cache.choose_default() == LESSER
    hub.status = None
    assert cache.choose_default() == BEST


def test_an_upgrade_with_no_network_keeps_the_model_that_it_had(hub, monkeypatch):
    gguf_file(LESSER)
    monkeypatch.setattr(cache, "FORMER_FALLBACK", LESSER)
    monkeypatch.setattr(cache, "FALLBACK", HubModel("maker/newer", "newer.gguf"))
    hub.status = 503
    assert cache.choose_default() == LESSER


def test_with_no_network_and_nothing_cached_the_error_says_so(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OracleError, match="connection to the hub failed"):
        cache.choose_default()
    assert hub.requests == []


def show_progress():
    with progress("Downloading [a/b]", 1000, 300) as show:
        for done in range(300, 1001):
            show(done)


def test_progress_is_a_few_plain_lines_when_piped(capsys):
    show_progress()
    assert capsys.readouterr() == ("", "Downloading [a/b] (1.0 kB)\n  50%\n  75%\n  100%\n")


def test_progress_is_a_bar_at_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    show_progress()
    assert "Downloading [a/b]" in terminal.getvalue()
    assert "1.0/1.0 kB" in terminal.getvalue()
