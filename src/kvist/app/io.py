"""How a run talks to a person."""

import sys
from collections import deque
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from kvist.app.stdin import await_input, is_selectable, piped_line
from kvist.text import printable
from kvist.threads import is_abandoned


@runtime_checkable
class IO(Protocol):
    """How a session talks to a person. Any object with `say` and `ask` will do."""

    def say(self, text: str) -> None:
        """Show the person a text.

        Args:
            text: What a program said or printed.
        """
        ...

    def ask(self, prompt: str) -> str:
        """Put a question to the person, and return their answer.

        Args:
            prompt: The question, with its choices if it has any.

        Raises:
            EOFError: No one is there. The question stays open, and the session waits.
        """
        ...


class ClickIO:
    """An `IO` for the terminal."""

    @property
    def person(self) -> str:
        """The login name, which the log records with each answer. Any `IO` may have this."""
        return login_name()

    def say(self, text: str) -> None:
        """Write a line to standard output.

        Args:
            text: The line. Control characters in it are escaped.
        """
        _echo(text)

    def ask(self, prompt: str) -> str:
        """Read an answer from standard input.

        Args:
            prompt: The question, which goes to standard error.
        """
        _echo(f"{prompt.rstrip()} ", err=True, nl=False)
        typed = False
        try:
            answer = _read_line()
            typed = sys.stdin.isatty()
        except (OSError, RuntimeError, ValueError) as error:
            raise EOFError from error  # standard input is closed, or cannot be read
        finally:
            if not typed:
                _echo("(settled elsewhere)" if is_abandoned() else "", err=True)
        return answer.removesuffix("\r")


def login_name() -> str:
    import getpass  # most runs ask nothing

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # as in a container whose user has no name
        return ""


class ScriptedIO:
    """An `IO` for tests, which gives prepared answers.

    Args:
        answers: The answers, in order. Once they run out, the session waits at its question.

    Attributes:
        transcript: All that was said, asked and answered, in order.
    """

    def __init__(self, answers: Iterable[str] = ()) -> None:
        self.answers = deque([answers] if isinstance(answers, str) else answers)
        self.transcript: list[str] = []

    def say(self, text: str) -> None:
        """Add a text to the transcript.

        Args:
            text: What a program said.
        """
        self.transcript.append(text)

    def ask(self, prompt: str) -> str:
        """Give the next answer.

        Args:
            prompt: The question, which goes in the transcript.
        """
        self.transcript.append(prompt)
        if not self.answers:
            raise EOFError
        self.transcript.append(self.answers[0])
        return self.answers.popleft()


def _read_line() -> str:
    if not is_selectable(sys.stdin):
        return input()
    if sys.stdin.isatty():
        await_input(sys.stdin)
        return input()
    if not (line := piped_line(sys.stdin)):
        raise EOFError
    return line.removesuffix("\n")


def _echo(text: str, *, err: bool = False, nl: bool = True) -> None:
    import click

    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(printable(text).encode(encoding, "replace").decode(encoding), err=err, nl=nl)
