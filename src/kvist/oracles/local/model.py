"""A loaded model, which every oracle, thread and event loop of a process shares."""

import atexit
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kvist.cache import user_cache
from kvist.errors import OracleError
from kvist.oracles.local import worker
from kvist.oracles.local.control_tokens import ControlTokens
from kvist.oracles.local.header import read_header
from kvist.oracles.local.progress import stage
from kvist.oracles.local.prompt_cache import PromptCache, private_folder
from kvist.oracles.local.tool_calling import TAGS
from kvist.oracles.protocol import SILENCE_SECONDS

MAX_CONTEXT_TOKENS = 8192  # memory grows with it: 0.6 GB for SmolLM3-3B
_RESULT_TAGS = ("<tool_response>", "</tool_response>")  # plain text to some models that use them

Chunk = dict[str, Any]


class LoadedModel:
    """One GGUF file. It answers one request at a time, and is loaded again if its worker dies."""

    def __init__(self, file: Path, adapter: Path | None = None) -> None:
        header = read_header(file)
        self.file, self.adapter = file, adapter
        self.context_window = min(header.context_length, MAX_CONTEXT_TOKENS)
        self.control_tokens = ControlTokens([*header.control_tokens, *TAGS, *_RESULT_TAGS])
        self.template_has_tools = header.template_has_tools
        self.worker: WorkerProcess | None = None
        self._lock = threading.Lock()

    def complete(
        self, body: dict[str, Any], on_chunk: Callable[[Chunk], None], stop: threading.Event
    ) -> None:
        """Block until the whole reply has gone to `on_chunk`, or until `stop` is set.

        Besides llama.cpp's fields, `body` may have `fixed`, as `PromptCache.load` takes it.
        """
        with self._lock:
            if stop.is_set():
                return
            if not (self.worker and self.worker.process.poll() is None):
                self._unload()
                with stage("Loading the model"):
                    self.worker = WorkerProcess(self.file, self.context_window, self.adapter)
            try:
                self.worker.complete(body, on_chunk, stop)
            except BaseException:
                self._unload()  # or the rest of this reply would be read as the next
                raise

    def _unload(self) -> None:
        if self.worker:
            self.worker.close()
            self.worker = None


class WorkerProcess:
    """The child process that runs `worker.py`, and the pipes to it."""

    def __init__(self, file: Path, context_tokens: int, adapter: Path | None) -> None:
        states = private_folder(user_cache() / "prompts")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        arguments = map(str, [file, context_tokens, states or "", adapter or ""])
        self.process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Threads that spin while they wait are many times slower once a CPU is shared.
            env={"OMP_WAIT_POLICY": "passive", **os.environ},
        )
        atexit.register(self._kill)
        self._went_silent = False
        try:
            self.address, api_key = self._receive()
        except EOFError:
            cause = self._exit_reason()
            self.close()
            raise OracleError(f"cannot load {file}: {cause}") from None
        self._prompt_cache = states and PromptCache(file, states, self.address, api_key)

    def complete(
        self, body: dict[str, Any], on_chunk: Callable[[Chunk], None], stop: threading.Event
    ) -> None:
        fixed = body.pop("fixed", None)
        just_read = self._prompt_cache.load(fixed, stop) if self._prompt_cache else 0
        if stop.is_set():
            return
        try:
            self._send(body)
            while (chunk := self._receive()) is not None:
                if details := (chunk.get("usage") or {}).get("prompt_tokens_details"):
                    details["cached_tokens"] = max(details["cached_tokens"] - just_read, 0)
                if stop.is_set():
                    self._send(None)
                else:
                    on_chunk(chunk)
        except (EOFError, OSError):
            message = f"the local model stopped: {self._exit_reason()}"
            raise OracleError(message, "outage") from None

    def close(self) -> None:
        atexit.unregister(self._kill)
        self._kill()
        with contextlib.suppress(OSError), self._log, self.process:
            pass

    def _kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _send(self, value: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(value).encode() + b"\n")
        self.process.stdin.flush()

    def _receive(self) -> Any:
        assert self.process.stdout
        watchdog = threading.Timer(SILENCE_SECONDS, self._give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        if not line.endswith(b"\n"):
            raise EOFError
        return json.loads(line)

    def _give_up(self) -> None:
        self._went_silent = True
        self._kill()

    def _exit_reason(self) -> str:
        if self._went_silent:
            return f"it sent nothing for {SILENCE_SECONDS:g} seconds"
        status = self.process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        if status == -9:
            return "it was killed, perhaps for lack of memory"
        if reason := re.search(r"error loading model: (.+)", log):
            return reason[1]
        return log.splitlines()[-1] if log else f"llama.cpp ended with status {status}"


_models: dict[tuple[int, Path, Path | None], LoadedModel] = {}


def model_in(file: Path, adapter: Path | None = None) -> LoadedModel:
    key = os.getpid(), file.resolve(), adapter  # a forked process cannot share its parent's pipes
    return _models.get(key) or _models.setdefault(key, LoadedModel(file, adapter))
