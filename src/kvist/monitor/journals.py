"""Lends out the present state of a session, for the routes that read it or steer it."""

from collections.abc import Iterator
from contextlib import contextmanager

from kvist.engine.journal import Journal
from kvist.monitor.log_cache import CachedLog, cached_log
from kvist.stores.protocol import SessionRecord, Store

_IDLE_JOURNALS = 2  # for each session


class JournalCache:
    """Keeps folded logs, so that a request folds only the entries that are new."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @contextmanager
    def at(self, record: SessionRecord, seq: int) -> Iterator[Journal]:
        """Lend out a journal that is folded up to entry `seq`.

        It leaves the cache while it is used, because steering may wait, and readers should not.
        """
        log = cached_log(self._store, record)
        with log.fold(_no_journals) as idle:
            journal = take_nearest(idle, seq) or Journal(self._store, record.id)
        journal.catch_up(until=seq)
        yield journal
        with log.fold(_no_journals) as idle:
            idle[:] = [*idle, journal][-_IDLE_JOURNALS:]


def take_nearest(journals: list[Journal], seq: int) -> Journal | None:
    """A journal only moves forward, so one that is already past entry `seq` is of no use."""
    fitting = [journal for journal in journals if journal.state.length <= seq]
    if nearest := max(fitting, key=lambda journal: journal.state.length, default=None):
        journals.remove(nearest)
    return nearest


def _no_journals(_: CachedLog) -> list[Journal]:
    return []
