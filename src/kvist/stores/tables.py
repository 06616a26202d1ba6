"""What a medium supplies for `TableStore` to make a store of it: rows, and no rules."""

import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

# A session's number times this, plus a count, is unique in the store: an entry's key, an epoch.
STRIDE = 2**32


def checksum(key: int, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(key.to_bytes(8)))


class Head(NamedTuple):
    """Where a session's entries are, and who may add to them.

    Entries 1 to `shared` are those of session number `base`, which itself wrote the last of them.
    A removed session has no `id`, and stays for as long as it is some fork's base. `length` is
    exact without a `holder`; with one it is a lower bound, which spares most commits a write.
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
    """All methods but `now` and `close` are called inside `transaction`."""

    name: str

    def now(self) -> float:
        """The time, on a clock that all users of the store share."""
        ...

    def transaction(self, *, write: bool, sync: bool = True) -> AbstractContextManager[object]:
        """One consistent view. A write is durable at its end, and until then no one else
        writes to a session whose head it has read.

        Without `sync`, it may be lost if the power fails on all of the store's users before the
        next write. That does for a lease, and for a session that has no entry yet.
        """
        ...

    def heads(self) -> list[Head]:
        """Those of all sessions that are not removed."""
        ...

    def head(self, session: str) -> Head | None: ...

    def numbered(self, number: int) -> Head | None: ...

    def details(self, number: int) -> Details: ...

    def insert(
        self, session: str, base: int | None, shared: int, length: int, rest: Details
    ) -> int:
        """Add a row, under a number that was never used before."""
        ...

    def update(self, number: int, **fields: str | float | None) -> None:
        """Set fields of `Head` and `Details`."""
        ...

    def delete(self, number: int) -> None: ...

    def most_shared(self, number: int) -> int:
        """The greatest `shared` among the sessions with this base, or 0."""
        ...

    def last(self, head: Head) -> int:
        """The number of the session's last entry, sound or not, and at least `head.length`."""
        ...

    def entries(self, number: int, after: int, until: int) -> list[bytes]:
        """A range of the session's own entries, cut short before a damaged or missing one."""
        ...

    def append(self, number: int, after: int, entries: Sequence[bytes]) -> None: ...

    def truncate(self, head: Head, after: int) -> None:
        """Erase the session's own entries that follow `after`."""
        ...

    def close(self) -> None: ...
