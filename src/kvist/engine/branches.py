"""Finding the place in a log that a branch starts from."""

from typing import NamedTuple

from kvist.core.state import AgentStack
from kvist.engine.forks import nearest_entries, require_entry
from kvist.engine.journal import Journal, read_log
from kvist.errors import KvistError
from kvist.stores.protocol import Store
from kvist.values import Json


class Place(NamedTuple):
    """A stack as it stood at an entry: an `agent`'s, or else a program's with its `scope`."""

    stack: str
    agent: str | None
    scope: dict[str, Json]


def place_at(store: Store, session: str, at: int) -> Place:
    """An entry that is on no stack, such as a turn's end, stands for the last one that is."""
    log = read_log(store, session)
    require_entry(session, at, len(log))
    entry = next((entry for entry in reversed(log[:at]) if entry.stack), None)
    if entry is None:
        fitting = nearest_entries([entry for entry in log if entry.stack], at)
        raise KvistError(f"entry {at} comes before any stack, so cannot be branched; {fitting}")
    journal = Journal(store, session)
    journal.catch_up(until=entry.seq - 1)
    stack = journal.state.stacks.get(entry.stack)  # a program's is dropped with its last entry
    journal.catch_up(until=at)
    stack = stack or journal.state.stacks[entry.stack]
    if isinstance(stack, AgentStack):
        return Place(stack.id, stack.agent, {})
    return Place(stack.id, None, stack.scope)
