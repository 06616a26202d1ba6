"""`export`, `import` and `rm`, which load no app."""

import io
import sys
from contextlib import nullcontext
from typing import Any

import click

from kvist.cli import options
from kvist.cli.exits import Exit
from kvist.cli.options import Invocation, shared_options
from kvist.cli.stores import store_without_app
from kvist.cli.terminal import counted
from kvist.errors import KvistError, SessionBusyError


@click.command()
@click.argument("id")
@click.option("-o", "--output", metavar="FILE", default="-", help="Write to a file instead.")
@shared_options
def export(invocation: Invocation, id: str, output: str) -> Exit:
    """Print a session as JSON Lines."""
    from kvist.history.exports import export_session, write_export

    terminal, stored = invocation.terminal, store_without_app(invocation)
    stored.record(id)
    if output != "-":
        write_export(stored.store, id, output)
        terminal.note(f"Exported {id} to {output}.")
        terminal.data({"session": id, "file": output})
        return Exit.DONE
    stdout = terminal.stdout  # the real one, also under --json
    if isinstance(stdout, io.TextIOWrapper):
        stdout.reconfigure(encoding="utf-8", newline="\n")
    print(export_session(stored.store, id).decode(), end="", file=stdout, flush=True)
    return Exit.DONE


@click.command("import")
@click.argument("file")
@click.option("--id", metavar="NEW", help="The session's id.  [default: the one in the file]")
@shared_options
def import_(invocation: Invocation, file: str, id: str | None) -> Exit:
    """Add an exported session to the store.

    A FILE of - is standard input. The session runs only once it is given --app.
    """
    from kvist.history.exports import MAX_BYTES, import_bytes, import_session

    stored = store_without_app(invocation, create=True)
    if file != "-":
        id = import_session(stored.store, file, id)
    elif sys.stdin:
        id = import_bytes(stored.store, sys.stdin.buffer.read(MAX_BYTES + 1), "standard input", id)
    else:
        raise KvistError("standard input is closed")
    record = stored.record(id)
    status = record.summary["status"]
    invocation.terminal.note(f"Imported {id} ({status}). To see it:\n  {stored.command('log', id)}")
    invocation.terminal.data({"session": id, "status": status, "entries": record.length})
    return Exit.DONE


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.where
@click.option("--memory", metavar="SCOPE", help="With --where: empty this scope of memory too.")
@shared_options
def rm(
    invocation: Invocation, ids: tuple[str, ...], where: dict[str, Any], memory: str | None
) -> Exit:
    """Remove sessions, by id or by metadata.

    By id, their forks stay whole, and if one is unknown or running, none is removed.

    With --where, any that is running is cancelled. Their forks go too, as do the artifacts and
    programs that they saved. `kvist ls --where` shows which sessions match.
    """
    if bool(ids) == bool(where):
        raise KvistError("give either the ids of sessions, or --where KEY=VALUE")
    if where:
        return _remove_where(invocation, where, memory)
    invocation.ignores("it goes with --where", memory=memory)
    stored = store_without_app(invocation)
    records = [stored.record(id) for id in dict.fromkeys(ids)]
    for record in records:
        if record.driven:
            cancel = stored.command("cancel", record.id)
            raise SessionBusyError(f"session {record.id!r} is running. To end it:\n  {cancel}")
    with getattr(stored.store, "removing_several", nullcontext)():
        for record in records:
            stored.store.remove(record.id)
            invocation.terminal.note(f"Removed {record.id}.")
    invocation.terminal.data({"removed": [record.id for record in records]})
    return Exit.DONE


def _remove_where(invocation: Invocation, where: dict[str, Any], memory: str | None) -> Exit:
    from kvist.sessions.removal import remove_sessions

    terminal, stored = invocation.terminal, store_without_app(invocation)
    removed = remove_sessions(stored.store, where, memory, {})
    for id in removed.sessions:
        terminal.note(f"Removed {id}.")
    if removed.artifacts:
        terminal.note(f"Removed {counted(len(removed.artifacts), 'artifact')}.")
    for name in removed.programs:
        terminal.note(f"Removed the saved program {name}.")
    if not removed.sessions:
        terminal.note(f"No sessions in {stored.name} match.{options.type_hint(where)}")
    terminal.data(
        {"removed": removed.sessions, "artifacts": removed.artifacts, "programs": removed.programs}
    )
    return Exit.DONE
