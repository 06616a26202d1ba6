"""How a run talks to a person."""

import select
import sys
from collections import deque
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from kvist.text import printable
from kvist.threads import is_abandoned


@runtime_checkable
class IO(Protocol):
    def say(self, text: str) -> None: ...

    def ask(self, prompt: str) -> str:
        """The person's answer. `EOFError` leaves the question open, and the session waiting."""
        ...


class ClickIO:
    """The terminal. What a program says goes to standard output, and prompts to standard error."""

    def say(self, text: str) -> None:
        _echo(text)

    def ask(self, prompt: str) -> str:
        _echo(f"{prompt.rstrip()} ", err=True, nl=False)
        typed = False
        try:
            _await_typing()
            answer = input()
            typed = sys.stdin.isatty()
        except (OSError, RuntimeError, ValueError) as error:
            raise EOFError from error  # standard input is closed, or cannot be read
        finally:
            if not typed:
                _echo("", err=True)
        return answer.removesuffix("\r")


class ScriptedIO:
    """Gives `answers` in order. `transcript` has all that was said, asked and answered."""

    def __init__(self, answers: Iterable[str] = ()) -> None:
        self.answers = deque([answers] if isinstance(answers, str) else answers)
        self.transcript: list[str] = []

    def say(self, text: str) -> None:
        self.transcript.append(text)

    def ask(self, prompt: str) -> str:
        self.transcript.append(prompt)
        if not self.answers:
            raise EOFError
        self.transcript.append(self.answers[0])
        return self.answers.popleft()


def _await_typing() -> None:
    """`input` cannot be interrupted, and the question may be settled from another process."""
    if sys.platform != "win32" and sys.stdin.isatty():
        while not select.select([sys.stdin], [], [], 0.1)[0]:
            if is_abandoned():
                _echo("(settled elsewhere)", err=True, nl=False)
                raise EOFError


def _echo(text: str, *, err: bool = False, nl: bool = True) -> None:
    import click

    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(printable(text).encode(encoding, "replace").decode(encoding), err=err, nl=nl)
