"""What an entry does not say of itself: whose work it is, and which pass of a preview it is in."""

import threading
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Literal, cast

import msgspec

from kvist.core import entries as e
from kvist.core.state import AgentStack, State
from kvist.engine.journal import Journal, read_log
from kvist.errors import StoreError
from kvist.monitor.diagrams.agents import agent_of
from kvist.monitor.diagrams.labels import entry_label
from kvist.stores.protocol import Store

_CACHED_SESSIONS = 16
_MARKERS = (b'"kind":"Handover"', b'"takes_over":true', b'"preview":true')


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    """`by` is the agent, if it is not the one that the stack is named after.

    `stage` is the pass of a previewed turn. A `tentative` entry is a held change or follows one, so
    it only tells what would happen. An entry with `back_to` undoes the work after that one.
    `reused` is what a `Reuse` stands for, in words.
    """

    by: str | None = None
    stage: Literal["preview", "check", "apply"] | None = None
    tentative: bool = False
    back_to: int = 0
    reused: str = ""


UNMARKED = Mark()


def mark_of(state: State, entry: e.AnyEntry) -> Mark:
    """Call it before `entry` is folded."""
    by = agent_of(state, entry)
    is_conversation = isinstance(state.stacks.get(entry.stack), AgentStack)
    by = by if is_conversation and by != entry.stack.partition("#")[0] else None
    if not (preview := state.preview):
        return Mark(by)
    held_after, reused = preview.current.held_after, ""
    match entry:
        case e.Apply():
            return Mark(back_to=held_after)
        case e.AskHuman(form="plan") | e.Recheck() | e.Mend() | e.Halt(mendable=True):
            return Mark(back_to=preview.checkpoint)
        case e.TurnEnd() | e.Halt() | e.Resume() | e.Look() | e.Trial():
            return UNMARKED
        case _ if preview.question:  # the turn stands still until its plan is answered
            return Mark(by)
        case e.Hold(struck=0):
            held_after = entry.seq
        case e.Say() if 0 < entry.of <= preview.checkpoint:
            held_after = 0
        case e.Reuse() if exchange := preview.exchanges.get(entry.of):
            reused = " → ".join(map(entry_label, [exchange.intent, *exchange.replies[-1:]]))
    # While applying, a change that the plan lacks begins the preview of a further plan.
    stage = "preview" if held_after and preview.stage == "apply" else preview.stage
    return Mark(by, stage, bool(held_after), reused=reused)


def marks_of(store: Store, session: str, until: int) -> dict[int, Mark]:
    """By entry, up to `until` at least, each mark that says something."""
    record = store.find(session)
    return _cached(cast(Hashable, store), session, record and record.created).read(until)


class _Marks:
    """Reads each entry once, and folds the log only if its raw bytes show a reason to."""

    def __init__(self, store: Store, session: str) -> None:
        self._journal = Journal(store, session)
        self._lock = threading.Lock()
        self._searched = 0
        self._has_any = False
        self._found: dict[int, Mark] = {}

    def read(self, until: int) -> dict[int, Mark]:
        journal = self._journal
        with self._lock, suppress(StoreError):  # damage must not hide the entries around it
            if not self._has_any and self._searched < until:
                lines = journal.store.read(journal.session, self._searched, until)
                self._has_any = any(map(_leads_to_marks, lines))
                self._searched += len(lines)
            if self._has_any and journal.state.length < until:
                self._fold(until)
        return self._found

    def _fold(self, until: int) -> None:
        journal = self._journal
        for entry in read_log(journal.store, journal.session, journal.state.length, until):
            if (mark := mark_of(journal.state, entry)) != UNMARKED:
                self._found[entry.seq] = mark
            journal.take([e.encode(entry)])


@lru_cache(maxsize=_CACHED_SESSIONS)
def _cached(store: Store, session: str, created: float | None) -> _Marks:
    """`created` is part of the key, because a new session can reuse a removed one's id."""
    return _Marks(store, session)


def _leads_to_marks(line: bytes) -> bool:
    is_chained = b'"kind":"TaskResult"' in line and b'"then":{' in line
    return is_chained or any(marker in line for marker in _MARKERS)


def caveat_of(entry: e.AnyEntry, mark: Mark) -> str:
    """A few words that keep an entry, seen by itself, from passing for something that happened."""
    match entry:
        case e.Hold():
            return "struck out" if entry.struck else "held, not made"
        case e.Say(held=True):
            return "held print"
        case e.AskHuman(form="plan"):
            return "plan"
    return "in a preview" if mark.tentative else ""
