"""What an entry does not say of itself: whose work it is, and which pass of a preview it is in."""

from contextlib import suppress
from typing import Literal

import msgspec

from kvist.core import entries as e
from kvist.core.state import AgentStack, State
from kvist.engine.journal import Journal, read_entry
from kvist.errors import StoreError
from kvist.monitor.diagrams.agents import agent_of
from kvist.monitor.diagrams.labels import entry_label
from kvist.monitor.log_cache import CachedLog, cached_log
from kvist.stores.protocol import Store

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


def take_marked(journal: Journal, line: bytes) -> tuple[e.AnyEntry, Mark]:
    """Fold one entry. Outside a preview its mark is left empty, and so lacks `by`."""
    if not journal.state.preview:
        return journal.take([line])[0], UNMARKED
    mark = _next_mark(journal, line)
    return journal.take([line])[0], mark


def _next_mark(journal: Journal, line: bytes) -> Mark:
    return mark_of(journal.state, read_entry(journal.session, journal.state.length + 1, line))


def marks_of(store: Store, session: str, until: int) -> dict[int, Mark]:
    """By entry, up to `until` at least, each mark that says something."""
    record = store.find(session)
    return marks_in(cached_log(store, record), min(until, record.length)) if record else {}


def marks_in(log: CachedLog, until: int) -> dict[int, Mark]:
    """As `marks_of`."""
    with log.note(_Marks) as marks:
        with suppress(StoreError):  # damage must not hide the entries around it
            marks.read(until)
        return marks.found


class _Marks:
    """Reads each entry once, and folds the log only if its raw bytes show a reason to."""

    def __init__(self, log: CachedLog) -> None:
        self._log = log
        self._known = 0  # entries
        self._has_any = False
        self.found: dict[int, Mark] = {}

    def read(self, until: int) -> None:
        if until <= self._known:
            return
        if self._has_any or any(map(_leads_to_marks, self._log.peek(self._known, until))):
            self._has_any = True
            self._fold(until)
        self._known = until

    def _fold(self, until: int) -> None:
        with self._log.fold(_new_journal) as journal:
            for line in self._log.read(journal.state.length, until):
                if (mark := _next_mark(journal, line)) != UNMARKED:
                    self.found[journal.state.length + 1] = mark
                journal.take([line])


def _new_journal(log: CachedLog) -> Journal:
    return Journal(log.store, log.session)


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
