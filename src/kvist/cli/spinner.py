"""A line that shows work going on, and gives way to everything else.

While it turns, it sees all that is written to the standard streams. It is erased before each write,
and comes back only on an empty line. So a reply that streams, a tool that prints and the model's
download bar need not know of it.
"""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from kvist.text import printable

_FRAMES, _ASCII_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "|/-\\"
_FRAME_SECONDS = 0.1
_QUIET_SECONDS = 0.3  # quick work shows nothing
_ERASE = "\r\x1b[2K"
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


class Spinner:
    """Shows `label`, the time taken, and as much of the end of `detail` as fits."""

    def __init__(self, enabled: bool) -> None:
        self._enabled, self._screen = enabled, sys.stderr
        self._lock = threading.RLock()
        self._drawn = self._paused = self._mid_line = False
        self._last_write = 0.0
        self.show("")

    def show(self, label: str) -> None:
        self.label, self.detail, self._began = label, "", time.monotonic()

    @contextmanager
    def turning(self, label: str) -> Iterator[None]:
        self.show(label)
        if not self._enabled:
            yield
            return
        stop = threading.Event()
        thread = threading.Thread(target=self._turn, args=[stop], daemon=True)
        self._last_write, self._mid_line = time.monotonic(), False
        with redirect_stdout(self._watched(sys.stdout)), redirect_stderr(self._watched(sys.stderr)):
            thread.start()
            try:
                yield
            finally:
                stop.set()
                thread.join()
                self._erase()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a prompt, since what a person types does not pass through the streams."""
        self._paused = True
        self._erase()
        try:
            yield
        finally:
            self._last_write, self._mid_line, self._paused = time.monotonic(), False, False

    def write(self, stream: TextIO, text: str) -> int:
        with self._lock:
            self._erase()
            self._last_write = time.monotonic()
            if stream.isatty() and (visible := _ESCAPE.sub("", text)):
                self._mid_line = not visible.endswith("\n")
            stream.write(text)
            stream.flush()
            return len(text)

    def _watched(self, stream: TextIO | None) -> TextIO | None:
        return stream and cast(TextIO, _WatchedStream(stream, self))

    def _turn(self, stop: threading.Event) -> None:
        with suppress(OSError):  # the terminal has gone
            while not stop.wait(_FRAME_SECONDS):
                with self._lock:
                    quiet = time.monotonic() - self._last_write > _QUIET_SECONDS
                    if quiet and not self._paused and not self._mid_line:
                        self._screen.write(_ERASE + self._line())
                        self._screen.flush()
                        self._drawn = True

    def _line(self) -> str:
        from rich.cells import cell_len, set_cell_size

        width = (os.get_terminal_size(self._screen.fileno()).columns or 80) - 1
        seconds = time.monotonic() - self._began
        frames = _FRAMES if self._screen.encoding.lower() == "utf-8" else _ASCII_FRAMES
        frame = frames[int(seconds / _FRAME_SECONDS) % len(frames)]
        head = f"{frame} {_flat(self.label)} ({seconds:.0f}s) "
        tail = _flat(self.detail[-width:])
        while tail and cell_len(head + tail) > width:
            tail = tail[1:]
        return set_cell_size(head + tail, width).rstrip()

    def _erase(self) -> None:
        with self._lock:
            if self._drawn:
                self._drawn = False
                self._screen.write(_ERASE)
                self._screen.flush()


class _WatchedStream:
    def __init__(self, stream: TextIO, spinner: Spinner) -> None:
        self._stream, self._spinner = stream, spinner

    def write(self, text: str) -> int:
        return self._spinner.write(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _flat(text: str) -> str:
    return printable(" ".join(text.split()))
