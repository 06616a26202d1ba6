"""The rules of a store, written once for memory, SQLite and Postgres.

`TableStore` holds the rules, and a `Tables` supplies the rows. Each method checks first and writes
last, so a refusal has nothing to roll back.

**Leases.** If two drivers ran one session, both would call its tools. So a driver first takes the
session's lease. The lease expires, or a crashed driver would block its session for good. But a
driver that was only frozen may wake up after another has taken over, and no clock can prevent
that. So each `acquire` returns a new *epoch* (a fencing token), and `commit` refuses any other.
A driver commits a tool call before it runs the tool, so a replaced driver starts nothing more.

Only the epoch decides who may write. Expiry only decides when someone else may take over, so an
expired lease that no one has taken still commits. The epoch includes the session's number, which
is never reused, so the driver of a removed session cannot write to a new one with the same id.

A restart should not have to wait for a dead process's lease to expire. So the lease records its
process, and counts as free when that process is certainly dead (see `lease_holder.py`).

**Forks.** A fork copies nothing, so it costs the same however long the log is. Its row says that
entries 1 to `shared` are read from session `base`, and it stores only what follows. `base` is the
session that wrote entry `shared`, which need not be the parent:

    A          1 2 3 4 5
    B of A@4   . . . . 5 6      base A, shared 4
    C of B@2   . . 3            base A, shared 2

That keeps chains short, and lets B be erased without touching C. Entries never change, so sharing
is safe until a removal. Removing A erases only entry 5. Its row stays, without an id, to hold
entries 1 to 4, and goes when the last fork that needs it does.
"""

import json
import math
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeVar
from weakref import WeakSet

from kvist.errors import KvistError, SessionBusyError, StoreError, nearest, unknown
from kvist.stores.files import FileTables, StoredFile
from kvist.stores.labels import labels_of
from kvist.stores.lease_holder import LeaseHolder, this_process
from kvist.stores.listing import NEWEST_IDS, Listing, SqlListing
from kvist.stores.protocol import Append, Outcome, SessionRecord, Steering
from kvist.stores.snapshots import Snapshot, SnapshotRow, SnapshotTable
from kvist.values import Json

# `session number * STRIDE + count` is unique in a store. Entry keys and epochs are built that way.
STRIDE = 2**32

_T = TypeVar("_T")


def checksum(key: int, body: bytes) -> int:
    """A CRC that covers the key too, so that an intact entry in the wrong place is noticed."""
    return zlib.crc32(body, zlib.crc32(key.to_bytes(8)))


class Head(NamedTuple):
    """The part of a session's row that says where its entries are, and who may add to them.

    Attributes:
        number: The row's key, which is never reused.
        id: None for a removed session that is kept because forks share its entries.
        base: The number of the session that entries 1 to `shared` are read from.
        length: Exact without a `holder`. With one it is a lower bound, so that most commits need
            not update the row.
        leases: How many leases have been given out.
        holder: The process that holds the lease, as JSON, or None once it is released.
        expires: When others may take the lease.
    """

    number: int
    id: str | None
    base: int | None
    shared: int
    length: int
    leases: int = 0
    holder: str | None = None
    expires: float = 0.0

    @property
    def epoch(self) -> int:
        return self.number * STRIDE + self.leases


class Details(NamedTuple):
    """The rest of a session's row. `parent` is a number; `summary` and `origin` are JSON."""

    parent: int | None
    inherited: int
    created: float
    updated: float
    summary: str
    origin: str


class Tables(Protocol):
    """The rows under a `TableStore`. All but `now` and `close` is called inside `transaction`."""

    name: str
    listing: Listing

    @property
    def files(self) -> FileTables: ...

    @property
    def snapshots(self) -> SnapshotTable: ...

    def now(self) -> float:
        """The time, on a clock that all users of the store share."""

    def transaction(self, *, write: bool, sync: bool = True) -> AbstractContextManager[object]:
        """Give one consistent view. A write is durable at its end, and until then no one else can
        write to a session whose head it has read.

        Without `sync`, a power failure before the next write may lose it. That is good enough for
        a lease, and for a session that has no entry yet.
        """

    def heads(self) -> list[Head]:
        """The heads of all sessions that are not removed."""

    def head(self, session: str) -> Head | None: ...

    def head_by_number(self, number: int) -> Head | None: ...

    def details(self, number: int) -> Details: ...

    def insert(
        self, session: str, base: int | None, shared: int, length: int, rest: Details
    ) -> int:
        """Add a row, under a number that was never used before."""

    def update(self, number: int, **fields: str | float | None) -> None:
        """Set fields of `Head` and `Details`."""

    def delete(self, number: int) -> None: ...

    def longest_shared(self, number: int) -> int:
        """The greatest `shared` among the sessions with this base, or 0."""

    def last(self, head: Head) -> int:
        """The number of the session's last entry, even a damaged one. At least `head.length`."""

    def entries(self, number: int, after: int, until: int) -> list[bytes]:
        """A range of the session's own entries, cut short before a damaged or missing one."""

    def append(self, number: int, after: int, entries: Sequence[bytes]) -> None: ...

    def truncate(self, head: Head, after: int) -> None:
        """Erase the session's own entries that follow `after`."""

    def close(self) -> None: ...


