"""`compile` and `check`, which run nothing and touch no store."""

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from kvist.cli import options
from kvist.cli.exits import Exit
from kvist.cli.invocation import Invocation, shared_options
from kvist.cli.terminal import Terminal, counted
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


@click.command()
@click.argument("file", required=False)
@options.variables
@shared_options
def check(invocation: Invocation, file: str | None, variables: dict[str, Any]) -> Exit:
    """Check a program, or the app, without running it.

    FILE holds line syntax. Without it, the app's agents, tools and programs are checked, and every
    file of an agent folder. A folder or a .py file in its place is taken as the app.
    """
    from kvist.cli import apps
    from kvist.cli.sources import compiled, source_in, source_of
    from kvist.cli.workspace import scratch_workspace
    from kvist.engine.hosting import BUILTIN
    from kvist.language.parser import starts_with_sign

    if file and invocation.app is None and (file.endswith(".py") or apps.is_folder(file)):
        invocation.app, file = file, None
    app = invocation.app or BUILTIN
    if file is None and apps.is_folder(app) and _reported_faults(app, invocation.terminal):
        return Exit.BAD_INPUT
    workspace, terminal = scratch_workspace(invocation), invocation.terminal
    workspace.session.scope.update(variables)
    env, catalog = workspace.env, workspace.catalog

    def check_program(word: str) -> None:
        is_file = word not in env.programs and not starts_with_sign(word)
        folder = invocation.folder
        source = source_in(word, folder) if is_file else source_of(word, workspace, folder)
        if source.plain:
            raise KvistError(f"{word} is plain language: `kvist compile` makes a program to check")
        workspace.reach(compiled(source, workspace))

    def check_task(name: str) -> None:
        for task in catalog.prompts.chain(name):
            if task._schema and isinstance(task.agent, str):
                catalog.agent(task.agent)

    if file is not None:
        check_program(file)
        checked = file
    else:
        catalog.context()
        checks: list[Callable[[], object]] = [
            *(partial(catalog.setup_of, workspace.state, name) for name in catalog.agents),
            *(partial(check_task, name) for name in env.tasks),
            *(partial(check_program, name) for name in env.programs),
        ]
        faults = []
        for check_one in checks:
            try:
                check_one()
            except KvistError as error:
                faults.append(str(error))
        if faults:
            raise KvistError("\nerror: ".join(dict.fromkeys(faults)))
        agents = apps.own_agents(catalog.agents)
        tools = catalog.context()["tools"]
        parts = {"agent": agents, "task": env.tasks, "tool": tools, "program": env.programs}
        if not env.tasks:
            del parts["task"]
        counts = ", ".join(counted(len(named), noun) for noun, named in parts.items())
        checked = f"{invocation.app or 'the built-in app'} ({counts})"
    if not terminal.json:
        terminal.out(("ok", "good"), f": {checked}")
    terminal.data({"ok": True})
    return Exit.DONE


def _reported_faults(folder: str, terminal: Terminal) -> bool:
    """Show all that is wrong in an agent folder, even what a load only warns of."""
    from kvist.folders.reading import read_folder

    _, faults = read_folder(Path(os.path.expanduser(folder)))
    if not faults:
        return False
    for fault in faults:
        terminal.note(("error: ", "bad"), str(fault))
    summary = f"{counted(len(faults), 'fault')} in {folder}"
    terminal.note(summary)
    problems = [
        {"file": str(f.file), "line": f.line, "message": f.message, "tolerated": f.tolerated}
        for f in faults
    ]
    terminal.data({"error": summary, "problems": problems})
    return True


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


COMMANDS = [compile_, check]
