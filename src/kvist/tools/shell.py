"""The built-in `bash`. It is no sandbox: a command can do whatever this process can."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess

from typing_extensions import TypedDict

from kvist.errors import BadValueError, KvistError
from kvist.threads import in_thread
from kvist.tools.definition import tool
from kvist.tools.working_folder import working_folder

DEFAULT_SECONDS = 120
MAX_SECONDS = 600
MAX_OUTPUT_BYTES = 30_000
MAX_COMMAND_BYTES = 100_000  # Linux takes 128 KiB in one argument
TIMED_OUT = 124  # as timeout(1) has it
_GRACE_SECONDS = 0.4

# Output goes to the log and to the model, so a stray `env` must not show these.
_SECRET_NAME = re.compile(
    r"API_?KEY|ACCESS_KEY|SECRET|PASSW(OR)?D|(^|_)(TOKEN(_|$)|(KEY|CREDENTIALS|HEADERS)$)", re.I
)
# Nor, under any name, a password in a URL or a connection string. Digits and a slash are a port.
_SECRET_VALUE = re.compile(
    r"(://|^\W*\w*postgres[\w+]*[:/]+)[^/:]*:(?!\d+/).*@|(^|[\s?&;])(ssl)?password\s*=", re.I
)

# A process that gets `kill -9` cleans nothing up, and its command would run on with no time-out.
# So a watcher waits on a pipe that only this process holds, and ends the group when it closes.
_LAUNCHER = """
exec 3<&0 </dev/null
{ read -r _ <&3; kill -s KILL 0; } >/dev/null &
(exec "$0" -c "$1" bash 2>&1 3<&-)
status=$?
kill $!; wait
exit $status
"""


class Outcome(TypedDict):
    exit_code: int
    output: str


@tool(approve=True)
async def bash(command: str, timeout: float = DEFAULT_SECONDS) -> Outcome:
    """Run a command in a new shell in the working folder, and get its exit code and output.

    It gets no input, and background jobs end with it.

    Args:
        timeout: In seconds, 600 at most.
    """
    if not 0 < timeout <= MAX_SECONDS:
        raise BadValueError(f"timeout must be above 0 and at most {MAX_SECONDS}, not {timeout:g}")
    process = _start(command)
    assert process.stdin and process.stdout
    exited = asyncio.ensure_future(in_thread(process.wait))
    with process.stdin, process.stdout, contextlib.closing(_Output(process.stdout.fileno())) as out:
        try:
            in_time, _ = await asyncio.wait([exited], timeout=timeout)
            if in_time:
                await out.linger()
        finally:
            await _end_group(process.pid, out)
    if not in_time:
        note = f"[stopped: it timed out after {timeout:g} seconds]"
        return {"exit_code": TIMED_OUT, "output": f"{out.text()}\n{note}".lstrip("\n")}
    code = exited.result()
    return {"exit_code": code if code >= 0 else 128 - code, "output": out.text()}


def _start(command: str) -> "subprocess.Popen[bytes]":
    if not command.strip():
        raise BadValueError("the command is empty")
    if "\0" in command:
        raise BadValueError("a command cannot hold a NUL character")
    if len(command.encode()) > MAX_COMMAND_BYTES:
        raise BadValueError(f"the command is over {MAX_COMMAND_BYTES:,} bytes; put it in a file")
    shell = shutil.which("bash")
    if not shell or os.name != "posix":
        raise KvistError("the tool 'bash' needs a POSIX system with bash on the PATH")
    return subprocess.Popen(
        ["/bin/sh", "-c", _LAUNCHER, shell, command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={
            name: value
            for name, value in os.environ.items()
            if not (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
        },
        cwd=working_folder.get(),
        start_new_session=True,  # a group of its own, and no terminal to prompt at
    )


class _Output:
    """Reads a pipe as it fills, and keeps only the start and the end."""

    def __init__(self, pipe: int) -> None:
        self._pipe, self._kept, self._dropped = pipe, bytearray(), 0
        self._loop = asyncio.get_running_loop()
        self._ended = self._loop.create_future()
        self._loop.add_reader(pipe, self._read)

    async def linger(self) -> None:
        """Wait for the end, but not for long: a background job may hold the pipe open."""
        await asyncio.wait([self._ended], timeout=_GRACE_SECONDS)

    def text(self) -> str:
        half = MAX_OUTPUT_BYTES // 2
        mark = f"\n[cut: {self._dropped:,} bytes are left out here]\n" if self._dropped else ""
        return (self._kept[:half] + mark.encode() + self._kept[half:]).decode(errors="replace")

    def close(self) -> None:
        self._loop.remove_reader(self._pipe)

    def _read(self) -> None:
        if not (data := os.read(self._pipe, 1 << 20)):
            self.close()
            self._ended.set_result(None)
        self._kept += data
        if (excess := len(self._kept) - MAX_OUTPUT_BYTES) > 0:
            half = MAX_OUTPUT_BYTES // 2
            del self._kept[half : half + excess]
            self._dropped += excess


async def _end_group(group: int, output: _Output) -> None:
    """Politely at first, so that programs can remove their lock files."""
    try:
        _signal(group, signal.SIGTERM)
        await output.linger()
    finally:
        _signal(group, signal.SIGKILL)


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # none is left that we may end
        os.killpg(group, number)
