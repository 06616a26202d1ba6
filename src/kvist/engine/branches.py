"""Finding the place in a log that a branch starts from."""

from typing import NamedTuple

from kvist.core.entries import AnyEntry, TurnEnd
from kvist.core.state import AgentStack
from kvist.engine.forks import nearest_entries, require_entry
from kvist.engine.journal import Journal, read_log
from kvist.errors import KvistError
from kvist.stores.protocol import Store
from kvist.values import Json


class Place(NamedTuple):
    """A stack as it stood at an entry: an `agent`'s or else a program's, and the `scope` then."""

    stack: str
    agent: str | None
    scope: dict[str, Json]


def place_at(store: Store, session: str, at: int) -> Place:
    """A turn's end stands for the program or the agent that the turn began with."""
    log = read_log(store, session)
    require_entry(session, at, len(log))
    entry = log[at - 1]
    if not _is_place(entry):
        fitting = nearest_entries(list(filter(_is_place, log)), at)
        raise KvistError(f"entry {at} ({entry.kind}) cannot be branched from; {fitting}")
    journal = Journal(store, session)
    journal.catch_up(until=at - 1)
    state = journal.state
    stack = state.stacks.get(entry.stack)  # a program's is dropped with its last entry
    journal.catch_up(until=at)
    id = entry.stack or next(iter(state.turns[-1].roots), "")
    stack = stack or state.stacks.get(id)
    if isinstance(stack, AgentStack):
        job = stack.marks[-1].job if stack.marks else None
        return Place(id, stack.agent, state.scope | (job.parameters if job else {}))
    return Place(id, None, stack.scope if stack else state.scope)


def _is_place(entry: AnyEntry) -> bool:
    return bool(entry.stack) or isinstance(entry, TurnEnd)
