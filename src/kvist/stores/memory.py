"""A store that lasts as long as its process."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kvist.stores.files import MemoryFiles
from kvist.stores.listing import Listing
from kvist.stores.lock import StoreLock
from kvist.stores.polling import polling
from kvist.stores.protocol import Listener
from kvist.stores.snapshots import MemorySnapshots
from kvist.stores.table_store import Details, Head, TableStore

if TYPE_CHECKING:
    from kvist.stores.artifacts.protocol import Artifacts
    from kvist.stores.programs import ProgramTable
    from kvist.stores.sqlite import MemoryDatabase


class MemoryStore(TableStore):
    def __init__(self) -> None:
        self._lock = StoreLock(_MemoryTables.name)
        self._artifacts: Artifacts | None = None
        self._database: MemoryDatabase | None = None
        self._rows = _MemoryTables(self._lock)
        super().__init__(self._rows)

    def has_news(self, session: str, after: int) -> bool:
        return True

    def listen(self, listener: Listener) -> AbstractContextManager[None]:
        return polling(lambda: self._rows.writes, listener)

    def artifacts(self) -> "Artifacts":
        from kvist.stores.artifacts.sqlite import SqliteArtifacts

        database = self._sqlite()  # it takes the lock too
        with self._lock:
            self._artifacts = self._artifacts or SqliteArtifacts(database)
            return self._artifacts

    def programs(self) -> "ProgramTable":
        from kvist.stores.artifacts.sqlite import SqliteBackend
        from kvist.stores.programs import ProgramTable

        return ProgramTable(SqliteBackend(self._sqlite()))

    def _sqlite(self) -> "MemoryDatabase":
        from kvist.stores.sqlite import MemoryDatabase  # most memory stores never need it

        with self._lock:
            self._database = self._database or MemoryDatabase(self._lock)
            return self._database


@dataclass
class _Row:
    head: Head
    details: Details
    entries: list[bytes] = field(default_factory=list)
    labels: frozenset[str] = frozenset()


class _MemoryListing:
    """It looks at every row, and leaves statuses to the caller."""

    def __init__(self, rows: dict[int, _Row]) -> None:
        self._rows = rows

    def exists(self) -> bool:
        return True

    def add(self, number: int, labels: Sequence[str]) -> None:
        if self._rows[number].labels.issuperset(labels):
            return
        family = {number}
        later = list(itertools.takewhile(lambda other: other >= number, reversed(self._rows)))
        for row in map(self._rows.__getitem__, reversed(later)):
            if not family.isdisjoint((row.head.number, row.head.base, row.details.parent)):
                family.add(row.head.number)
                row.labels = row.labels.union(labels if row.head.id else ())

    def inherit(self, number: int, parent: int) -> None:
        self._rows[number].labels = self._rows[parent].labels

    def forget(self, number: int) -> None:
        self._rows[number].labels = frozenset()

    def labels(self, number: int) -> Sequence[str]:
        return list(row.labels) if (row := self._rows.get(number)) else []

    def newest(
        self, labels: Sequence[str], status: str | None, before: int, limit: int
    ) -> Sequence[int]:
        rows = (row for number, row in reversed(self._rows.items()) if number < before)
        found = (row.head.number for row in rows if row.head.id and row.labels.issuperset(labels))
        return list(itertools.islice(found, limit))

    def likely_ids(self, wrong: str) -> Sequence[str]:
        return [row.head.id for row in reversed(self._rows.values()) if row.head.id]


class _MemoryTables:
    name = ":memory:"

    def __init__(self, lock: StoreLock) -> None:
        self._lock = lock
        self.writes = 0
        self.files, self.snapshots = MemoryFiles(), MemorySnapshots()
        self._numbers = itertools.count(1)
        self._rows: dict[int, _Row] = {}
        self._by_id: dict[str | None, _Row] = {}
        self.listing: Listing = _MemoryListing(self._rows)

    def now(self) -> float:
        return time.time()

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[None]:
        with self._lock:
            self.writes += write
            yield

    def heads(self) -> list[Head]:
        return [row.head for row in reversed(self._by_id.values())]

    def head(self, session: str) -> Head | None:
        return row.head if (row := self._by_id.get(session)) else None

    def head_by_number(self, number: int) -> Head | None:
        return row.head if (row := self._rows.get(number)) else None

    def details(self, number: int) -> Details:
        return self._rows[number].details

    def insert(
        self, session: str, base: int | None, shared: int, length: int, rest: Details
    ) -> int:
        head = Head(next(self._numbers), session, base, shared, length)
        self._rows[head.number] = self._by_id[session] = _Row(head, rest)
        return head.number

    def update(self, number: int, **fields: Any) -> None:
        row = self._rows[number]
        if "id" in fields:  # it is only ever set to None, on removal
            self._by_id.pop(row.head.id, None)
        row.head = row.head._replace(**{k: fields.pop(k) for k in Head._fields if k in fields})
        row.details = row.details._replace(**fields)

    def delete(self, number: int) -> None:
        self._by_id.pop(self._rows.pop(number).head.id, None)

    def longest_shared(self, number: int) -> int:
        return max((r.head.shared for r in self._rows.values() if r.head.base == number), default=0)

    def last(self, head: Head) -> int:
        return head.shared + len(self._rows[head.number].entries)

    def entries(self, number: int, after: int, until: int) -> list[bytes]:
        row = self._rows[number]
        return row.entries[after - row.head.shared : until - row.head.shared]

    def append(self, number: int, after: int, entries: Sequence[bytes]) -> None:
        self._rows[number].entries += entries

    def truncate(self, head: Head, after: int) -> None:
        del self._rows[head.number].entries[max(after - head.shared, 0) :]

    def close(self) -> None:
        self._lock.close()
