"""`new`."""

import os
import shlex
from contextlib import ExitStack
from pathlib import Path

import click

from kvist.cli.exits import Exit
from kvist.cli.invocation import Invocation, shared_options
from kvist.cli.starter import FILES, FIRST_COMMANDS
from kvist.errors import KvistError


@click.command()
@click.argument("name")
@shared_options
def new(invocation: Invocation, name: str) -> Exit:
    """Write a small working app, with its test, into the folder NAME.

    If one of its files is already there, nothing is written.
    """
    if not name.strip():
        raise KvistError("the name is empty")
    folder, terminal = Path(os.path.expanduser(name)), invocation.terminal
    if taken := [file for file in FILES if os.path.lexists(folder / file)]:
        raise KvistError(f"{name} already has {', '.join(taken)}; nothing was written")
    try:
        _write_all(folder)
    except OSError as error:
        raise KvistError(f"cannot write {error.filename or name}: {error.strerror}") from None
    if not terminal.json:
        for file in FILES:
            terminal.out(str(folder / file))
    terminal.note("\nNext:")
    place = os.path.join(os.curdir, folder) if name.startswith("-") else str(folder)
    for command in f"cd {shlex.quote(place)}", *FIRST_COMMANDS:
        terminal.note("  ", (command, "bold"))
    terminal.data({"folder": str(folder), "files": list(FILES)})
    return Exit.DONE


def _write_all(folder: Path) -> None:
    """All of the files or none, so that the command can be given again."""
    with ExitStack() as undo:
        for file, text in FILES.items():
            path = folder / file
            for parent in reversed(path.parents):
                if not os.path.lexists(parent):
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            with path.open("x", encoding="utf-8") as stream:
                undo.callback(path.unlink)
                stream.write(text)
        undo.pop_all()


COMMANDS = [new]
