"""Format a log for the terminal: one line for each entry, or the full state at one entry."""

import textwrap
from collections.abc import Iterator

import msgspec

from kvist.cli.terminal import Terminal, local_time, one_line
from kvist.core.entries import AnyEntry, AskHuman, AskOracle, Edit, Hold
from kvist.core.messages import Request
from kvist.engine.journal import Journal, read_log
from kvist.files import abridged
from kvist.history.passes import MARK, previewed
from kvist.history.results import questions_of
from kvist.stores.protocol import Store
from kvist.values import Json, as_json_text

_HEADER = ("kind", "seq", "time", "stack")
_UNREAL = "This entry is part of a preview, which changes nothing."


def show_entries(terminal: Terminal, store: Store, session: str, width: int) -> None:
    entries = read_log(store, session)
    digits, unreal = len(str(len(entries))), previewed(entries)
    stack_width = min(max((len(entry.stack) for entry in entries), default=0), 24)
    for entry in entries:
        if terminal.json:
            terminal.data(msgspec.to_builtins(entry))
            continue
        place = f"{entry.seq:>{digits}}  {local_time(entry.time)[-8:]}  "
        place += f"{one_line(entry.stack, 24):<{stack_width}}  "
        kind = f"{entry.kind:<16}"
        line = one_line(summary(entry, entry.seq in unreal), max(width - len(place + kind), 20))
        terminal.out((place, "dim"), (kind if line else entry.kind, "name"), line)


def show_state_at(terminal: Terminal, store: Store, session: str, seq: int) -> None:
    """Print entry `seq`, with the scope, state, questions and model request at that point."""
    journal = Journal(store, session)
    entries, state = journal.take(journal.unread(seq)), journal.state
    entry = entries[-1]
    stack = state.stacks.get(entry.stack)
    sections = {
        "entry": entry,
        "status": state.status,
        "scope": getattr(stack, "scope", state.scope),  # a pass of `each` has its own
        "state": state.shared,
        "questions": questions_of(state),
    }
    if seq in previewed(entries):
        sections = {"preview": _UNREAL} | sections
    if isinstance(entry, AskOracle):
        asker = state.agent_stack(entry.stack)
        sections["request"] = {"model": asker.setup.model} | request_fields(asker.request())
    shown = msgspec.to_builtins(sections)
    if terminal.json:
        terminal.data(shown)
        return
    shown["entry"]["time"] = local_time(entry.time)
    for name, value in shown.items():
        terminal.out((name.capitalize(), "bold"))
        terminal.out(outlined(value))


def request_fields(request: Request) -> dict[str, object]:
    fields = vars(request) | {"messages": list(request.messages)}
    return {name: value for name, value in fields.items() if value is not None}


def outlined(value: Json) -> str:
    """Format JSON data as an indented outline, much like YAML."""
    return textwrap.indent("\n".join(_outline(value)) if value else "none", "  ")


def summary(entry: AnyEntry, is_previewed: bool) -> str:
    """Format an entry's own fields as `name=value` pairs on one line."""
    fields = {k: v for k, v in msgspec.to_builtins(entry).items() if k not in _HEADER}
    pairs = [f"{name}={as_json_text(abridged(value))}" for name, value in fields.items()]
    lead = [MARK] * is_previewed + [f"q{entry.seq}"] * isinstance(entry, AskHuman)
    match entry:
        case Edit(arguments=None):
            lead.append("[struck out]")
        case Hold():
            lead.append("[struck out]" if entry.struck else "[not made]")
    return " ".join([*lead, *pairs])


def _outline(value: Json) -> Iterator[str]:
    """Yield nested data as indented lines. Text is shown in full, with its line breaks."""
    if not value or not isinstance(value, dict | list | tuple):
        yield from value.split("\n") if value and isinstance(value, str) else [as_json_text(value)]
    elif isinstance(value, dict):
        for key, item in value.items():
            lines = list(_outline(item))
            if len(lines) == 1 and not (item and isinstance(item, dict | list | tuple)):
                yield f"{key}: {lines[0]}"
            else:
                yield f"{key}:{' |' if isinstance(item, str) else ''}"
                yield from (f"  {line}" for line in lines)
    else:
        for item in value:
            yield from (f"{' ' if n else '-'} {line}" for n, line in enumerate(_outline(item)))