class Cache(Protocol):
    """Something in this process that holds sessions' data, and must not once they are removed."""

    def drop(self, id: str, /) -> None: ...


class TableStore:
    """The logs and leases of a `Store`, on any `Tables`. `Store` documents the methods."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.caches: WeakSet[Cache] = WeakSet()
        # Leases that were released when the database could not record it, as on a full disk.
        self._abandoned: set[int] = set()
        self._has_listing = False

    def sessions(self) -> list[SessionRecord]:
        with self._tables.transaction(write=False):
            records = [self._record(head) for head in self._tables.heads()]
        return sorted(records, key=lambda record: record.updated, reverse=True)

    def find(self, session: str) -> SessionRecord | None:
        with self._tables.transaction(write=False):
            head = self._tables.head(session)
            return self._record(head) if head else None

    def create(
        self, record: SessionRecord, entries: Sequence[bytes] = (), files: Sequence[StoredFile] = ()
    ) -> bool:
        tables = self._tables
        with tables.transaction(write=True, sync=bool(entries or record.parent)):
            if tables.head(record.id):
                return False
            parent, base, shared = None, None, 0
            if record.parent is not None:
                head, shared = self._require(record.parent), record.inherited
                length = self._length(head)
                if not 0 <= shared <= length:
                    raise KvistError(
                        f"cannot fork session {head.id!r} at entry {shared}: it has {length}"
                    )
                parent = head.number
                base = _writer_of(tables, head, shared) if shared else None
            now = self._tables.now()
            summary, origin = json.dumps(record.summary), json.dumps(record.origin)
            details = Details(parent, record.inherited, now, now, summary, origin)
            number = tables.insert(record.id, base, shared, shared + len(entries), details)
            tables.files.add(number, files)
            tables.append(number, shared, entries)
            if parent and tables.listing.exists():
                tables.listing.inherit(number, parent)
            self._label(number, record.summary)
            return True

    def read(self, session: str, after: int = 0, until: int | None = None) -> list[bytes]:
        with self._tables.transaction(write=False):
            head = self._tables.head(session)
            if head is None:
                return []
            length = self._length(head)
            after, until = max(after, 0), length if until is None else min(until, length)
            return _read(self._tables, head, after, until) if after < until else []

    def add_files(self, session: str, files: Sequence[StoredFile]) -> None:
        with self._tables.transaction(write=True):
            self._tables.files.add(self._require(session).number, files)

    def read_file(self, session: str, sha256: str) -> bytes | None:
        tables = self._tables
        with tables.transaction(write=False):
            head = tables.head(session)
            for link, _, until in _spans(tables, head, 0, STRIDE) if head else ():
                if (seq := tables.files.claimed_at(link.number, sha256)) and seq <= until:
                    return tables.files.data(sha256)
            return None

    def snapshot(self, session: str) -> Snapshot | None:
        """The latest that is intact and of this very log. A fork may use one of its base's."""
        tables = self._tables
        with tables.transaction(write=False):
            head = tables.head(session)
            for link, _, until in _spans(tables, head, 0, STRIDE) if head else ():
                row = tables.snapshots.get(link.number)
                if row and row.seq <= until and (entry := self._entry(link, row.seq)):
                    snapshot = Snapshot(row.seq, entry, row.body)
                    if row == _row_of(link, snapshot):
                        return snapshot
            return None

    def save_snapshot(self, session: str, snapshot: Snapshot) -> bool:
        """False if the session was removed meanwhile, or the store has no table for it."""
        with self._tables.transaction(write=True, sync=False):
            head = self._tables.head(session)
            if not head or self._entry(head, snapshot.seq) != snapshot.entry:
                return False
            return self._tables.snapshots.put(head.number, _row_of(head, snapshot))

    def acquire(self, session: str, seconds: float) -> int:
        with self._tables.transaction(write=True, sync=False):
            head = self._require(session)
            self._refuse_if_driven(head)
            self._tables.update(
                head.number,
                leases=head.leases + 1,
                holder=this_process().dump(),
                expires=self._tables.now() + seconds,
            )
            return head.epoch + 1

    def commit(self, appends: Sequence[Append]) -> list[Outcome]:
        try:
            with self._tables.transaction(write=True):
                return self._write(appends)
        except StoreError:
            self._abandoned.update(append.epoch for append in appends if append.hold == 0)
            raise

    def steer(self, session: str, after: int, decide: Steering) -> None:
        tables = self._tables
        with tables.transaction(write=True):
            head = self._require(session)
            length = self._length(head)
            if after > length:
                raise _damaged(tables, head, length + 1)
            entries, summary = decide(_read(tables, head, max(after, 0), length))
            tables.update(
                head.number,
                length=length + len(entries),
                updated=self._tables.now(),
                summary=json.dumps(summary),
            )
            tables.append(head.number, length, entries)
            self._label(head.number, summary)

    def remember(self, session: str, origin: dict[str, Json]) -> None:
        with self._tables.transaction(write=True):
            self._tables.update(self._require(session).number, origin=json.dumps(origin))

    def remove(self, session: str) -> None:
        with self._tables.transaction(write=True):
            head = self._require(session)
            self._refuse_if_driven(head)
            is_fresh = self._tables.now() - self._tables.details(head.number).updated < 0.002
            if self._tables.listing.exists():
                self._tables.listing.forget(head.number)
            self._tables.snapshots.delete(head.number)
            _erase(self._tables, head)
        for cache in list(self.caches):
            cache.drop(session)
        if is_fresh:  # readers tell a new log with this id from the old one by its entries' times
            time.sleep(0.002)

    def close(self) -> None:
        self._tables.close()

    def has_listing(self) -> bool:
        """Whether `newest` and `labels` can be used."""
        self._has_listing = self._has_listing or self.reading(self._tables.listing.exists)
        return self._has_listing

    def newest(
        self, labels: Sequence[str], status: str | None, before: int, limit: int
    ) -> list[tuple[int, SessionRecord | None]]:
        """As `Listing.newest`, with records. One that has just been removed has none."""
        numbers = self.reading(lambda: self._tables.listing.newest(labels, status, before, limit))
        records = self.records(numbers) if numbers else {}
        return [(number, records.get(number)) for number in numbers]

    def labels(self, number: int) -> Sequence[str]:
        return self.reading(lambda: self._tables.listing.labels(number))

    def sql_listing(self) -> SqlListing | None:
        """The database's indexes, if it has them. Use them inside `reading`."""
        listing = self._tables.listing
        return listing if isinstance(listing, SqlListing) and self.has_listing() else None

    def likely_ids(self, wrong: str) -> list[str]:
        return list(self.reading(lambda: self._tables.listing.likely_ids(wrong)))

    def reading(self, work: Callable[[], _T]) -> _T:
        with self._tables.transaction(write=False):
            return work()

    def records(self, numbers: Sequence[int]) -> dict[int, SessionRecord]:
        with self._tables.transaction(write=False):
            heads = map(self._tables.head_by_number, numbers)
            return {head.number: self._record(head) for head in heads if head and head.id}

    def _label(self, number: int, summary: dict[str, Json]) -> None:
        if (metadata := summary.get("metadata")) and self._tables.listing.exists():
            self._tables.listing.add(number, labels_of(metadata))

    def _write(self, appends: Sequence[Append]) -> list[Outcome]:
        outcomes, accepted = self._check_appends(appends)
        for number, append in accepted:
            self._apply(number, append)
        return outcomes

    def _check_appends(
        self, appends: Sequence[Append]
    ) -> tuple[list[Outcome], list[tuple[int, Append]]]:
        """The outcome of each append, and the accepted ones with their sessions' numbers."""
        outcomes: list[Outcome] = []
        accepted: list[tuple[int, Append]] = []
        lengths: dict[int, int] = {}  # as the appends accepted so far will leave them
        ended: set[int] = set()
        for append in appends:
            head = self._tables.head(append.session)
            if not head or not head.holder or head.epoch != append.epoch or head.number in ended:
                outcomes.append("replaced")
                continue
            length = lengths.get(head.number) or self._tables.last(head)
            if length < append.after:
                raise _damaged(self._tables, head, length + 1)
            if length > append.after:
                outcomes.append("behind")
                continue
            outcomes.append("committed")
            accepted.append((head.number, append))
            lengths[head.number] = length + len(append.entries)
            if append.hold == 0:
                ended.add(head.number)
        return outcomes, accepted

    def _apply(self, number: int, append: Append) -> None:
        fields: dict[str, str | float | None] = {}
        if append.summary is not None:
            fields["summary"] = json.dumps(append.summary)
        if append.hold == 0:
            fields["holder"] = None
        elif append.hold is not None:
            fields["expires"] = self._tables.now() + append.hold
            self._abandoned.discard(append.epoch)
        if fields:
            length = append.after + len(append.entries)
            self._tables.update(number, length=length, updated=self._tables.now(), **fields)
        self._tables.append(number, append.after, append.entries)

    def _require(self, session: str) -> Head:
        if head := self._tables.head(session):
            return head
        raise KvistError(unknown_session(session, self._tables.listing.likely_ids(session)))

    def _length(self, head: Head) -> int:
        return self._tables.last(head) if head.holder else head.length

    def _entry(self, head: Head, seq: int) -> bytes | None:
        is_there = 0 < seq <= self._length(head)
        return _read(self._tables, head, seq - 1, seq)[0] if is_there else None

    def _driver(self, head: Head) -> LeaseHolder | None:
        """The process that holds the lease, or None if the lease is free to take."""
        if not head.holder or head.expires <= self._tables.now() or head.epoch in self._abandoned:
            return None
        holder = LeaseHolder.parse(head.holder)
        return None if holder.is_dead() else holder

    def _refuse_if_driven(self, head: Head) -> None:
        if driver := self._driver(head):
            raise SessionBusyError(
                f"session {head.id!r} is being run by {driver}; "
                f"its lease ends in {math.ceil(head.expires - self._tables.now())} s unless renewed"
            )

    def _record(self, head: Head) -> SessionRecord:
        details = self._tables.details(head.number)
        parent = self._tables.head_by_number(details.parent) if details.parent else None
        return self._record_of(head, details, parent.id if parent else None)

    def _record_of(self, head: Head, details: Details, parent: str | None) -> SessionRecord:
        driven = self._driver(head) is not None
        return SessionRecord(
            id=head.id or "",
            length=self._length(head),
            created=details.created,
            updated=details.updated,
            parent=parent,
            inherited=details.inherited,
            summary=_json_object(details.summary),
            origin=_json_object(details.origin),
            driven=driven,
            lapsed=bool(head.holder) and not driven and head.epoch not in self._abandoned,
        )


