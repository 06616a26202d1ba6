"""Recent folds, so that moving forward in a long log reads only what is new."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kvist.engine.journal import Journal
from kvist.stores.protocol import SessionRecord, Store

_KEPT_FOLDS = 8


class Folds:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._kept: list[tuple[tuple[str, float], Journal]] = []

    @contextmanager
    def at(self, record: SessionRecord, seq: int) -> Iterator[Journal]:
        key = record.id, record.created  # an id can be used again after a removal
        with self._lock:
            fitting = [
                kept for kept in self._kept if kept[0] == key and kept[1].state.length <= seq
            ]
            kept = max(fitting, key=lambda kept: kept[1].state.length, default=None)
            if kept:
                self._kept.remove(kept)
        journal = kept[1] if kept else Journal(self._store, record.id)
        journal.catch_up(until=seq)
        yield journal
        with self._lock:
            self._kept = [*self._kept, (key, journal)][-_KEPT_FOLDS:]
