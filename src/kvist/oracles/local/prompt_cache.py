"""A prompt cache on disk: llama.cpp's state after the fixed start of a prompt.

Reading the compiler's long prompt takes a CPU far longer than restoring the state, and each new
process would pay for it. A file is named `KEY.CHECKSUM`, since llama.cpp would restore a damaged
state without noticing.
"""

import contextlib
import hashlib
import json
import os
import threading
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException, HTTPResponse
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from typing import Any

from kvist.oracles.local.progress import stage
from kvist.oracles.protocol import SILENCE_SECONDS

MAX_BYTES = 2**30  # with SmolLM3-3B, a list of 20 tools takes about 80 MB


class PromptCache:
    """The saved states of the server at `address`, which was started with `folder` for them."""

    def __init__(self, model: Path, folder: Path, address: str, api_key: str) -> None:
        stat = model.stat()
        self._model = str(model.resolve()), stat.st_size, stat.st_mtime_ns
        self._folder, self._address, self._api_key = folder, address, api_key
        self._last_key = ""

    def load(self, fixed: str | dict[str, Any] | None, stop: threading.Event) -> int:
        """Restore or compute the state after `fixed`. Return how many tokens were evaluated.

        `fixed` is the start of a raw prompt, or a request whose last message is cut short. The
        server keeps the state until a request with no such start. A failure only costs time.
        """
        tokens_read = 0
        if not fixed:
            self._last_key = ""
            return 0
        with contextlib.suppress(OSError, HTTPException):
            tokens = self._tokens(fixed)
            identity = json.dumps([self._model, version("xllamacpp"), tokens])
            key = hashlib.sha256(identity.encode()).hexdigest()[:32]
            if key != self._last_key:
                self._last_key = key
                if not self._restore(key) and self._read(tokens, stop):
                    tokens_read = len(tokens)
                    self._save(key)
                elif stop.is_set():
                    self._last_key = ""  # or what is read next would never be saved
        return tokens_read

    def _tokens(self, fixed: str | dict[str, Any]) -> list[int]:
        """The tokens that every prompt that continues `fixed` starts with."""

        def followed_by(text: str) -> Any:
            if isinstance(fixed, str):
                prompt = fixed + text
            else:
                *earlier, last = fixed["messages"]
                chat = [*earlier, last | {"content": last["content"] + text}]
                prompt = self._call("/apply-template", **fixed | {"messages": chat})["prompt"]
            return self._call("/tokenize", content=prompt, add_special=True)["tokens"]

        pairs = zip(followed_by("a"), followed_by("b"), strict=False)
        return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]

    def _restore(self, key: str) -> bool:
        for file in self._folder.glob(f"{key}.*"):
            with contextlib.suppress(OSError, HTTPException):
                if file.name == f"{key}.{_checksum(file)}":
                    self._call("/slots/0?action=restore", filename=file.name)
                    with contextlib.suppress(OSError):
                        os.utime(file)
                    return True
            file.unlink(missing_ok=True)
        return False

    def _read(self, tokens: list[int], stop: threading.Event) -> bool:
        """Start from nothing, so that no earlier request is left in the state."""
        self._call("/slots/0?action=erase")
        options = {"n_predict": 0, "cache_prompt": False, "stream": True, "return_progress": True}
        with (
            stage("Reading the app's tools, which is done once"),
            self._post("/completion", prompt=tokens, **options) as progress,
        ):
            return not any(stop.is_set() or b'"error"' in line for line in progress)

    def _save(self, key: str) -> None:
        draft = self._folder / f"draft-{os.urandom(8).hex()}"
        try:
            draft.touch(mode=0o600)
            self._call("/slots/0?action=save", filename=draft.name)
            draft.replace(self._folder / f"{key}.{_checksum(draft)}")
        finally:
            draft.unlink(missing_ok=True)
        _trim(self._folder)

    def _call(self, path: str, **body: Any) -> Any:
        with self._post(path, **body) as response:
            return json.load(response)

    @contextlib.contextmanager
    def _post(self, path: str, **body: Any) -> Iterator[HTTPResponse]:
        """The binding has no calls for slots. Unlike urllib, this never goes through a proxy."""
        address = self._address.removeprefix("http://")
        with contextlib.closing(HTTPConnection(address, timeout=SILENCE_SECONDS)) as server:
            headers = {"Authorization": f"Bearer {self._api_key}"}
            server.request("POST", path, json.dumps(body), headers)
            with server.getresponse() as response:
                if response.status != 200:
                    raise HTTPException(response.reason)
                yield response


def private_folder(folder: Path) -> Path | None:
    """`folder`, which only this user can open, or None if it cannot be made so."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError:
        return None
    return folder


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def _trim(folder: Path) -> None:
    """Keep the files last used, as far as they fit. The draft of a killed run ages out too."""
    room = MAX_BYTES
    for file in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        if (size := file.stat().st_size) <= room:
            room -= size
        else:
            file.unlink()
