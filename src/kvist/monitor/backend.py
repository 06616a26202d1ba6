"""The state that all requests share: `Backend`, and the caches and the notifier that it holds."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from kvist.core.entries import AskHuman, ToolCall
from kvist.core.questions import Question
from kvist.core.state import question_in
from kvist.engine.journal import read_log
from kvist.errors import KvistError, StoreError
from kvist.history.family import Families
from kvist.history.overview import cut_off_question, has_current_summary, overview_of
from kvist.monitor.compiles import Compiled, Drafts
from kvist.monitor.journals import JournalCache
from kvist.monitor.plans import warning_in
from kvist.monitor.runner import Runner
from kvist.sessions.hosting import HostedApp
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json

Row = dict[str, Json]
# A session list that takes over _SLOW_SECONDS to build is reused for _REUSE times that long.
_SLOW_SECONDS, _REUSE = 0.1, 4
_CACHED_PLANS = 1000


class SessionIndex:
    """A cached list of all sessions and their open questions.

    It is built from the summary that the store keeps with each session, so it folds few logs.
    """

    def __init__(self, store: Store, mending: Container[str]) -> None:
        self._store, self._mending = store, mending
        self._lock = threading.Lock()
        self._known: dict[str, tuple[SessionRecord, Row]] = {}
        self._rows: list[Row] = []
        self._families = Families(store)
        self.fresh_until = 0.0
        self._question_entry = lru_cache(50_000)(self._read_question_entry)
        self._plan = lru_cache(_CACHED_PLANS)(self._read_plan)

    def sessions(self, *, fresh: bool = False) -> list[Row]:
        with self._lock:
            if (started := time.monotonic()) >= self.fresh_until or fresh:
                records = self._store.sessions()
                self._rows = list(map(self.row, records))
                self._known = {record.id: self._known[record.id] for record in records}
                self._families.update(records)
                if (took := time.monotonic() - started) > _SLOW_SECONDS:
                    self.fresh_until = started + took * _REUSE
            return self._rows

    def row(self, record: SessionRecord) -> Row:
        known = self._known.get(record.id)
        if not known or known[0] != record:
            known = self._known[record.id] = record, overview_of(self._store, record)
        return self.as_it_stands(known[1])

    def as_it_stands(self, row: Row) -> Row:
        """A failed preview whose program is being mended has not stopped."""
        is_mending = row["status"] == "failed" and row["id"] in self._mending
        return row | {"status": "running"} if is_mending else row

    def question(self, row: Row, seq: int, agent: str | None, cut_off: int | None = None) -> Row:
        """Describe the question that entry `seq` of the row's session asked, or left open."""
        entry = self._question_entry(row["id"], row["created"], seq)
        if isinstance(entry, ToolCall):
            entry = cut_off_question(row, entry)
        is_plan = entry.form == "plan"
        own = self._plan(row["id"], row["created"], seq) if is_plan else question_in(entry, agent)
        return vars(own) | {
            "heading": entry.text if is_plan else None,
            "warning": warning_in(entry) if entry.form == "approve" else "",
            "seq": seq,
            "time": entry.time,
            "formerly": self._formerly(row, cut_off) if cut_off else None,
            "fork": self._fork(row, entry),
        }

    def questions(self, row: Row) -> list[Row]:
        """Return a session's open questions. A damaged session has none, so the rest still show."""
        try:
            return [self.question(row, *asked) for asked in row["asked"]]
        except KvistError:
            return []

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

    def announce(self, _session: str | None = None) -> None:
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
            self.index.sessions()  # for what its relatives have done meanwhile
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
