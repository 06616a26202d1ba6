"""The side panel's moments: each is an entry with the state around it. Start at `moment_of`.

A fold cannot run backwards. So a step back folds the log again, from memory, and describes the
entries that it passes last. The steps that follow find theirs ready.
"""

from collections import OrderedDict

import msgspec

from kvist.engine.journal import Journal
from kvist.monitor.entries import next_entry_details
from kvist.monitor.journals import take_nearest
from kvist.monitor.log_cache import CachedLog, cached_log
from kvist.stores.protocol import SessionRecord, Store

MOST_BYTES = 8_000_000  # of one session's moments
_NEAR_THE_END = 64  # entries
# A step back describes this many entries, and one more for each `_SHARE` that it must fold.
_FEWEST_READY, _SHARE = 16, 32


def moment_of(store: Store, record: SessionRecord, seq: int, messages: int | None) -> msgspec.Raw:
    """Describe entry `seq`, with the last `messages` messages of its request, or else all."""
    with cached_log(store, record).fold(_Moments) as moments:
        return moments.at(seq, messages, seq > record.length - _NEAR_THE_END)


class _Moments:
    """It has two journals, so that one can follow a run while the other looks at its past."""

    def __init__(self, log: CachedLog) -> None:
        self._log = log
        self._journals: list[Journal] = []
        self._ready: OrderedDict[tuple[int, int | None], msgspec.Raw] = OrderedDict()
        self._size = 0

    def at(self, seq: int, messages: int | None, is_recent: bool) -> msgspec.Raw:
        if (seq, messages) in self._ready:
            self._ready.move_to_end((seq, messages))
            return self._ready[seq, messages]
        log = self._log
        if journal := take_nearest(self._journals, seq - 1):
            journal.take(log.peek(journal.state.length, seq - 1))
        else:
            journal = Journal(log.store, log.session)
            if self._journals:
                self._go_back(journal, seq - 1, messages)
            elif is_recent and not log.size:
                journal.catch_up(until=seq - 1)  # a snapshot may spare it most of the log
            else:
                journal.take(log.read(0, seq - 1))
        moment = self._describe_next(journal, messages)
        furthest = sorted(self._journals, key=lambda other: other.state.length)[-1:]
        self._journals = [*furthest, journal]
        return moment

    def _go_back(self, journal: Journal, until: int, messages: int | None) -> None:
        """Fold up to entry `until`, and describe as many of the last ones as there is room for."""
        lines = self._log.read(0, until)
        wanted, room = _FEWEST_READY + until // _SHARE, MOST_BYTES // 2
        while journal.state.length < until:
            journal.take(lines[journal.state.length : max(until - wanted, 0)])
            if journal.state.length < until:
                size = len(self._describe_next(journal, messages))
                room -= size
                wanted = max(room // size, 0)

    def _describe_next(self, journal: Journal, messages: int | None) -> msgspec.Raw:
        seq = journal.state.length + 1
        [line] = self._log.peek(seq - 1, seq)
        moment = next_entry_details(journal, messages, line)
        self._size += len(moment) - len(self._ready.pop((seq, messages), b""))
        self._ready[seq, messages] = moment
        while self._size > MOST_BYTES and len(self._ready) > 1:
            self._size -= len(self._ready.popitem(last=False)[1])
        return moment
