"""A store in one SQLite file, which many processes on a machine can share.

`SqliteStore` adds fast paths to the rules of `TableStore`. A driver's usual commit is a single
INSERT whose constraints check the lease. If that fails for any reason, the general path runs and
finds out why, so a fast path never has to explain an error.

`SqliteFile` owns the connection, and `_SqliteTables` adds the queries.
"""

import json
import math
import os
import sqlite3
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from kvist.stores import migrations
from kvist.stores.artifacts.protocol import Artifacts
from kvist.stores.artifacts.sqlite import SqliteArtifacts, SqliteBackend
from kvist.stores.files import SqlFiles
from kvist.stores.listing import IS_ASKED, Listing, SqlListing
from kvist.stores.lock import StoreLock
from kvist.stores.polling import polling
from kvist.stores.programs import ProgramTable
from kvist.stores.protocol import Append, Listener, Outcome
from kvist.stores.search.index import IndexedStore
from kvist.stores.search.sqlite import SqliteWords
from kvist.stores.snapshots import SqlSnapshots
from kvist.stores.sqlite_file import SqliteFile, Statement, error_code
from kvist.stores.table_store import STRIDE, Details, Head, checksum

_HEADS = f"SELECT {', '.join(Head._fields)} FROM sessions"
_DETAILS = ", ".join(Details._fields)
_ENTRIES = "SELECT key, crc, CAST(body AS BLOB) FROM entries"
_LENGTH = f"""coalesce((
    SELECT max(entries.key) % {STRIDE} FROM entries
    WHERE entries.key > number * {STRIDE} + length AND entries.key < (number + 1) * {STRIDE}
), length)"""
_NOTHING_NEW = f"SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = ? AND ? < {_LENGTH})"
_LENGTHS = f"""SELECT json_group_object(sessions.id, {_LENGTH})
    FROM json_each(?) AS asked CROSS JOIN sessions ON sessions.id = asked.value"""
# The fast path lets constraints do the checks. If the lease or the previous entry is gone, the
# checksum is NULL. If someone else has appended, the key is taken. Either way the insert fails.
_IF_LEASED = """(?, (
    SELECT ? FROM sessions WHERE number = ? AND leases = ? AND holder IS NOT NULL
        AND EXISTS (SELECT 1 FROM entries WHERE key = ?)
), CAST(? AS TEXT))"""
_MAX_FAST_ENTRIES = 8
_FAST_APPENDS = [
    f"INSERT INTO entries VALUES {_IF_LEASED}{', (?, ?, CAST(? AS TEXT))' * more}"
    for more in range(_MAX_FAST_ENTRIES)
]


class SqliteStore(IndexedStore):
    """Opens the store at `path`, and creates it and its folders if need be."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()
        self._file = _SqliteTables(self.path)
        self.hurry = self._file.patience.hurry
        super().__init__(self._file, self._file.words)

    def read(self, session: str, after: int = 0, until: int | None = None) -> list[bytes]:
        return super().read(session, after, until) if self.has_news(session, after) else []

    def has_news(self, session: str, after: int) -> bool:
        return not self._file.try_query(_NOTHING_NEW, session, after)

    def news_of(self, looks: Sequence[tuple[str, int]]) -> list[bool]:
        """`has_news` for many sessions, in one query."""
        rows = self._file.try_query(_LENGTHS, json.dumps([session for session, _ in looks]))
        lengths = json.loads(rows[0][0]) if rows else {}
        return [lengths.get(session, math.inf) > after for session, after in looks]

    def commit(self, appends: Sequence[Append]) -> list[Outcome]:
        fast = _fast_append(appends[0]) if len(appends) == 1 else None
        return ["committed"] if fast and self._file.try_commit(fast) else super().commit(appends)

    def _write(self, appends: Sequence[Append]) -> list[Outcome]:
        """One by one, so that an append which needs the general path takes no other with it."""
        outcomes: list[Outcome] = []
        for append in appends:
            is_done = (fast := _fast_append(append)) and self._file.try_insert(fast)
            outcomes += ["committed"] if is_done else super()._write([append])
        return outcomes

    def remove(self, session: str) -> None:
        super().remove(session)
        self._erase_removed()

    def _erase_removed(self) -> None:
        if not self._file.is_putting_off_erasing:
            self._file.words.erase_removed()
        self._file.erase_removed()

    @contextmanager
    def removing_several(self) -> Iterator[None]:
        """Overwrite as `remove` does, but only once: each time rewrites the index of words."""
        try:
            with self._file.putting_off_erasing():
                yield
        finally:
            self._erase_removed()

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Overwrite what this thread removes meanwhile once, at the end, whatever the store's size.

        It does so even if nothing was removed, since a crash may have come just before this step.
        """
        with self._file.putting_off_erasing():
            yield
        self._file.words.merge_all()
        self._file.erase_thoroughly()

    def listen(self, listener: Listener) -> AbstractContextManager[None]:
        return polling(self._file.version, listener)

    def artifacts(self) -> Artifacts:
        return SqliteArtifacts(self._file)

    def programs(self) -> ProgramTable:
        return ProgramTable(SqliteBackend(self._file))


def _fast_append(append: Append) -> Statement | None:
    """A driver's usual commit as one statement, or None if it needs the general path."""
    _, epoch, after, entries, summary, hold = append
    if summary is not None or hold is not None or not 0 < len(entries) <= _MAX_FAST_ENTRIES:
        return None
    number, leases = divmod(epoch, STRIDE)
    values: list[object] = []
    for key, body in enumerate(entries, (last := number * STRIDE + after) + 1):
        values += key, checksum(key, body), body
    values[2:2] = number, leases, last
    return _FAST_APPENDS[len(entries) - 1], values


