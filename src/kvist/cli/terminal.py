"""All of a command's input and output, and the spinner.

Text from models and tools may hold escape codes that would take over the terminal. So callers pass
text and styles separately, as `Part`s. This module first makes the text printable, and only then
adds its own colours.
"""

import codecs
import io
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cached_property, partial
from typing import Any, Literal, TextIO, TypeAlias, cast

import click

from kvist.text import printable

Style: TypeAlias = Literal[
    "dim", "bold", "good", "warning", "bad", "removed", "keyword", "name", "variable"
]
Part: TypeAlias = str | tuple[str, Style]

_STYLES: dict[Style, dict[str, Any]] = {
    "dim": {"dim": True},
    "bold": {"bold": True},
    "good": {"fg": "green"},
    "warning": {"fg": "yellow"},
    "bad": {"fg": "red", "bold": True},
    "removed": {"fg": "red"},
    "keyword": {"fg": "magenta", "bold": True},
    "name": {"fg": "green"},
    "variable": {"fg": "cyan"},
}
STATUS_STYLES: dict[str, Style] = {"done": "good", "failed": "bad", "cancelled": "dim"}
_FRAMES, _ASCII_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "|/-\\"
_FRAME_SECONDS = 0.1
_QUIET_SECONDS = 0.3  # quick work shows nothing
_DRAFT_ROWS = 10
_ERASE = "\r\x1b[2K"
_ERASE_BELOW = "\x1b[C\x1b[J\r"  # from the screen's very corner, tmux would keep it as history
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


class Terminal:
    """Writes results to standard output, and everything else (`note`) to standard error.

    Under --json, `shared_options` redirects `sys.stdout`, so only `data` reaches the real standard
    output.
    """

    def __init__(self, json: bool) -> None:
        self.json = json
        self.spinner = Spinner(enabled=_is_screen(sys.stderr))
        self.stdout = sys.stdout

    @property
    def has_person(self) -> bool:
        """Whether standard input is a terminal, where someone can answer."""
        return _is_terminal(sys.stdin)

    @property
    def has_screen(self) -> bool:
        """Whether output for people goes to a terminal."""
        return _is_terminal(self.stdout) and not self.json

    @property
    def out_width(self) -> int | None:
        """The columns of standard output, if it is a terminal."""
        return _columns(sys.stdout)

    @property
    def note_width(self) -> int | None:
        """The same for standard error."""
        return _columns(sys.stderr)

    def out(self, *parts: Part, end: str = "\n") -> None:
        _write(sys.stdout, parts, end)

    def plain(self, *parts: Part) -> None:
        """Write a result for people. Under --json, `data` writes the result in its place."""
        if not self.json:
            self.out(*parts)

    def note(self, *parts: Part, end: str = "\n") -> None:
        _write(sys.stderr, parts, end)

    def warn(self, text: str) -> None:
        self.note(("warning: ", "warning"), text)

    def error(self, text: str) -> None:
        self.note(("error: ", "bad"), text)

    def data(self, value: object) -> None:
        """Write `value` as one line of JSON, if --json was given."""
        if self.json:
            print(json.dumps(value), file=self.stdout, flush=True)

    def read_line(self, prompt: str) -> str:
        """Read a line from the user or from a pipe.

        Raises `EOFError` at the end of the input, and if the question is settled from elsewhere.
        """
        with self.spinner.paused():
            try:
                return self._typed(prompt) if self.has_person else self._piped(prompt)
            except (EOFError, OSError, ValueError) as error:
                self.note()
                raise EOFError from error

    def confirm(self, question: str) -> bool:
        with suppress(EOFError):
            while True:
                answer = self.read_line(f"{question} [Y/n] ").strip().lower()
                if answer in ("", "y", "yes", "n", "no"):
                    return not answer.startswith("n")
        return False

    def _typed(self, prompt: str) -> str:
        from kvist.app.stdin import interruptible

        if not self.has_screen:  # `input` would write its prompt to standard output
            self.note(prompt, end="")
            with interruptible():
                return input()
        with suppress(ImportError):
            import readline  # noqa: F401 - gives `input` line editing and history
        before, newline, last = prompt.rpartition("\n")
        self.note(before, end=newline)
        with interruptible():
            return input(_encodable(printable(last), sys.stdout))

    def _piped(self, prompt: str) -> str:
        from kvist.app.stdin import piped_line

        self.note(prompt, end="")
        if not (line := piped_line(self._pipe)):
            raise EOFError
        self.note(line := line.rstrip("\r\n"))
        return line

    @cached_property
    def _pipe(self) -> TextIO:
        from kvist.app.stdin import await_input, is_selectable

        pipe = sys.stdin or io.StringIO()
        if is_selectable(pipe):
            await_input(pipe)
        if isinstance(pipe, io.TextIOWrapper) and isinstance(pipe.buffer, io.BufferedReader):
            wide = pipe.buffer.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            pipe.reconfigure(encoding="utf-16" if wide else "utf-8-sig", errors="replace")
        return pipe


