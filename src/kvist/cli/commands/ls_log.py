"""`ls` and `log`, which load no app and create no store."""

import shutil
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from kvist.cli import options
from kvist.cli.exits import Exit
from kvist.cli.options import Invocation, shared_options
from kvist.cli.stores import store_without_app
from kvist.cli.terminal import STATUS_STYLES, local_time, one_line
from kvist.errors import KvistError
from kvist.stores.listing import TOP, Place
from kvist.stores.protocol import Store
from kvist.values import as_json_text

if TYPE_CHECKING:
    from kvist.history.latest import Found

_PIPED_WIDTH = 200
_SCREEN_ROWS = 50


@click.command()
@click.argument("words", nargs=-1)
@click.option("--search", multiple=True, metavar="WORDS", help="The same as WORDS.")
@options.where
@click.option("--status", metavar="STATUS", help="Those with this status, or with 'died'.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"List at most N. The default is {_SCREEN_ROWS} at a terminal, and else all.",
)
@click.option("--after", metavar="CURSOR", help="Go on where an earlier list was cut.")
@click.option("--all", "everything", is_flag=True, help="List all, also at a terminal.")
@shared_options
def ls(
    invocation: Invocation,
    words: tuple[str, ...],
    search: tuple[str, ...],
    where: dict[str, Any],
    status: str | None,
    limit: int | None,
    after: str | None,
    everything: bool,
) -> Exit:
    """List the sessions, the latest first.

    With WORDS, list those in which all of them were said, asked, called or failed. A phrase needs
    quotes that the shell leaves in: kvist ls '"late parcel"' A-1042
    """
    from kvist.history.latest import cursor_of, read_cursor

    for word in words:
        if word.lower().startswith(("postgresql://", "postgres://")):
            raise KvistError(f"{word} is a store, which goes after --store")
    if everything and limit:
        raise KvistError("give --limit or --all, not both")
    terminal, stored = invocation.terminal, store_without_app(invocation)
    if terminal.has_screen and not everything:
        limit = limit or _SCREEN_ROWS
    start = read_cursor(after, "--after")[0] if after else TOP if limit else None
    query = " ".join([*words, *search]).strip()
    found, is_cut = _listed(stored.store, where, status, query, start, limit)
    rows = [row for _, row, _ in found]
    for place, row, _ in found if start else ():
        row["cursor"] = cursor_of(*place)
    for row in rows:
        asked = row.pop("asked")
        row["questions"], row["plan"] = len(asked), _waits_at_plan(stored.store, row["id"], asked)
    if terminal.json:
        terminal.data(rows)
    elif not rows:
        verb = " match" if query or where or status is not None else ""
        terminal.note(
            f"No {'more ' * bool(after)}sessions in {stored.name}{verb}.{options.type_hint(where)}"
        )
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
                (_remarks(row), "warning" if row["died"] else "dim"),
            )
            for match in row.get("matches", ()):
                kind = f"{match['kind']}{' in a preview' * match['preview']}"
                line = f"entry {match['seq']}, {kind}: {''.join(match['snippet'])}"
                terminal.out("  ", (one_line(line, max(_width(invocation) - 2, 20)), "dim"))
    if is_cut:
        terminal.note(
            f"The list is cut at {len(rows):,}. Give --after {rows[-1]['cursor']} for the next "
            "sessions, or --all in place of a limit."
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


def _listed(
    store: Store,
    where: dict[str, Any],
    status: str | None,
    query: str,
    after: Place | None,
    limit: int | None,
) -> tuple[list["Found"], bool]:
    """The sessions to show, and whether more follow."""
    from kvist.history.latest import filtered, searched
    from kvist.history.listing import checked_filter, checked_status
    from kvist.history.overview import overview_of
    from kvist.stores.labels import labels_of
    from kvist.stores.lists import lists_of
    from kvist.stores.search.sessions import SessionSearch

    where, status, search = checked_filter(where), checked_status(status), SessionSearch(store)
    prepared = search.prepare(query) if query else None
    conditions = prepared.conditions if prepared else ()
    candidates = lists_of(store).latest(status, labels_of(where), conditions, after)
    listed = filtered(candidates, partial(overview_of, store), where or None, status)
    if prepared:
        listed = searched(listed, prepared, partial(_names, store))
    found = list(islice(listed, limit))
    for _, row, seqs in found if prepared else ():
        row["matches"] = _marked(store, row, search.matches(query, row["id"], seqs))
    return found, next(listed, None) is not None


def _marked(store: Store, row: dict[str, Any], matches: list[Any]) -> list[dict[str, Any]]:
    """With whether each is of a preview, whose "Sent 3 e-mails" never happened."""
    from kvist.engine.journal import read_log
    from kvist.history.passes import previewed

    unreal: set[int] = set()
    with suppress(KvistError):
        unreal = previewed(
            read_log(store, row["id"], 0, max((m["seq"] for m in matches), default=0))
        )
    return [match | {"preview": match["seq"] in unreal} for match in matches]


def _waits_at_plan(store: Store, id: str, asked: list[Any]) -> bool:
    """A plan is always a session's only question, and no agent's."""
    if len(asked) != 1 or asked[0][1] is not None:
        return False
    from kvist.engine.journal import read_log

    with suppress(KvistError):
        entries = read_log(store, id, asked[0][0] - 1, asked[0][0])
        return any(getattr(entry, "form", "") == "plan" for entry in entries)
    return False


def _names(store: Store, row: dict[str, Any]) -> list[str]:
    """The texts in which a search finds any part of a word."""
    from kvist.history.listing import open_questions

    return [row["title"], *(question.text for question in open_questions(store, row))]


def _spent(usage: dict[str, Any]) -> str:
    tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
    cost = "-" if usage.get("dollars") is None else f"${usage['dollars']:.4f}"
    return f"{usage.get('calls', 0):>5}  {tokens:>9,}  {cost:>8}"


def _remarks(row: dict[str, Any]) -> str:
    """What the columns leave out, each on a line of its own."""
    remarks = ["a plan waits, which `kvist plan` shows"] if row["plan"] else []
    if "eval" in row:
        remarks.append(f"part of the eval {row['eval']}, so it changes nothing")
    if row["died"]:
        asks = ", and it waits for `kvist answer`" if row["questions"] else ""
        remarks.append(f"its process died{asks}")
    if row["inherited"]:
        parent = row["parent"] or "a session that is not here"
        at = f"{row['replaced']}, with a new value" if row["replaced"] else row["inherited"]
        remarks.append(f"fork of {parent} at entry {at}")
    if row["metadata"]:
        pairs = (f"{key}={as_json_text(value)}" for key, value in row["metadata"].items())
        remarks.append(one_line(" ".join(pairs), _PIPED_WIDTH))
    return "".join(f"\n  {remark}" for remark in remarks)


def _width(invocation: Invocation) -> int:
    return shutil.get_terminal_size().columns if invocation.terminal.has_screen else _PIPED_WIDTH
