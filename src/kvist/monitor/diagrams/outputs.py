"""A session's last output, for its leaf in the tree. Start at `last_output`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from kvist.core import entries as e
from kvist.engine.journal import read_log
from kvist.errors import StoreError
from kvist.monitor.diagrams.labels import entry_label
from kvist.monitor.diagrams.marks import UNMARKED, marks_in
from kvist.monitor.log_cache import CachedLog
from kvist.stores.protocol import Store

FIRST_PAGE = 24  # entries; a search reads twice as many each time


def last_output(log: CachedLog, length: int, aside: set[str]) -> str:
    """An open question counts as an output, and so does a turn's end other than success.

    The stacks in `aside` are skipped.
    """
    with log.note(_Latest) as latest, suppress(StoreError):
        return latest.output(length, aside)
    return ""


def back_from(store: Store, session: str, seq: int, after: int = 0) -> Iterator[e.AnyEntry]:
    """Entry `seq` and those before it, down to the one that follows `after`."""
    size = FIRST_PAGE
    while seq > after and (page := read_log(store, session, max(seq - size, after), seq)):
        yield from reversed(page)
        seq, size = seq - size, size * 2


@dataclass
class _Search:
    """A search back from entry `length`. It has found no output in the entries after `at`."""

    length: int = 0
    at: int = 0
    aside: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)  # questions that it has yet to come to
    is_over: bool = False
    output: str | None = None

    def go_back(self, log: CachedLog, after: int) -> None:
        for entry in back_from(log.store, log.session, self.at, after):
            if entry.stack not in self.aside:
                self.output = self._output_in(log, entry)
            if self.output is not None:
                return
            self.at = entry.seq - 1

    def _output_in(self, log: CachedLog, entry: e.AnyEntry) -> str | None:
        match entry:
            case e.Mend():  # the failure before it no longer stands
                return ""
            case e.HumanResponse():
                self.answered.add(entry.question)
            case e.TaskResult() if marks_in(log, entry.seq).get(entry.seq, UNMARKED).tentative:
                pass
            case e.Say(captured=False, held=False) | e.TaskResult() | e.Halt():
                return entry_label(entry)
            case e.TurnEnd(status="failed" | "cancelled"):
                return entry_label(entry)
            case e.TurnEnd():
                self.is_over = True
            case e.AskHuman() if not self.is_over and f"q{entry.seq}" not in self.answered:
                return entry_label(entry)
            case e.AskHuman():
                self.answered.discard(f"q{entry.seq}")
        return None


class _Latest:
    """A new search skips what the last one passed over: no later entry makes that an output."""

    def __init__(self, log: CachedLog) -> None:
        self._log, self._last = log, _Search()

    def output(self, length: int, aside: set[str]) -> str:
        last = (
            self._last if self._last.length <= length and self._last.aside == aside else _Search()
        )
        if last.length == length:
            return last.output or ""
        search = _Search(length, length, aside)
        search.go_back(self._log, last.length)
        if search.output is None:
            search.at, search.is_over = last.at, search.is_over or last.is_over
            search.answered |= last.answered
            search.go_back(self._log, 0)
        self._last = search
        return search.output or ""
