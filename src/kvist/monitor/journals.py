"""The folded logs that the monitor keeps between requests."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kvist.engine.journal import Journal
from kvist.stores.protocol import SessionRecord, Store

_CACHED_JOURNALS = 8


class JournalCache:
    """Keeps a few folded logs, so that stepping through a long one folds only the new entries."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._kept: list[tuple[tuple[str, float], Journal]] = []

    @contextmanager
    def at(self, record: SessionRecord, seq: int) -> Iterator[Journal]:
        """Lend out a journal that is folded up to entry `seq`.

        A journal is mutable and only moves forward. So it leaves the cache while a thread uses it,
        and one that is already past `seq` is of no use.
        """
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
            self._kept = [*self._kept, (key, journal)][-_CACHED_JOURNALS:]
