"""All sessions and their open questions, from the summaries kept beside the logs."""

import threading
import time
from functools import lru_cache

from kvist.core.entries import AskHuman
from kvist.core.state import question_in
from kvist.engine.journal import read_log
from kvist.errors import KvistError, StoreError
from kvist.history.overview import overview_of
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json

Row = dict[str, Json]
# A list that is slow to make is reused for this many times as long as it took.
_SLOW_SECONDS, _REUSE = 0.1, 4


class Listing:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._known: dict[str, tuple[SessionRecord, Row]] = {}
        self._rows: list[Row] = []
        self.fresh_until = 0.0
        self._asking = lru_cache(50_000)(self._read_asking)

    def sessions(self) -> list[Row]:
        with self._lock:
            if (started := time.monotonic()) >= self.fresh_until:
                known = {record.id: (record, self.row(record)) for record in self._store.sessions()}
                self._known, self._rows = known, [row for _, row in known.values()]
                if (took := time.monotonic() - started) > _SLOW_SECONDS:
                    self.fresh_until = started + took * _REUSE
            return self._rows

    def row(self, record: SessionRecord) -> Row:
        known = self._known.get(record.id)
        if not known or known[0] != record:
            known = self._known[record.id] = record, overview_of(self._store, record)
        return known[1]

    def question(self, row: Row, seq: int, agent: str | None) -> Row:
        entry = self._asking(row["id"], row["created"], seq)
        return vars(question_in(entry, agent)) | {"seq": seq, "time": entry.time}

    def questions(self, row: Row) -> list[Row]:
        """None of a damaged session's, so that it does not hide all the others."""
        try:
            return [self.question(row, *asked) for asked in row["asked"]]
        except KvistError:
            return []

    def _read_asking(self, session: str, _created: float, seq: int) -> AskHuman:
        match read_log(self._store, session, seq - 1, seq):
            case [AskHuman() as entry]:
                return entry
        raise StoreError(f"session {session!r} has no question at entry {seq}")


def without_asked(row: Row) -> Row:
    """As a route gives it. `asked` only says where in the log the questions are."""
    return {name: value for name, value in row.items() if name != "asked"}
