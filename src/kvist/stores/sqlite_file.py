"""A SQLite file: opening it safely, taking turns to write, and putting its faults into words."""

import os
import random
import sqlite3
import stat
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from kvist.errors import KvistError, StoreError
from kvist.stores import migrations
from kvist.stores.gate import Gate

LOCK_TIMEOUT = 30.0
# SQLite has no queue for writers. Those who wait ask again within POLL seconds, and one that has
# written for STREAK seconds on end stands back for PAUSE, so that they are sure to get a turn.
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


def error_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class SqliteFile:
    """`db` is the connection, for use inside `transaction`."""

    db: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._connected = self._read_only = self._syncs = False
        self._streak_began = self._last_write = 0.0
        self._gate = Gate(self.name, self._disconnect)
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
        with self._gate:
            try:
                if not self._connected:
                    _patiently(self._connect)
                self._require_same_file()
                if write:
                    self._begin_writing(sync)
                else:
                    _patiently(self._begin_reading)
                yield
                if write:
                    self.db.execute("COMMIT")
                    self._last_write = time.monotonic()
            except sqlite3.Error as error:
                cause = _CAUSES.get(error_code(error), "cannot use the store")
                raise StoreError(f"{self.name}: {cause} ({error})") from error
            except UnicodeEncodeError as error:
                raise KvistError(f"{self.name}: {error.object[:80]!r} is not valid text") from error
            finally:
                if self._read_only:  # may have no locks, so nothing that it cached stays true
                    self._disconnect()
                elif self._connected and self.db.in_transaction:
                    self.db.execute("ROLLBACK")

    def confirms(self, query: str, *values: object) -> bool:
        """Whether `query` finds a row, asked without the cost of a transaction. False on any
        trouble, which a transaction will then wait out or explain."""
        with self._gate:
            try:
                return self._connected and bool(self.db.execute(query, values).fetchall())
            except (sqlite3.Error, UnicodeEncodeError, OverflowError):
                return False

    def applies(self, statements: Sequence[Statement]) -> bool:
        """Whether all were committed, without the checks of `transaction`. If not, none was.

        That the file is still there is left to `transaction`, which ends every run.
        """
        with self._gate:
            if not self._connected or self._read_only or not self._syncs:
                return False
            self._take_turns()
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
        """Differs after a write, by this connection or another."""
        with self.transaction(write=False):
            if self._read_only:  # its connections do not last, so it cannot tell
                return time.monotonic() // 0.5
            return self.db.execute("PRAGMA data_version").fetchall(), self.db.total_changes

    def empty_wal(self) -> None:
        """Drop old copies of pages, unless another process is in the way."""
        with suppress(sqlite3.Error, StoreError), self._gate:
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self._gate.close()

    def _begin_reading(self) -> None:
        if not self.db.in_transaction:
            self.db.execute("BEGIN")
        self._check_format()  # also takes the snapshot, which is where a reader may have to wait

    def _begin_writing(self, sync: bool) -> None:
        if self._read_only:
            raise StoreError(f"{self.name}: the store or its folder is read-only")
        self._take_turns()
        if sync != self._syncs:
            self._syncs = False  # until it is certain
            self.db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync
        _patiently(lambda: self.db.execute("BEGIN IMMEDIATE"))
        self._check_format()

    def _take_turns(self) -> None:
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
        migrations.refuse_newer(version, len(migrations.MIGRATIONS), self.name)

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
        # Looking must change nothing. A writer would tidy up after another program's crash, and
        # a plain reader would leave read-only side files behind, which block all later writes.
        looking = "mode=ro" if has_wal else "immutable=1"
        if not self._read_only and (has_wal or os.path.exists(f"{self._path}-journal")):
            with suppress(sqlite3.Error), closing(self._open(looking)) as db:
                migrations.pending(db, self.name)
        db = self._open(looking if self._read_only else "mode=rw")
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


def _patiently(attempt: Callable[[], object]) -> None:
    """Stands in for SQLite's busy timeout, which polls too seldom, and not on a switch to WAL."""
    deadline = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            attempt()
            return
        except sqlite3.OperationalError as error:
            if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(POLL * random.SystemRandom().random())  # leaves a user's seed alone
