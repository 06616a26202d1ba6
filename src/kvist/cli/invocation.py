"""What all commands share: four options, and one way to end."""

import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

import click

from kvist.cli.exits import BrokenRunError, Exit, Terminated
from kvist.cli.terminal import Terminal
from kvist.errors import KvistError, describe
from kvist.text import without_passwords

DEFAULT_STORE = os.path.join(".kvist", "kvist.db")


@dataclass
class Invocation:
    """One use of a command, begun in `folder`. `cleanup` closes what it has opened."""

    store: str | None
    app: str | None
    model: str | None
    terminal: Terminal
    folder: str
    cleanup: ExitStack


def shared_options(command: Callable[..., Exit]) -> Callable[..., Exit]:
    """Add the options, which reach the command as an `Invocation`."""

    @click.option(
        "--store",
        metavar="STORE",
        help="A SQLite file's path, or a postgresql:// URL.  "
        f"[default: the app's own, else KVIST_STORE, else {DEFAULT_STORE}]",
    )
    @click.option(
        "--app",
        metavar="APP",
        help="An agent folder, FILE.py[:NAME] or MODULE:NAME with an Environment, or 'builtin'.",
    )
    @click.option("--model", metavar="MODEL", help="The model for the compiler and every agent.")
    @click.option("--json", is_flag=True, help="Write only JSON to standard output.")
    @functools.wraps(command)
    def invoke(
        store: str | None, app: str | None, model: str | None, json: bool, **own: Any
    ) -> Exit:
        terminal = Terminal(json)

        def run() -> Exit:
            with _sigterm_unwinding(), ExitStack() as cleanup:
                if json:  # an app or a tool may print
                    cleanup.enter_context(redirect_stdout(sys.stderr))
                return command(Invocation(store, app, model, terminal, os.getcwd(), cleanup), **own)

        try:
            return _reported(terminal, run)
        except BrokenPipeError:
            _discard_output()
            return Exit.CLOSED_PIPE
        except OSError as error:
            terminal.error(describe(error))
            _discard_output()
            return Exit.FAILED

    return invoke


def show_error(terminal: Terminal, error: KvistError) -> None:
    message = without_passwords(str(error))
    terminal.error(message)
    _show_notes(terminal, error)
    problems = [vars(problem) for problem in getattr(error, "problems", ())]
    terminal.data({"error": message} | ({"problems": problems} if problems else {}))


def _reported(terminal: Terminal, run: Callable[[], Exit]) -> Exit:
    try:
        return run()
    except KvistError as error:
        show_error(terminal, error)
        return Exit.FAILED if isinstance(error, BrokenRunError) else Exit.BAD_INPUT
    except KeyboardInterrupt as stop:
        terminal.note(("\nInterrupted.", "warning"))
        _show_notes(terminal, stop)
        terminal.data({"error": "interrupted"})
        return Exit.TERMINATED if isinstance(stop, Terminated) else Exit.INTERRUPTED


def _show_notes(terminal: Terminal, error: BaseException) -> None:
    for note in getattr(error, "__notes__", ()):
        terminal.note(note)


@contextmanager
def _sigterm_unwinding() -> Iterator[None]:
    def unwind(*_: object) -> None:
        raise Terminated

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, unwind))
        yield


def _discard_output() -> None:
    """Python flushes the streams again at exit, and would complain of one that is broken."""
    for stream in sys.stdout, sys.stderr:
        with suppress(AttributeError, ValueError):
            try:
                stream.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