def _row_of(head: Head, snapshot: Snapshot) -> SnapshotRow:
    """Its checksum fails in any other session, and in any other log."""
    seq, entry, body = snapshot
    return SnapshotRow(seq, zlib.crc32(body, checksum(head.number * STRIDE + seq, entry)), body)


def _json_object(text: str) -> dict[str, Json]:
    """A damaged summary or origin reads as empty: neither is part of the log."""
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _damaged(tables: Tables, head: Head, seq: int) -> StoreError:
    return StoreError(f"{tables.name}: entry {seq} of session {head.id!r} is damaged or missing")


def _read(tables: Tables, head: Head, after: int, until: int) -> list[bytes]:
    """Entries `after + 1` to `until`, gathered along the chain of bases. All must exist."""
    log: list[bytes] = []
    for link, start, stop in reversed(list(_spans(tables, head, after, until))):
        if start == after + len(log):
            log += tables.entries(link.number, start, stop)
    if after + len(log) < until:
        raise _damaged(tables, head, after + len(log) + 1)
    return log


def _writer_of(tables: Tables, head: Head, seq: int) -> int:
    """The number of the session that holds entry `seq` of this one."""
    for link, _, _ in _spans(tables, head, seq - 1, seq):
        return link.number
    raise _damaged(tables, head, seq)


