"""The state that all requests share: `Backend`, and the caches and the notifier that it holds."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from kvist.core.entries import AskHuman, ToolCall
from kvist.core.questions import Question
from kvist.core.state import question_in
from kvist.engine.journal import read_log
from kvist.errors import KvistError, StoreError
from kvist.history.family import Families
from kvist.history.overview import cut_off_question, has_current_summary, overview_of, reads_log
from kvist.monitor.compiles import Compiled, Drafts
from kvist.monitor.journals import JournalCache
from kvist.monitor.plans import warning_in
from kvist.monitor.runner import Runner
from kvist.sessions.hosting import HostedApp
from kvist.stores.lists import Lists
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json

Row = dict[str, Json]
_CACHED_ROWS = 20_000
_CACHED_PLANS = 1000


class SessionIndex:
    """Sessions as rows, and their open questions, with caches of what took a log to work out.

    A row is made from the summary that the store keeps with each session, so it folds few logs.
    """

    def __init__(self, store: Store, mending: Drafts) -> None:
        self._store, self.mending = store, mending
        self._lock = threading.Lock()
        self._families = Families(store)
        self._known: dict[str, tuple[SessionRecord, Row]] = {}
        self._question_entry = lru_cache(50_000)(self._read_question_entry)
        self._plan = lru_cache(_CACHED_PLANS)(self._read_plan)

    def refresh_families(self) -> None:
        """Have questions tell what a session's relatives have done up to now."""
        with self._lock:
            self._families.refresh()

    def row(self, record: SessionRecord) -> Row:
        """Only rows that took a log are kept, so that `forget_removed` has few to check."""
        if (known := self._known.get(record.id)) and known[0] == record:
            return self.as_it_stands(known[1])
        row = overview_of(self._store, record)
        self._known.pop(record.id, None)
        if reads_log(record):
            if len(self._known) >= _CACHED_ROWS:
                self._known.clear()
            self._known[record.id] = record, row
        return self.as_it_stands(row)

    def forget_removed(self, lists: Lists) -> None:
        """Drop the rows of sessions that any process has removed, even if the id is used again."""
        if known := self._known.copy():
            created = lists.created(known)
            for id, (record, _) in known.items():
                if created.get(id) != record.created:
                    self._known.pop(id, None)

    def as_it_stands(self, row: Row) -> Row:
        """A failed preview whose program is being mended has not stopped."""
        is_mending = row["status"] == "failed" and row["id"] in self.mending
        return row | {"status": "running"} if is_mending else row

    def question(self, row: Row, seq: int, agent: str | None, cut_off: int | None = None) -> Row:
        """Describe the question that entry `seq` of the row's session asked, or left open."""
        entry, own = self._asked(row, seq, agent)
        return vars(own) | {
            "heading": entry.text if entry.form == "plan" else None,
            "warning": warning_in(entry) if entry.form == "approve" else "",
            "seq": seq,
            "time": entry.time,
            "formerly": self._formerly(row, cut_off) if cut_off else None,
            "fork": self._fork(row, entry),
        }

    def question_time(self, row: Row, seq: int) -> float:
        return self._question_entry(row["id"], row["created"], seq).time

    def asking(self, row: Row) -> str | None:
        """The text of a session's first question, or a plan's heading. A damaged one has none."""
        with suppress(KvistError):
            for seq, agent, *_ in row["asked"]:
                return self._asked(row, seq, agent)[0].text
        return None

    def names(self, row: Row) -> list[str]:
        """The texts in which a search finds any part of a word."""
        with suppress(KvistError):
            return [row["title"], *(self._asked(row, *one[:2])[1].text for one in row["asked"])]
        return [row["title"]]

    def _asked(self, row: Row, seq: int, agent: str | None) -> tuple[AskHuman, Question]:
        entry = self._question_entry(row["id"], row["created"], seq)
        if isinstance(entry, ToolCall):
            entry = cut_off_question(row, entry)
        if entry.form == "plan":
            return entry, self._plan(row["id"], row["created"], seq)
        return entry, question_in(entry, agent)

    def _formerly(self, row: Row, call: int) -> Row:
        """The id and time that a question about a cut-off call had before it was logged."""
        return {
            "id": f"q{call}",
            "time": self._question_entry(row["id"], row["created"], call).time,
        }

    def _fork(self, row: Row, entry: AskHuman) -> Row | None:
        with self._lock:
            made = None if entry.form == "ask" else self._families.made(row["id"], entry)
        at = row["replaced"] or row["inherited"] or None
        return {"parent": row["parent"], "at": at, "made": made} if at or made else None

    def _read_plan(self, session: str, created: float, seq: int) -> Question:
        entry = self._question_entry(session, created, seq)
        assert isinstance(entry, AskHuman)
        return question_in(entry, None)

    def _read_question_entry(self, session: str, _created: float, seq: int) -> AskHuman | ToolCall:
        match read_log(self._store, session, seq - 1, seq):
            case [AskHuman() | ToolCall() as entry]:
                return entry
        raise StoreError(f"session {session!r} has no question at entry {seq}")


def without_asked(row: Row) -> Row:
    """Drop `asked`, the log positions of the open questions, which clients do not need."""
    return {name: value for name, value in row.items() if name != "asked"}


class ChangeNotifier:
    """Wakes the event streams when the store changes. `announce` is safe from any thread."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Event, asyncio.AbstractEventLoop] = {}
        self.latest = object()  # a new one stands for each change

    def announce(self, _session: str | None = None) -> None:
        self.latest = object()
        for event, loop in list(self._waiting.items()):
            if not event.is_set():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(event.set)

    @contextmanager
    def subscription(self) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._waiting[event] = asyncio.get_running_loop()
        try:
            yield event
        finally:
            del self._waiting[event]


class Backend:
    """The app, the store, the caches and the runner of one monitor."""

    def __init__(self, app: HostedApp, store_name: str) -> None:
        self.app, self.store, self.store_name = app, app.store, store_name
        self.journals = JournalCache(app.store)
        self.changes = ChangeNotifier()
        self.runner = Runner(app, self.changes.announce)
        self.index = SessionIndex(app.store, self.runner.mending)
        self.drafts = Drafts()
        self.compiled: deque[Compiled] = deque(maxlen=100)  # until a turn runs the program
        self.answering = threading.Lock()  # or two relatives could each find a call not yet made
        self.closing = threading.Event()

    def describe(self, record: SessionRecord) -> dict[str, Json]:
        """Return a session as the API shows it."""
        row = self._exact_row(record)
        if row["asked"]:
            self.index.refresh_families()
        return without_asked(row) | {
            "questions": [self.index.question(row, *asked) for asked in row["asked"]],
            "cannot_run": self.app.refusal(record),
            "problem": self.runner.problem(record),
        }

    def _exact_row(self, record: SessionRecord) -> Row:
        """A running session's summary lags a little, and an earlier release's lacks `turn`."""
        row = self.index.row(record)
        if has_current_summary(record) or not (record.driven or row["turn"] is None):
            return row
        with suppress(KvistError), self.journals.at(record, record.length) as journal:
            row = self.index.as_it_stands(overview_of(self.store, record, journal.state))
        return row
