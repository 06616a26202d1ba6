"""A whole `Store` in a dict, as a pattern for one on another medium. See docs/extending.md.

A lock stands for the medium's transaction. Forks are copies here, where Kvist's own stores share.
"""

import itertools
import threading
import time
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from difflib import get_close_matches

from kvist import Environment, KvistError, SessionBusyError, SessionRecord, StoreError


@dataclass
class Row:
    record: SessionRecord
    log: list[bytes]
    epoch: int | None = None  # of the lease, until its driver lets go
    expires: float = 0

    @property
    def driven(self):
        return self.epoch is not None and time.time() < self.expires

    def current(self):
        return replace(deepcopy(self.record), length=len(self.log), driven=self.driven)

    def write(self, entries, summary):
        self.log += entries
        summary = self.record.summary if summary is None else deepcopy(summary)
        self.record = replace(self.record, summary=summary, updated=time.time())


class DictStore:
    def __init__(self):
        self._rows, self._listeners, self._epochs = {}, [], itertools.count(1)
        self._lock, self._inside, self._closed = threading.RLock(), False, False
        self._memory = Environment().store  # a built-in store keeps the artifacts

    def sessions(self):
        with self._transaction():
            records = [row.current() for row in self._rows.values()]
        return sorted(records, key=lambda record: record.updated, reverse=True)

    def find(self, session):
        with self._transaction():
            return self._rows[session].current() if session in self._rows else None

    def read(self, session, after=0, until=None):
        with self._transaction():
            return self._rows[session].log[after:until] if session in self._rows else []

    def has_news(self, session, after):
        return True

    def create(self, record, entries=()):
        with self._transaction(record.id):
            if record.id in self._rows:
                return False
            shared, at = [], record.inherited
            if record.parent is not None:
                shared = self._known(record.parent).log
                if not 0 <= at <= len(shared):
                    raise KvistError(f"cannot fork at entry {at}: it has {len(shared)}")
            now = time.time()
            record = replace(deepcopy(record), created=now, updated=now)
            self._rows[record.id] = Row(record, [*shared[:at], *entries])
            return True

    def acquire(self, session, seconds):
        with self._transaction(session):
            row = self._free(session)
            row.epoch, row.expires = next(self._epochs), time.time() + seconds
            return row.epoch

    def commit(self, appends):
        with self._transaction(*(append.session for append in appends)):
            # A fault must undo the whole batch, so the writes go to drafts.
            rows = {a.session: self._rows[a.session] for a in appends if a.session in self._rows}
            drafts = {session: replace(row, log=list(row.log)) for session, row in rows.items()}
            outcomes = [_apply(append, drafts.get(append.session)) for append in appends]
            self._rows |= drafts
            return outcomes

    def steer(self, session, after, decide):
        with self._transaction(session):
            row = self._known(session)
            _refuse_gap(row, after)
            row.write(*decide(row.log[after:]))

    def remember(self, session, origin):
        with self._transaction(session):
            row = self._known(session)
            row.record = replace(row.record, origin=deepcopy(origin))

    def remove(self, session):
        with self._transaction(session):
            self._free(session)
            del self._rows[session]
            for row in self._rows.values():
                if row.record.parent == session:
                    row.record = replace(row.record, parent=None)

    @contextmanager
    def listen(self, listener):
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def artifacts(self):
        return self._memory.artifacts()

    def close(self):
        self._closed = True
        self._memory.close()

    @contextmanager
    def _transaction(self, *written):
        with self._lock:
            if self._closed:
                raise StoreError("the store is closed")
            if self._inside:
                raise KvistError("the store was used inside its own transaction")
            self._inside = True
            try:
                yield
            finally:
                self._inside = False
        for listener, session in itertools.product(self._listeners, written):
            listener(session)

    def _known(self, session):
        if session not in self._rows:
            hints = [f"; did you mean {id!r}?" for id in get_close_matches(session, self._rows, 1)]
            raise KvistError(f"unknown session {session!r}{''.join(hints)}")
        return self._rows[session]

    def _free(self, session):
        if (row := self._known(session)).driven:
            raise SessionBusyError(f"{session!r} is being run by another driver in this process")
        return row


def _apply(append, row):
    if row is None or row.epoch != append.epoch:
        return "replaced"
    _refuse_gap(row, append.after)
    if len(row.log) > append.after:
        return "behind"
    row.write(append.entries, append.summary)
    if append.hold == 0:
        row.epoch = None
    elif append.hold is not None:
        row.expires = time.time() + append.hold
    return "committed"


def _refuse_gap(row, after):
    if after > len(row.log):
        raise StoreError(f"entry {len(row.log) + 1} of session {row.record.id!r} is missing")