def _erase(tables: Tables, head: Head) -> None:
    """Erase the session, and any removed bases that were kept for it, except what forks share."""
    for link in _chain(tables, head):
        if link is not head and link.id is not None:
            return
        keep = tables.longest_shared(link.number)
        tables.truncate(link, keep)
        tables.files.truncate(link.number, keep)
        if keep:
            tables.update(link.number, id=None, length=keep, holder=None, summary="{}", origin="{}")
            return
        tables.delete(link.number)


def _spans(tables: Tables, head: Head, after: int, until: int) -> Iterator[tuple[Head, int, int]]:
    """Each session's part of a range, the last part first."""
    for link in _chain(tables, head):
        if until <= after:
            return
        if link.shared < until:
            yield link, max(after, link.shared), until
            until = link.shared


def _chain(tables: Tables, head: Head) -> Iterator[Head]:
    """The session, its base, that one's base, and so on."""
    link: Head | None = head
    while link:
        yield link
        # A base always has a lower number than its fork, so even a damaged row cannot cause a loop.
        link = tables.head_by_number(link.base) if link.base and link.base < link.number else None


def unknown_session(wrong: str, likely: Sequence[str], what: str = "session") -> str:
    """The message for an id that does not exist. It offers a choice only from all that do."""
    if len(likely) < NEWEST_IDS:
        return unknown(what, wrong, likely)
    close = nearest(wrong, likely)
    return f"unknown {what} {wrong!r}" + (f"; did you mean {close!r}?" if close else "")


def removed_or_replaced(name: str) -> StoreError:
    return StoreError(f"{name}: the store was removed or replaced while it was open")


def refuse_newer(version: int, newest: int, name: str) -> None:
    if version > newest:
        raise StoreError(
            f"{name}: the store has format {version}, and this Kvist reads up to format "
            f"{newest}; upgrade Kvist"
        )