class _SqliteListing(SqlListing):
    _AMONG = _AMONG_IDS = "IN (SELECT value FROM json_each(?))"

    def exists(self) -> bool:
        return bool(self._run("SELECT 1 FROM sqlite_master WHERE name = 'session_labels'"))

    def _are_unsure(self) -> str:
        return "status = ''"

    def _asking(self) -> str:
        return f"sessions WHERE instr(summary, {IS_ASKED})"

    def _packed(self, values: Sequence[object]) -> object:
        return json.dumps(values)


class _SqliteTables(SqliteFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.files = SqlFiles(self._run)
        exists = "SELECT 1 FROM sqlite_master WHERE name = 'snapshots'"
        self.snapshots = SqlSnapshots(self._run, "snapshots", exists)
        self.words = SqliteWords(self, self._run)
        self.listing: Listing = _SqliteListing(self._run, "", "sessions")

    def now(self) -> float:
        return time.time()

    def heads(self) -> list[Head]:
        rows = self._run(f"{_HEADS} WHERE id IS NOT NULL ORDER BY number DESC")
        return list(map(Head._make, rows))

    def head(self, session: str) -> Head | None:
        rows = self._run(f"{_HEADS} WHERE id = ?", session)
        return Head._make(rows[0]) if rows else None

    def head_by_number(self, number: int) -> Head | None:
        rows = self._run(f"{_HEADS} WHERE number = ?", number)
        return Head._make(rows[0]) if rows else None

    def details(self, number: int) -> Details:
        [row] = self._run(f"SELECT {_DETAILS} FROM sessions WHERE number = ?", number)
        return Details._make(row)

    def insert(
        self, session: str, base: int | None, shared: int, length: int, rest: Details
    ) -> int:
        values = (session, base, shared, length, *rest)
        marks = ", ".join("?" * len(values))
        self._run(
            f"INSERT INTO sessions (id, base, shared, length, {_DETAILS}) VALUES ({marks})", *values
        )
        return int(self._run("SELECT last_insert_rowid()")[0][0])

    def update(self, number: int, **fields: str | float | None) -> None:
        settings = ", ".join(f"{column} = ?" for column in fields)
        self._run(f"UPDATE sessions SET {settings} WHERE number = ?", *fields.values(), number)

    def delete(self, number: int) -> None:
        self._run("DELETE FROM sessions WHERE number = ?", number)

    def longest_shared(self, number: int) -> int:
        return self._run("SELECT max(shared) FROM sessions WHERE base = ?", number)[0][0] or 0

    def last(self, head: Head) -> int:
        zero = head.number * STRIDE
        rows = self._run_unless_corrupt(
            "SELECT key FROM entries WHERE key > ? AND key < ? ORDER BY key DESC LIMIT 1",
            zero + head.length,
            zero + STRIDE,
        )
        if rows is None:  # the first place that cannot be read counts as an entry, a damaged one
            return head.length + len(self._one_by_one(zero + head.length, zero + STRIDE - 1)) + 1
        return rows[0][0] - zero if rows else head.length

    def entries(self, number: int, after: int, until: int) -> list[bytes]:
        start, stop = number * STRIDE + after, number * STRIDE + until
        rows = self._run_unless_corrupt(f"{_ENTRIES} WHERE key > ? AND key <= ?", start, stop)
        if rows is None:
            rows = self._one_by_one(start, stop)
        intact = []
        for expected, (key, crc, body) in enumerate(rows, start + 1):
            if key != expected or body is None or crc != checksum(key, body):
                break
            intact.append(body)
        return intact

    def append(self, number: int, after: int, entries: Sequence[bytes]) -> None:
        keyed = enumerate(entries, number * STRIDE + after + 1)
        self.db.executemany(
            "INSERT INTO entries VALUES (?, ?, CAST(? AS TEXT))",
            [(key, checksum(key, body), body) for key, body in keyed],
        )

    def try_insert(self, statement: Statement) -> bool:
        """False if it is refused. That undoes the statement, and leaves the transaction open."""
        try:
            self.db.execute(*statement)
        except (sqlite3.DatabaseError, OverflowError):
            if not self.db.in_transaction:  # as on a full disk
                raise
            return False
        return True

    def truncate(self, head: Head, after: int) -> None:
        zero = head.number * STRIDE
        self._run("DELETE FROM entries WHERE key > ? AND key < ?", zero + after, zero + STRIDE)
        self.words.truncate(head.number, after)

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self.db.execute(statement, values).fetchall()

    def _run_unless_corrupt(self, query: str, *values: int) -> list[Any] | None:
        try:
            return self._run(query, *values)
        except sqlite3.DatabaseError as error:
            if error_code(error) != sqlite3.SQLITE_CORRUPT:
                raise
            return None

    def _one_by_one(self, start: int, stop: int) -> list[Any]:
        """The rows before a corrupt page. A range scan cannot tell at which entry it failed, and
        also fails at a page that only borders on its range.
        """
        rows = []
        for key in range(start + 1, stop + 1):
            if not (found := self._run_unless_corrupt(f"{_ENTRIES} WHERE key = ?", key)):
                break
            rows += found
        return rows


class MemoryDatabase:
    """A SQLite database in memory, which holds the artifacts and programs of a `MemoryStore`."""

    name = ":memory:"

    def __init__(self, lock: StoreLock) -> None:
        self._lock = lock
        self.db = sqlite3.connect(self.name, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self.db.close)
        migrations.migrate(self.db, self.name)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._lock, self.db:
            self.db.execute("BEGIN")
            yield

    def erase_removed(self) -> None:
        """Nothing is on a disk."""
