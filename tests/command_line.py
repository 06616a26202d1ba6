"""Running `kvist` as a person would: in a process of its own, at a terminal, or in this process."""

import io
import json
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from kvist.cli import main

KVIST = [sys.executable, "-m", "kvist"]
PATIENCE = 60


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def hint(self):
        """The arguments of the last command that was suggested."""
        return shlex.split(re.findall(r"^  kvist (.*)$", self.err, re.MULTILINE)[-1])


def kvist(*arguments, input="", cwd=None, env=None):
    """Run the command in a new process. `input` is text or bytes."""
    done = subprocess.run(
        [*KVIST, *map(str, arguments)],
        input=input if isinstance(input, bytes) else input.encode(),
        capture_output=True,
        cwd=cwd,
        env=os.environ | (env or {}),
    )
    ran = Ran(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "Traceback" not in ran.err, ran.err
    return ran


def kvist_here(*arguments, input=""):
    """Run the command in this process, which is much quicker, and undo what an app leaves."""
    out, err, modules = io.StringIO(), io.StringIO(), set(sys.modules)
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch.object(sys, "stdin", io.StringIO(input)),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.dict(os.environ),
    ):
        status = main(list(map(str, arguments)))
        app_folders = tuple(folder for folder in sys.path[:1] if folder not in _PATH)
    for name in set(sys.modules) - modules:
        if (getattr(sys.modules[name], "__file__", None) or "").startswith(app_folders):
            del sys.modules[name]
    return Ran(status, out.getvalue(), err.getvalue())


_PATH = list(sys.path)


@contextmanager
def started(*arguments, **options):
    """The command's process, while it runs."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*KVIST, *map(str, arguments)], text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def mcp_client(*arguments, **options):
    """A client of `kvist mcp`. Left to itself, the SDK would hide the environment from it."""
    from mcp import Client, StdioServerParameters

    words = [*KVIST[1:], "mcp", *map(str, arguments)]
    command = StdioServerParameters(command=KVIST[0], args=words, env=dict(os.environ))
    return Client(command, read_timeout_seconds=PATIENCE, **options)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


class Screen:
    """A pseudo-terminal. `raw` is all that has been written to it."""

    def __init__(self, process, descriptor):
        self.process, self.raw = process, b""
        self._descriptor, self._seen = descriptor, 0

    def expect(self, text):
        while (found := self.raw.find(text.encode(), self._seen)) < 0:
            assert self._read(), f"no {text!r} in {self.raw!r}"
        self._seen = found + len(text.encode())

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def interrupt(self):
        """Ctrl-C. Python's readline misses one that comes just between its prompt and its wait."""
        self.process.send_signal(signal.SIGINT)
        if not select.select([self._descriptor], [], [], 5)[0]:
            self.process.send_signal(signal.SIGINT)

    def finish(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    @property
    def text(self):
        """What is left to read: no colours, and no line that was erased."""
        kept = re.sub(r"(?s)\x1b\[\?7l.*?\x1b\[\?7h", "", self.raw.decode())  # a script's draft
        kept = re.sub(r"[^\n]*\r\x1b\[2K", "", kept)
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", kept)

    def _read(self):
        assert select.select([self._descriptor], [], [], PATIENCE)[0], f"stuck at {self.raw!r}"
        try:
            data = os.read(self._descriptor, 65536)
        except OSError:  # how Linux says that the other side has closed
            return False
        self.raw += data
        return bool(data)


@contextmanager
def at_terminal(*arguments):
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    try:
        with started(*arguments, env=env | {"TERM": "xterm"}, **streams) as process:
            os.close(theirs)
            yield Screen(process, ours)
    finally:
        os.close(ours)
