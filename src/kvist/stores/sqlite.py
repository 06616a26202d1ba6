"""A store in one SQLite file, which many processes on a machine can share.

`SqliteStore` adds fast paths to the rules of `TableStore`. A driver's usual commit is a single
INSERT whose constraints check the lease. If that fails for any reason, the general path runs and
finds out why, so a fast path never has to explain an error.

`_SqliteFile` owns the connection: it opens the file safely, waits for other processes, and turns
SQLite's errors into `StoreError`. `_SqliteTables` adds the queries.
"""

import os
import random
import sqlite3
import stat
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from kvist.errors import KvistError, StoreError
from kvist.stores import migrations
from kvist.stores.artifacts.protocol import Artifacts
from kvist.stores.artifacts.sqlite import SqliteArtifacts
from kvist.stores.lock import StoreLock
from kvist.stores.polling import polling
from kvist.stores.protocol import Append, Listener, Outcome
from kvist.stores.table_store import STRIDE, Details, Head, TableStore, checksum, refuse_newer

_HEADS = f"SELECT {', '.join(Head._fields)} FROM sessions"
_DETAILS = ", ".join(Details._fields)
_ENTRIES = "SELECT key, crc, CAST(body AS BLOB) FROM entries"
_NOTHING_NEW = f"""SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = ? AND ? < coalesce((
    SELECT max(key) % {STRIDE} FROM entries
    WHERE key > number * {STRIDE} + length AND key < (number + 1) * {STRIDE}
), length))"""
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

LOCK_TIMEOUT = 30.0
# SQLite has no queue for writers. A blocked writer retries within POLL seconds. One that has
# written for STREAK seconds without a break sleeps for PAUSE, so that the others get a turn.
POLL, PAUSE, STREAK = 0.001, 0.002, 0.2

# A sync is slower while the WAL grows, so it is reused sooner than after SQLite's 1,000 pages.
_SETTINGS = "synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "wal_autocheckpoint = 150"

Statement = tuple[str, Sequence[object]]

_CAUSES = {
    sqlite3.SQLITE_BUSY: "another process keeps the store locked",
    sqlite3.SQLITE_CANTOPEN: "cannot open the store; check that it exists and its permissions",
    sqlite3.SQLITE_CORRUPT: "the store is damaged",
    sqlite3.SQLITE_FULL: "the disk is full; free some space and try again",
    sqlite3.SQLITE_IOERR: "the disk failed or is full, or the file is at a size limit",
    sqlite3.SQLITE_NOTADB: "not a Kvist store",
    sqlite3.SQLITE_READONLY: "the store is read-only",
}

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's too.
_creating = threading.Lock()


