"""`compile`, which runs nothing and touches no store."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kvist.cli import options
from kvist.cli.exits import Exit
from kvist.cli.invocation import Invocation, shared_options
from kvist.errors import KvistError


@click.command("compile")
@click.argument("request")
@click.option("-o", "--output", metavar="FILE", help="Save the program, for `kvist run FILE`.")
@options.variables
@shared_options
def compile_(
    invocation: Invocation, request: str, output: str | None, variables: dict[str, Any]
) -> Exit:
    """Print the program for a request, without running it.

    REQUEST is as for `kvist run`.
    """
    from kvist.cli.preview import highlighted
    from kvist.cli.sources import compiled, source_of
    from kvist.cli.workspace import scratch_workspace

    workspace, terminal = scratch_workspace(invocation), invocation.terminal
    workspace.session.scope.update(variables)
    source = source_of(request, workspace, invocation.folder)
    if output is not None:
        _require_writable(output, source.name if source.plain else "")
    program = compiled(source, workspace)
    reach = workspace.reach(program)
    if output is not None:
        _save(output, f"{program}\n")
        terminal.note(f"Wrote {output}")
    elif not terminal.json:
        for line in str(program).split("\n"):
            terminal.out(*highlighted(line))
    terminal.data({"program": str(program), **asdict(reach)})
    return Exit.DONE


def _require_writable(output: str, request_file: str) -> None:
    """Before the compile, which may take long."""
    path = Path(os.path.realpath(output))
    if os.path.isdir(path):
        raise KvistError(f"cannot write {output!r}: it is a folder")
    if not os.path.isdir(path.parent):
        raise KvistError(f"cannot write {output!r}: there is no folder {path.parent}")
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        raise KvistError(f"cannot write {output!r}: it is read-only, or not a regular file")
    if request_file and path == Path(os.path.realpath(request_file)):
        raise KvistError(f"cannot write {output!r}: the program would replace its own request")


def _save(output: str, text: str) -> None:
    from kvist.saving import replace_file

    try:
        replace_file(Path(os.path.realpath(output)), text.encode())
    except OSError as error:
        raise KvistError(f"cannot write {output!r}: {error.strerror}") from None


COMMANDS = [compile_]
