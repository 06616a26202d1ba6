"""Forks and branches: going on from an earlier entry.

An entry never changes once it is written. So a fork need not copy its parent's: it is a new session
that records a parent and a count, and the store reads that many entries from the parent before the
fork's own. Forking therefore costs the same at any length. To replace entry N, the fork inherits
N - 1 entries and writes the new one as its first.

A fork shares the log, but not the world: its tools run for real. So `sessions.recovery` lets no
inherited approval cover a call that starts in the fork, and puts a call that was running in doubt.

A branch stays in its session. It is a new stack that starts with what an old one had seen.
"""

from enum import Enum
from typing import Any, NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace

from kvist.app.redaction import Redactor
from kvist.core.entries import (
    AgentResult,
    AnyEntry,
    AskHuman,
    HumanResponse,
    OracleResponse,
    ToolResult,
    TurnEnd,
    encode,
    readable,
)
from kvist.core.messages import ToolUse
from kvist.core.questions import read_answer
from kvist.core.state import AgentStack, question_in
from kvist.engine.attachments import SessionFiles
from kvist.engine.effects import with_call_ids
from kvist.engine.journal import Journal, clock, read_log
from kvist.errors import KvistError, describe
from kvist.files import Known, Reference
from kvist.history.passes import previewed
from kvist.stores.files import StoredFile, create_with
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json, as_text, to_json

Replaceable = HumanResponse | ToolResult | OracleResponse | AgentResult


class Keep(Enum):
    """For `replace=`, where None is a value."""

    ENTRY = "entry"


def fork(store: Store, parent: str, at: int, replacement: Any, id: str, redactor: Redactor) -> None:
    """Nothing is folded, so the cost does not grow with the log, and the summary starts empty."""
    record = store.find(parent) or SessionRecord(parent)
    keeper, files = SessionFiles(id, store), list[StoredFile]()
    if replacement is Keep.ENTRY:
        require_entry(parent, at, record.length)
        inherited, entries = at, []
    else:
        found = read_log(store, parent, at - 1, at) if type(at) is int and at > 0 else []
        if not (found and isinstance(found[0], Replaceable)):
            raise _irreplaceable(store, parent, at)
        if redactor:  # it must tell the parent's files from what only looks like one
            keeper.redactor, keeper.logged = redactor, _files_of(read_log(store, parent, 0, at))
        keeper.offer_all_in(replacement)
        with keeper.in_use():
            new = _replaced(
                store, parent, found[0], replacement, redactor.knowing(to_builtins(found))
            )
        new = replace(new, time=clock(), replaced=True)
        new, files = keeper.as_replacement(new, found[0], parent)
        inherited, entries = at - 1, [encode(readable(new, "the replacement"))]
    forked = SessionRecord(id, parent=parent, inherited=inherited, origin=record.origin)
    if not create_with(store, forked, entries, files):
        raise KvistError(f"there is already a session {id!r}")


def _files_of(log: list[AnyEntry]) -> Known:
    known: dict[str, tuple[Reference, ...]] = {}
    for file in (file for entry in log for file in entry.files):
        known[file.file] = (*known.get(file.file, ()), file)
    return known


def require_entry(session: str, at: int, length: int) -> None:
    if type(at) is not int or not 1 <= at <= length:
        entries = f"its entries are 1 to {length}" if length else "it has none yet"
        raise KvistError(f"session {session!r} has no entry {at!r}: {entries}")


def nearest_entries(fitting: list[AnyEntry], at: int) -> str:
    """The closest of `fitting` on either side of `at`, in words."""
    before = [entry for entry in fitting if entry.seq < at][-1:]
    after = [entry for entry in fitting if entry.seq > at][:1]
    named = " and ".join(f"{entry.seq} ({entry.kind})" for entry in before + after)
    return f"the nearest that can: {named}" if named else "none can"


def _irreplaceable(store: Store, session: str, at: int) -> KvistError:
    log = read_log(store, session)
    if type(at) is not int:
        require_entry(session, at, len(log))
    fitting: list[AnyEntry] = [entry for entry in log if isinstance(entry, Replaceable)]
    it = f"({log[at - 1].kind})" if 1 <= at <= len(log) else f"is not among 1 to {len(log)}, and"
    return KvistError(f"entry {at} {it} cannot be replaced; {nearest_entries(fitting, at)}")


def _replaced(
    store: Store, session: str, old: Replaceable, new: Any, redactor: Redactor
) -> Replaceable:
    if isinstance(old, HumanResponse):
        seq = int(old.question.removeprefix("q"))
        [asked] = read_log(store, session, seq - 1, seq)
        assert isinstance(asked, AskHuman)
        question = question_in(asked, None)
        text = read_answer(question, as_text(to_json(new)))
        return replace(old, text=redactor.answer(question, text))
    if isinstance(old, OracleResponse):
        uses = _tool_uses(new)
        text = "" if uses else as_text(redactor.value(to_json(new, "the replacement")))
        calls = tuple(map(redactor.use, with_call_ids(uses, set(), old.seq)))
        return OracleResponse(seq=old.seq, stack=old.stack, text=text, calls=calls)
    failed = isinstance(new, Exception)
    value, error = (None, describe(new)) if failed else (to_json(new, "the replacement"), None)
    value, error = redactor.value(value), redactor.value(error)
    if isinstance(old, ToolResult):
        old = replace(old, withheld=False)
        changes = () if failed else old.changes
        return replace(old, value=value, error=error, then=None, changes=changes, note="")
    return replace(old, value=value, error=error)


def _tool_uses(reply: Any) -> tuple[ToolUse, ...]:
    """The calls that a replacement spells, if it spells nothing else."""
    uses = []
    for item in reply if isinstance(reply, list | tuple) else [reply]:
        if isinstance(item, dict) and set(item) - {"id"} == {"name", "arguments"}:
            item = ToolUse(str(item["name"]), item["arguments"])
        if not isinstance(item, ToolUse):
            return ()
        uses.append(ToolUse(item.name, item.arguments))
    return tuple(uses)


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
        job = stack.last_job
        place = Place(id, stack.agent, state.scope | (job.parameters if job else {}))
        if state.preview and (at in previewed(log) or _is_undone(journal, id, at)):
            raise KvistError(
                f"entry {at} ({entry.kind}) cannot be branched from, since it was only part of a "
                "preview; fork there instead"
            )
        return place
    return Place(id, None, stack.scope if stack else state.scope)


def _is_undone(journal: Journal, id: str, at: int) -> bool:
    journal.catch_up()
    stack = journal.state.stacks.get(id)
    return not (isinstance(stack, AgentStack) and any(one.seq == at for one in stack.branch_points))


def _is_place(entry: AnyEntry) -> bool:
    return bool(entry.stack) or isinstance(entry, TurnEnd)
