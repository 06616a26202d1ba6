"""All that a command shows and reads. Text is made printable here, and styled only afterwards."""

import codecs
import io
import json
import os
import sys
import time
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, TextIO, TypeAlias

import click

from kvist.cli.spinner import Spinner
from kvist.text import printable

Style: TypeAlias = Literal["dim", "bold", "good", "warning", "bad", "keyword", "name", "variable"]
Part: TypeAlias = str | tuple[str, Style]

_STYLES: dict[Style, dict[str, Any]] = {
    "dim": {"dim": True},
    "bold": {"bold": True},
    "good": {"fg": "green"},
    "warning": {"fg": "yellow"},
    "bad": {"fg": "red", "bold": True},
    "keyword": {"fg": "magenta", "bold": True},
    "name": {"fg": "green"},
    "variable": {"fg": "cyan"},
}
STATUS_STYLES: dict[str, Style] = {"done": "good", "failed": "bad", "cancelled": "dim"}


class Terminal:
    """With `json`, only `data` reaches the real standard output."""

    def __init__(self, json: bool) -> None:
        self.json = json
        self.spinner = Spinner(enabled=_is_screen(sys.stderr))
        self.stdout = sys.stdout

    @property
    def has_person(self) -> bool:
        return _is_terminal(sys.stdin)

    @property
    def has_screen(self) -> bool:
        return _is_terminal(self.stdout) and not self.json

    def out(self, *parts: Part, end: str = "\n") -> None:
        _write(sys.stdout, parts, end)

    def note(self, *parts: Part, end: str = "\n") -> None:
        _write(sys.stderr, parts, end)

    def warn(self, text: str) -> None:
        self.note(("warning: ", "warning"), text)

    def error(self, text: str) -> None:
        self.note(("error: ", "bad"), text)

    def data(self, value: object) -> None:
        if self.json:
            print(json.dumps(value), file=self.stdout, flush=True)

    def read_line(self, prompt: str) -> str:
        """What the person types, or the next line of a pipe. Raises `EOFError` at the end."""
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
        if not self.has_screen:  # `input` would write its prompt to standard output
            self.note(prompt, end="")
            return input()
        with suppress(ImportError):
            import readline  # noqa: F401 - gives `input` line editing and history
        before, newline, last = prompt.rpartition("\n")
        self.note(before, end=newline)
        return input(_encodable(printable(last), sys.stdout))

    def _piped(self, prompt: str) -> str:
        self.note(prompt, end="")
        if not (line := self._pipe.readline()):
            raise EOFError
        self.note(line := line.rstrip("\r\n"))
        return line

    @cached_property
    def _pipe(self) -> TextIO:
        pipe = sys.stdin or io.StringIO()
        if isinstance(pipe, io.TextIOWrapper) and isinstance(pipe.buffer, io.BufferedReader):
            wide = pipe.buffer.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            pipe.reconfigure(encoding="utf-16" if wide else "utf-8-sig", errors="replace")
        return pipe


def one_line(text: str, width: int) -> str:
    line = printable(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(seconds: float) -> str:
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


def _is_screen(stream: TextIO | None) -> bool:
    return _is_terminal(stream) and os.environ.get("TERM") != "dumb"
