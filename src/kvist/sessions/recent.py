"""The folded states that a process keeps, so that a session's next `Session` need not fold."""

import os
import threading
from collections import OrderedDict

from kvist.engine.journal import Journal
from kvist.stores.protocol import SessionRecord, Store
from kvist.stores.table_store import TableStore

_MOST_SESSIONS = 256
_MOST_BYTES = 32_000_000  # of the entries and snapshots that the states are made from


class Journals:
    """What all handles of one session share. Use it under `lock`.

    A driver folds entries before it commits them, and a reader must never see one that may yet be
    rolled back. So a driver borrows the `current` journal, and readers get a spare meanwhile.
    """

    def __init__(self, store: Store, id: str, record: SessionRecord | None = None) -> None:
        self.lock = threading.RLock()
        self._created = record and record.created
        self.current = Journal(store, id)
        self._spare: Journal | None = None

    @property
    def size(self) -> int:
        return sum(journal.size for journal in (self.current, self._spare) if journal)

    def are_of(self, store: Store, record: SessionRecord | None) -> bool:
        """An edited copy that has taken the session's place may still end in the same entry."""
        if record and self._created is None and not (record.parent or "imported" in record.origin):
            self._created = record.created  # it has begun since it was opened
        is_same = self.current.store is store and self._created == (record and record.created)
        return is_same and self.current.is_same_log()

    def lend(self) -> Journal:
        lent = self.current
        spare, self._spare = self._spare or Journal(lent.store, lent.session), None
        spare.last = lent.last
        self.current = spare
        return lent

    def take_back(self, journal: Journal) -> None:
        self.current, self._spare = journal, self.current


class RecentStates:
    """The `Journals` of the sessions that one environment used last. Safe from any thread."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._lock, self._process = threading.Lock(), os.getpid()
        self._kept: OrderedDict[str, Journals] = OrderedDict()
        self._sizes: dict[str, int] = {}

    def journals_of(self, store: Store, id: str) -> Journals:
        """This blocks, since another process may have removed the session."""
        if self._process != os.getpid():  # a thread that did not survive the fork may hold a lock
            self.clear()
        kept, record = self._kept.get(id), store.find(id)
        if kept and not kept.are_of(store, record):
            self.drop(id)
        if isinstance(store, TableStore):
            store.caches.add(self)
        with self._lock:
            journals = self._kept[id] = self._kept.get(id) or Journals(store, id, record)
            self._kept.move_to_end(id)
            if len(self._kept) > _MOST_SESSIONS:
                self._drop_oldest()
            return journals

    def note_use(self, id: str, journals: Journals) -> None:
        """Sessions that are small enough for all to fit need no counting."""
        if (size := journals.size) < _MOST_BYTES // _MOST_SESSIONS:
            return
        with self._lock:
            if self._kept.get(id) is journals:
                self._sizes[id] = size
            while sum(self._sizes.values()) > _MOST_BYTES:
                self._drop_oldest()

    def drop(self, id: str) -> None:
        with self._lock:
            self._kept.pop(id, None)
            self._sizes.pop(id, None)

    def _drop_oldest(self) -> None:
        self._sizes.pop(self._kept.popitem(last=False)[0], None)
