"""`ls` and `log`, which load no app and create no store."""

import shutil
from typing import Any

import click

from kvist.cli.exits import Exit
from kvist.cli.options import Invocation, shared_options
from kvist.cli.stores import store_without_app
from kvist.cli.terminal import STATUS_STYLES, local_time, one_line
from kvist.errors import KvistError

_PIPED_WIDTH = 200


@click.command()
@shared_options
def ls(invocation: Invocation) -> Exit:
    """List the sessions, the latest first."""
    from kvist.history.overview import overview_of

    terminal, stored = invocation.terminal, store_without_app(invocation)
    rows = [overview_of(stored.store, record) for record in stored.store.sessions()]
    for row in rows:
        row["questions"] = len(row.pop("asked"))
    if terminal.json:
        terminal.data(rows)
    elif not rows:
        terminal.note(f"No sessions in {stored.name}.")
    else:
        width = max(len(row["id"]) for row in [*rows, {"id": "ID"}])
        heading = (
            f"{'ID':<{width}}  {'STATUS':<9}  {'UPDATED':<19}  TURNS  CALLS     TOKENS      COST  "
        )
        terminal.out((f"{heading}REQUEST", "bold"))
        room = max(_width(invocation) - len(heading), 20)
        for row in rows:
            terminal.out(
                f"{row['id']:<{width}}  ",
                (f"{row['status']:<9}", STATUS_STYLES.get(row["status"], "warning")),
                (f"  {local_time(row['updated'])}  ", "dim"),
                f"{row['turns']:>5}  {_spent(row.get('usage', {}))}  ",
                one_line(row["title"], room),
            )
    return Exit.DONE


@click.command()
@click.argument("id")
@click.option(
    "--at",
    type=int,
    metavar="N",
    help="Show everything at entry N: the entry, scope, open questions and any model request.",
)
@shared_options
def log(invocation: Invocation, id: str, at: int | None) -> Exit:
    """Show a session's entries."""
    from kvist.cli import log_format

    stored = store_without_app(invocation)
    length = stored.record(id).length
    if at is None:
        log_format.show_entries(invocation.terminal, stored.store, id, _width(invocation))
    elif 1 <= at <= length:
        log_format.show_state_at(invocation.terminal, stored.store, id, at)
    else:
        raise KvistError(f"session {id!r} has no entry {at}: its entries are 1 to {length}")
    return Exit.DONE


def _spent(usage: dict[str, Any]) -> str:
    tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
    cost = "-" if usage.get("dollars") is None else f"${usage['dollars']:.4f}"
    return f"{usage.get('calls', 0):>5}  {tokens:>9,}  {cost:>8}"


def _width(invocation: Invocation) -> int:
    return shutil.get_terminal_size().columns if invocation.terminal.has_screen else _PIPED_WIDTH