class SqliteStore(TableStore):
    """Opens the store at `path`, and creates it and its folders if need be."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()
        self._file = _SqliteTables(self.path)
        super().__init__(self._file)

    def read(self, session: str, after: int = 0, until: int | None = None) -> list[bytes]:
        return super().read(session, after, until) if self.has_news(session, after) else []

    def has_news(self, session: str, after: int) -> bool:
        return not self._file.try_query(_NOTHING_NEW, session, after)

    def commit(self, appends: Sequence[Append]) -> list[Outcome]:
        fast = list(filter(None, map(_fast_append, appends)))
        if len(fast) == len(appends) and self._file.try_commit(fast):
            return ["committed"] * len(appends)
        return super().commit(appends)

    def remove(self, session: str) -> None:
        super().remove(session)
        self._file.truncate_wal()

    def listen(self, listener: Listener) -> AbstractContextManager[None]:
        return polling(self._file.version, listener)

    def artifacts(self) -> Artifacts:
        return SqliteArtifacts(self._file)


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


def _error_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class _SqliteFile:
    """A connection, opened again after a fork. Use `db` only inside `transaction`."""

    db: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._connected = self._read_only = self._syncs = False
        self._streak_began = self._last_write = 0.0
        self._lock = StoreLock(self.name, self._disconnect)
        try:
            self._path = Path(os.path.realpath(path))
            self._create()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StoreError(f"{self.name}: cannot open the store: {cause}") from error
        with self.transaction(write=False):
            pass

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[None]:
        with self._lock:
            try:
                if not self._connected:
                    _retry_while_busy(self._connect)
                self._require_same_file()
                if write:
                    self._begin_writing(sync)
                else:
                    _retry_while_busy(self._begin_reading)
                yield
                if write:
                    self.db.execute("COMMIT")
                    self._last_write = time.monotonic()
            except sqlite3.Error as error:
                cause = _CAUSES.get(_error_code(error), "cannot use the store")
                raise StoreError(f"{self.name}: {cause} ({error})") from error
            except UnicodeEncodeError as error:
                raise KvistError(f"{self.name}: {error.object[:80]!r} is not valid text") from error
            finally:
                if self._read_only:  # may have no locks, so nothing that it cached stays true
                    self._disconnect()
                elif self._connected and self.db.in_transaction:
                    self.db.execute("ROLLBACK")

    def try_query(self, query: str, *values: object) -> bool:
        """Whether `query` finds a row, without the cost of a transaction. False on any error."""
        with self._lock:
            try:
                return self._connected and bool(self.db.execute(query, values).fetchall())
            except (sqlite3.Error, UnicodeEncodeError, OverflowError):
                return False

    def try_commit(self, statements: Sequence[Statement]) -> bool:
        """Commit all the statements, or none and return False.

        Unlike `transaction`, it does not check that the file still exists. Every run ends with a
        `transaction`, so a deleted file is still noticed.
        """
        with self._lock:
            if not self._connected or self._read_only or not self._syncs:
                return False
            self._yield_to_other_writers()
            try:
                if len(statements) == 1:
                    self.db.execute(*statements[0])
                    return True
                with self.db:
                    self.db.execute("BEGIN IMMEDIATE")
                    for statement in statements:
                        self.db.execute(*statement)
                return True
            except (sqlite3.Error, OverflowError):
                return False
            finally:
                self._last_write = time.monotonic()

    def version(self) -> object:
        """A value that changes with each write, by this connection or another."""
        with self.transaction(write=False):
            if self._read_only:  # its connections do not last, so it cannot tell
                return time.monotonic() // 0.5
            return self.db.execute("PRAGMA data_version").fetchall(), self.db.total_changes

    def truncate_wal(self) -> None:
        """Drop the WAL's copies of deleted data, unless another process is reading them."""
        with suppress(sqlite3.Error, StoreError), self._lock:
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self._lock.close()

    def _begin_reading(self) -> None:
        if not self.db.in_transaction:
            self.db.execute("BEGIN")
        self._check_format()  # also takes the snapshot, which is where a reader may have to wait

    def _begin_writing(self, sync: bool) -> None:
        if self._read_only:
            raise StoreError(f"{self.name}: the store or its folder is read-only")
        self._yield_to_other_writers()
        if sync != self._syncs:
            self._syncs = False  # until it is certain
            self.db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync
        _retry_while_busy(lambda: self.db.execute("BEGIN IMMEDIATE"))
        self._check_format()

    def _yield_to_other_writers(self) -> None:
        now = time.monotonic()
        if now - self._last_write > PAUSE:
            self._streak_began = now
        elif now - self._streak_began > STREAK:
            time.sleep(PAUSE)
            self._streak_began = now

    def _require_same_file(self) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        try:
            is_same = os.stat(self._real_name).st_ino == self._inode
        except OSError:
            is_same = False
        if not is_same:
            raise StoreError(f"{self.name}: the store was removed or replaced while it was open")

    def _check_format(self) -> None:
        """A newer Kvist may have migrated the file since it was opened."""
        [(version,)] = self.db.execute("PRAGMA user_version")
        refuse_newer(version, len(migrations.MIGRATIONS), self.name)

    def _create(self) -> None:
        with suppress(FileExistsError):  # a file in the folder's place: the next step says so
            self._path.parent.mkdir(0o700, parents=True)
        with _creating, suppress(FileExistsError):
            if not self._path.exists():
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        status = self._path.stat()
        self._real_name, self._inode = str(self._path), status.st_ino
        if stat.S_ISDIR(status.st_mode):
            raise StoreError(f"{self.name}: not a Kvist store, but a folder")
        # SQLite would take a file of one byte for an empty one, and overwrite it.
        if not stat.S_ISREG(status.st_mode) or status.st_size == 1:
            raise StoreError(f"{self.name}: not a Kvist store")

    def _connect(self) -> None:
        has_wal = os.path.exists(f"{self._path}-wal")
        self._read_only = not (
            os.access(self._path, os.W_OK) and (has_wal or os.access(self._path.parent, os.W_OK))
        )
        # Check whose file it is without changing it. A writer would recover another program's
        # crashed database, and a plain reader would leave read-only side files that block writes.
        read_only_mode = "mode=ro" if has_wal else "immutable=1"
        if not self._read_only and (has_wal or os.path.exists(f"{self._path}-journal")):
            with suppress(sqlite3.Error), closing(self._open(read_only_mode)) as db:
                migrations.pending(db, self.name)
        db = self._open(read_only_mode if self._read_only else "mode=rw")
        try:
            if not self._read_only:
                for setting in _SETTINGS:
                    db.execute(f"PRAGMA {setting}")
                migrations.migrate(db, self.name)
                db.execute("PRAGMA journal_mode = WAL").fetchall()
            elif any(map(migrations.MIGRATIONS.get, migrations.pending(db, self.name))):
                raise StoreError(f"{self.name}: the store is read-only, and needs setting up")
        except BaseException:
            db.close()
            raise
        self.db, self._connected, self._syncs = db, True, True

    def _open(self, options: str) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?{options}"
        db = sqlite3.connect(
            uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        )
        db.text_factory = lambda raw: raw.decode(errors="replace")
        return db

    def _disconnect(self) -> None:
        if self._connected:
            self._connected = False
            self.db.close()


def _retry_while_busy(attempt: Callable[[], object]) -> None:
    """Replaces SQLite's busy timeout, which polls too seldom, and skips the switch to WAL."""
    deadline = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            attempt()
            return
        except sqlite3.OperationalError as error:
            if _error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(POLL * random.SystemRandom().random())  # leaves a user's seed alone


class _SqliteTables(_SqliteFile):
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

    def truncate(self, head: Head, after: int) -> None:
        zero = head.number * STRIDE
        self._run("DELETE FROM entries WHERE key > ? AND key < ?", zero + after, zero + STRIDE)

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self.db.execute(statement, values).fetchall()

    def _run_unless_corrupt(self, query: str, *values: int) -> list[Any] | None:
        try:
            return self._run(query, *values)
        except sqlite3.DatabaseError as error:
            if _error_code(error) != sqlite3.SQLITE_CORRUPT:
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
    """A SQLite database in memory, which holds the artifacts of a `MemoryStore`."""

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

    def truncate_wal(self) -> None:
        """There is none."""