def one_line(text: str, width: int) -> str:
    line = printable(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def local_time(seconds: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
    except (OverflowError, OSError, ValueError):
        return "a date beyond the calendar"


def _write(stream: TextIO | None, parts: tuple[Part, ...], end: str) -> None:
    if stream is None:
        return
    coloured = _is_screen(stream) and not os.environ.get("NO_COLOR")

    def shown(part: Part) -> str:
        if isinstance(part, str):
            return printable(part)
        text = printable(part[0])
        return click.style(text, **_STYLES[part[1]]) if coloured else text

    stream.write(_encodable("".join(map(shown, parts)) + end, stream))
    stream.flush()


def _encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and not stream.closed and stream.isatty()


def _columns(stream: TextIO | None) -> int | None:
    if stream is None or not _is_terminal(stream):
        return None
    return os.get_terminal_size(stream.fileno()).columns or None


def _is_screen(stream: TextIO | None) -> bool:
    return _is_terminal(stream) and os.environ.get("TERM") != "dumb"


class Spinner:
    """A status line with `label`, the time taken, and as much of the end of `detail` as fits.

    Below it, dimmed, is the end of a script that is being written, or else what the embedded model
    is busy with.

    While it runs, it intercepts all writes to the standard streams. It erases itself before each
    write, and redraws only on an empty line. So streamed replies, tools that print and download
    bars need not know about it.
    """

    def __init__(self, enabled: bool) -> None:
        self._enabled, self._screen = enabled, sys.stderr
        self._lock = threading.RLock()
        self._paused = self._mid_line = False
        self._eraser = self._draft = ""
        self._last_write = 0.0
        self.show("")

    def show(self, label: str) -> None:
        self.label, self.detail, self._began = label, "", time.monotonic()

    @contextmanager
    def running(self, label: str) -> Iterator[None]:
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
        """Hide the spinner during a prompt, since it cannot intercept what the user types."""
        self._paused = True
        self._erase()
        try:
            yield
        finally:
            self._last_write, self._mid_line, self._paused = time.monotonic(), False, False

    @contextmanager
    def drafting(self) -> Iterator[Callable[[str], None] | None]:
        """Yield a function that takes a script so far, from any thread. None without a screen."""
        try:
            yield partial(setattr, self, "_draft") if self._enabled else None
        finally:
            self._draft = ""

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
                        self._draw()

    def _draw(self) -> None:
        columns, lines = os.get_terminal_size(self._screen.fileno())
        width, height = (columns or 80) - 1, min((lines or 24) - 2, _DRAFT_ROWS)
        text = _encodable(self._draft.strip("\n") or _model_stage(), self._screen)
        line = self._line(width)
        if rows := _last_rows(text, width - 2, height):
            # The cursor goes back to the status line, so that erasing needs no count of rows, which
            # a resize would spoil. No row may wrap, even if the terminal measures it differently.
            if not os.environ.get("NO_COLOR"):
                rows = [click.style(row, dim=True) for row in rows]
            below = "".join(f"\n\x1b[2K  {row}" for row in rows) + f"\n{_ERASE_BELOW}"
            frame = f"{_NO_WRAP}{_ERASE}{line}{below}\x1b[{len(rows) + 1}A{_WRAP}"
            self._eraser = _ERASE + _ERASE_BELOW
        else:
            frame, self._eraser = (self._eraser or _ERASE) + line, _ERASE
        self._screen.write(frame)
        self._screen.flush()

    def _line(self, width: int) -> str:
        from rich.cells import cell_len, set_cell_size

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
            if eraser := self._eraser:
                self._eraser = ""
                self._screen.write(eraser)
                self._screen.flush()


class _WatchedStream:
    def __init__(self, stream: TextIO, spinner: Spinner) -> None:
        self._stream, self._spinner = stream, spinner

    def write(self, text: str) -> int:
        return self._spinner.write(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _model_stage() -> str:
    # Only the embedded model imports this module, which is slow to import.
    stages = list(getattr(sys.modules.get("kvist.oracles.local.progress"), "under_way", ()))
    return _flat(stages[-1].title) if stages else ""


def _last_rows(text: str, width: int, height: int) -> list[str]:
    """The end of `text`, made printable and wrapped."""
    from rich.cells import chop_cells

    if not text or width < 2 or height < 1:
        return []
    lines = printable(text[-4 * width * height :]).expandtabs(4).split("\n")[-height:]
    return [row for line in lines for row in chop_cells(line, width) or [""]][-height:]


def _flat(text: str) -> str:
    return printable(" ".join(text.split()))
