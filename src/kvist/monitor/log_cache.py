"""What the monitor keeps of each log between requests. Start at `cached_log`.

A log only grows, so what was worked out from its start stays true. Each view of a log is an object
that takes in the new entries when it is next asked. Any of them can be thrown away at any time.

A *fold* is as large as its log, so only a few sessions have them. A *note* is small, so that every
session of a large tree can have one.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

from kvist.core.entries import AnyEntry
from kvist.engine.journal import read_entry
from kvist.errors import StoreError
from kvist.stores.protocol import SessionRecord, Store

MOST_NOTED = 2000  # sessions; more than the largest tree shows
MOST_FOLDED = 8  # sessions
MOST_BYTES = 64_000_000  # of their entries
_ALWAYS_FOLDED = 2  # however long they are, since a comparison needs two
_SWEEP_SECONDS, _SWEEP_REST = 1.0, 20  # a slow sweep rests that many times as long as it took

_EMPTY = 0, 0
_View = TypeVar("_View")


@dataclass
class _Slot:
    view: Any = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class _Lines:
    """The start of a log, as stored. Entries are only appended, so a reader needs no lock."""

    lines: list[bytes] = field(default_factory=list)
    size: int = 0


class CachedLog:
    """One session's views, each under the class that makes it.

    An id can be used again, and a store can be put back to an earlier day. So a log is known by
    when its session was created, and by the number and the hash of the `last` entry seen in it.
    """

    def __init__(self, store: Store, record: SessionRecord) -> None:
        self.store, self.session, self.created = store, record.id, record.created
        self.last = _EMPTY
        self._notes: dict[object, _Slot] = {}
        self._folds: dict[object, _Slot] = {}

    def note(self, kind: Callable[["CachedLog"], _View]) -> AbstractContextManager[_View]:
        """Lend a small view to one thread at a time."""
        return self._lent(self._notes, kind)

    @contextmanager
    def fold(self, kind: Callable[["CachedLog"], _View]) -> Iterator[_View]:
        """Lend a large view to one thread at a time."""
        try:
            with self._lent(self._folds, kind) as view:
                yield view
        finally:
            _cache().make_room_for(self)

    def drop_folds(self) -> None:
        self._folds = {}

    def drop_all(self) -> None:
        self._notes, self._folds = {}, {}

    @property
    def size(self) -> int:
        return self._kept.size

    def read(self, after: int, until: int) -> list[bytes]:
        """As `Store.read`. It keeps the log up to `until`, for the next view that needs it."""
        if after >= until:
            return []
        with self.fold(_no_lines) as kept:
            new = self._fetch(len(kept.lines), until)
            kept.lines += new
            kept.size += sum(map(len, new))
            return kept.lines[after:until]

    def peek(self, after: int, until: int) -> list[bytes]:
        """As `read`, but it does not begin to keep a log, or read what comes before `after`."""
        kept = len(self._kept.lines)
        return self.read(after, until) if kept and after <= kept else self._fetch(after, until)

    def entries(self, until: int) -> list[AnyEntry]:
        """The log up to `until`, decoded."""
        with self.fold(_no_entries) as log:
            lines = enumerate(self.read(len(log), until), len(log) + 1)
            log += [read_entry(self.session, seq, line) for seq, line in lines]
            return log[:until]

    def is_unchanged(self) -> bool:
        last = self.last
        return _fingerprint(self.store, self.session, last[0]) == last

    @property
    def _kept(self) -> _Lines:
        slot = self._folds.get(_no_lines)
        return (slot and slot.view) or _Lines()

    def _fetch(self, after: int, until: int) -> list[bytes]:
        if after >= until:
            return []
        lines = self.store.read(self.session, after, until)
        if len(lines) < until - after or not self.is_unchanged():
            raise StoreError(f"session {self.session!r} was removed or replaced while it was read")
        return lines

    @contextmanager
    def _lent(
        self, slots: dict[object, _Slot], kind: Callable[["CachedLog"], _View]
    ) -> Iterator[_View]:
        slot = slots.setdefault(kind, _Slot())
        with slot.lock:
            if slot.view is None:
                slot.view = kind(self)
            try:
                yield slot.view
            except BaseException:
                slot.view = None  # it may be half done
                self.drop_folds()  # a damaged entry must be read again, in case it is mended
                raise


def _no_lines(_: CachedLog) -> _Lines:
    return _Lines()


def _no_entries(_: CachedLog) -> list[AnyEntry]:
    return []


class _Cache:
    """The logs that were used last. Each holds on to its store, whose `id` so stays its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._logs: OrderedDict[tuple[int, str], CachedLog] = OrderedDict()
        self._folded: list[CachedLog] = []

    def find(self, store: Store, record: SessionRecord) -> CachedLog:
        key = id(store), record.id
        with self._lock:
            log = self._logs.get(key)
        try:
            # In this order: if the old entry is still there, the new one is of the same log.
            last = _fingerprint(store, record.id, record.length)
            if log and (
                log.created != record.created or not (log.last == last or log.is_unchanged())
            ):
                self._drop(log)
        except StoreError:
            last = None
        if not last:  # nothing vouches for this log, so it serves one request
            return CachedLog(store, record)
        with self._lock:
            log = self._logs.get(key)
            if not log or log.created != record.created:
                log = self._logs[key] = CachedLog(store, record)
            log.last = max(log.last, last)
            self._logs.move_to_end(key)
            oldest = next(iter(self._logs.values())) if len(self._logs) > MOST_NOTED else None
        if oldest:
            self._drop(oldest)
        return log

    def make_room_for(self, log: CachedLog) -> None:
        with self._lock:
            self._folded = folded = [other for other in self._folded if other is not log]
            if self._is_kept(log):
                folded.append(log)
            while len(folded) > MOST_FOLDED or (
                len(folded) > _ALWAYS_FOLDED and sum(one.size for one in folded) > MOST_BYTES
            ):
                folded.pop(0).drop_folds()

    def sweep(self, store: Store) -> None:
        with self._lock:
            logs = [log for log in self._logs.values() if log.store is store]
        for log in logs:
            with suppress(StoreError):  # one that is damaged must not keep the others
                record = store.find(log.session)
                if not record or record.created != log.created:
                    self._drop(log)

    def _is_kept(self, log: CachedLog) -> bool:
        return self._logs.get((id(log.store), log.session)) is log

    def _drop(self, log: CachedLog) -> None:
        with self._lock:
            if self._is_kept(log):
                del self._logs[id(log.store), log.session]
            self._folded = [other for other in self._folded if self._is_kept(other)]
        log.drop_all()


def _fingerprint(store: Store, session: str, seq: int) -> tuple[int, int] | None:
    if not seq:
        return _EMPTY
    lines = store.read(session, seq - 1, seq)
    return (seq, hash(lines[0])) if lines else None


@lru_cache(maxsize=1)  # with a size, so that `remove_sessions` clears it
def _cache() -> _Cache:
    return _Cache()


def cached_log(store: Store, record: SessionRecord) -> CachedLog:
    """What is kept of a session. Ask it for no entry past `record.length`."""
    return _cache().find(store, record)


@contextmanager
def sweeping(store: Store) -> Iterator[None]:
    """Drop what is kept of a session soon after any process removes it."""
    changed, stopped = threading.Event(), threading.Event()

    def follow() -> None:
        took = 0.0
        while not stopped.wait(max(_SWEEP_SECONDS, took * _SWEEP_REST)):
            began = time.monotonic()
            if changed.is_set():
                changed.clear()
                _cache().sweep(store)
            took = time.monotonic() - began

    threading.Thread(target=follow, daemon=True).start()
    try:
        with store.listen(lambda _: changed.set()):
            yield
    finally:
        stopped.set()
