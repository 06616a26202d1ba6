"""The connection to a SQLite store: opening it safely, waiting for others, and checkpoints.

**Waiting.** A thread that finds the file locked by another process lets go of the connection
between its tries. So reads, `close` and `os.fork` do not wait behind it.

**Checkpoints.** Before 3.51.3, SQLite can lose commits if one connection starts the WAL afresh
just as another begins a checkpoint (sqlite.org/wal.html#walresetbug). Automatic checkpoints take no
write lock, and FULL and TRUNCATE ones go on without it if it is taken. So Kvist uses none of them.
One connection holds the write lock, which starting afresh needs, while a second one checkpoints.
"""

import logging
import math
import os
import random
import sqlite3
import stat
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from kvist.errors import KvistError, StoreError
from kvist.stores import migrations
from kvist.stores.lock import StoreLock
from kvist.stores.patience import Patience
from kvist.stores.sqlite_identity import RAISE_STAMP, FileIdentity, remove_orphans
from kvist.stores.table_store import refuse_newer, removed_or_replaced

LOCK_TIMEOUT = 30.0
# SQLite has no queue for writers. A blocked process retries within POLL seconds. One that has
# written for STREAK seconds without a break sleeps for PAUSE, so that the others get a turn.
POLL, PAUSE, STREAK = 0.001, 0.002, 0.2

# A sync is slower while the WAL grows, so it is reused sooner than after SQLite's 1,000 pages.
_WAL_BYTES = 2**20
_SETTLED_SECONDS = 1.0
_SETTINGS = "synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "wal_autocheckpoint = 0"
# The largest stores that are rebuilt after a removal. Other writers wait meanwhile.
_REBUILD_AT_ONCE, _REBUILD_ON_CLOSING = 2 * 10**6, 100 * 10**6
_BYTES_IN_USE = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""

Statement = tuple[str, Sequence[object]]

_CAUSES = {
    sqlite3.SQLITE_CANTOPEN: "cannot open the store; check that it exists and its permissions",
    sqlite3.SQLITE_CORRUPT: "the store is damaged",
    sqlite3.SQLITE_FULL: "the disk is full; free some space and try again",
    sqlite3.SQLITE_IOERR: "the disk failed or is full, or the file is at a size limit",
    sqlite3.SQLITE_NOTADB: "not a Kvist store",
    sqlite3.SQLITE_READONLY: "the store is read-only",
}

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's too.
_creating = threading.Lock()


def error_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class SqliteFile:
    """A connection, opened again after a fork. Use `db` only inside `transaction`."""

    db: sqlite3.Connection
    _checkpointer: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.name, self.patience = str(path), Patience(LOCK_TIMEOUT)
        self._connected = self._read_only = self._syncs = self._is_gone = False
        self._is_stamped = self._has_removed_data = self._has_fragments = False
        self._streak_began = self._last_write = 0.0
        self._wal_stuck_at = 0  # its size when a reader last kept it from starting afresh
        self._waiting: set[int] = set()
        self._putting_off: set[int] = set()  # the threads that are removing a batch
        self._lock = StoreLock(self.name, self._disconnect, self.patience)
        try:
            self._path = Path(os.path.realpath(path))
            self._create()
            self._identity = FileIdentity(path, self._path)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StoreError(f"{self.name}: cannot open the store: {cause}") from error
        with self.transaction(write=False):
            pass

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[None]:
        try:
            self._lock_and(lambda: self._begin(write, sync))
            try:
                yield
                if write:
                    self.db.execute("COMMIT")
                    self._last_write = time.monotonic()
            finally:
                self._unlock()
        except sqlite3.Error as error:
            cause = _CAUSES.get(error_code(error), "cannot use the store")
            raise StoreError(f"{self.name}: {cause} ({error})") from error
        except UnicodeEncodeError as error:
            raise KvistError(f"{self.name}: {error.object[:80]!r} is not valid text") from error

    def try_query(self, query: str, *values: object) -> list[Any]:
        """The rows, without the cost of a transaction. None of them on any error."""
        with self._lock:
            try:
                return self.db.execute(query, values).fetchall() if self._is_usable() else []
            except (sqlite3.Error, OSError, UnicodeEncodeError, OverflowError):
                return []

    def try_commit(self, statement: Statement) -> bool:
        """Commit one statement, without the cost of `transaction`. False on any error."""
        with self._lock:
            try:
                if not (self._syncs and self._is_usable()) or self._is_checkpoint_due():
                    return False
                self._yield_to_other_writers()
                self.db.execute(*statement)
            except (sqlite3.Error, OSError, OverflowError):
                return False
            self._last_write = time.monotonic()
            return True

    def version(self) -> object:
        """A value that changes with each write, by this connection or another."""
        with self.transaction(write=False):
            if self._read_only:  # its connections do not last, so only the files can tell
                return _version_of(self._path), _version_of(Path(f"{self._path}-wal"))
            return self.db.execute("PRAGMA data_version").fetchall(), self.db.total_changes

    def erase_removed(self) -> None:
        """Overwrite the copies of deleted data. If a reader needs them, a later write does so."""
        self._has_removed_data = self._has_fragments = True
        if self.is_putting_off_erasing:
            return
        self._rebuild(_REBUILD_AT_ONCE)
        if not self._empty_wal(self.patience.brief):
            logging.getLogger("kvist").warning(
                "%s: another process is using the store, so what was removed is not yet "
                "overwritten",
                self.name,
            )

    @property
    def is_putting_off_erasing(self) -> bool:
        return threading.get_ident() in self._putting_off

    @contextmanager
    def putting_off_erasing(self) -> Iterator[None]:
        self._putting_off.add(threading.get_ident())
        try:
            yield
        finally:
            self._putting_off.discard(threading.get_ident())

    def erase_thoroughly(self) -> None:
        """Rebuild the file, whatever its size, and empty the WAL. Raises if either fails."""
        self._has_removed_data = self._has_fragments = True
        try:
            self._lock_and(lambda: self._vacuum(math.inf))
            self._unlock()
            if self._empty_wal(self.patience.seconds):
                return
            cause = "another process keeps reading the old data"
        except sqlite3.Error as error:
            cause = f"{_CAUSES.get(error_code(error), 'the file cannot be rebuilt')} ({error})"
        raise StoreError(
            f"{self.name}: all is removed, but not yet overwritten: {cause}. Repeat the removal"
        )

    def close(self) -> None:
        self.patience.hurry()
        self._rebuild(_REBUILD_ON_CLOSING)
        self._lock.close()

    def _empty_wal(self, seconds: float) -> bool:
        began = time.monotonic()
        while time.monotonic() < began + seconds:
            with suppress(sqlite3.Error, OSError, StoreError), self._lock:
                if self._is_usable():
                    self._checkpoint()
            if not self._has_removed_data:
                return True
            time.sleep(self.patience.brief / 50)
        return False

    def _rebuild(self, most_bytes: int) -> None:
        """`secure_delete` misses what SQLite left in a page when it moved rows to another."""
        if not self._has_fragments:
            return
        with suppress(sqlite3.Error, StoreError):  # as on a full disk: the removal itself is done
            self._lock_and(lambda: self._vacuum(most_bytes))
            self._unlock()

    def _vacuum(self, most_bytes: float) -> None:
        self._begin(write=False, sync=True)
        [(size,)] = self.db.execute(_BYTES_IN_USE)
        self.db.execute("ROLLBACK")
        if size <= most_bytes:
            self.db.execute("VACUUM")
            self._has_fragments, self._has_removed_data = False, True

    def _lock_and(self, begin: Callable[[], None]) -> None:
        """Take the lock and `begin`, once no other process is in the way.

        This replaces SQLite's busy timeout, which polls too seldom, and skips the switch to WAL.
        """
        began, thread = time.monotonic(), threading.get_ident()
        while True:
            self._lock.acquire(began)
            try:
                return begin()
            except BaseException as error:
                self._unlock()
                if isinstance(error, OSError):
                    cause = f"cannot use the store: {error.strerror}"
                    raise StoreError(f"{self.name}: {cause}") from error
                if not isinstance(error, sqlite3.Error) or error_code(error) != sqlite3.SQLITE_BUSY:
                    raise
            if self.patience.has_run_out(began):
                raise self.patience.give_up(f"{self.name}: another process keeps the store locked")
            self._waiting.add(thread)
            # SystemRandom leaves a user's seed alone.
            time.sleep(POLL * len(self._waiting) * random.SystemRandom().random())
            self._waiting.discard(thread)

    def _unlock(self) -> None:
        try:
            if self._read_only:  # may have no locks, so nothing that it cached stays true
                self._disconnect()
            elif self._connected and self.db.in_transaction:
                self.db.execute("ROLLBACK")
        finally:
            self._lock.release()

    def _begin(self, write: bool, sync: bool) -> None:
        if not self._connected and not self._is_gone and self._identity.is_same():
            self._connect()
        if not self._is_usable():
            self._disconnect()
            self._is_gone = True
            raise removed_or_replaced(self.name)
        if not write:
            self.db.execute("BEGIN")
            self._check_format()  # also takes the snapshot, for which a reader may have to wait
            return
        if self._read_only:
            raise StoreError(f"{self.name}: the store or its folder is read-only")
        self._yield_to_other_writers()
        if self._is_checkpoint_due():
            with suppress(sqlite3.Error):  # the write may fit all the same, or else says why not
                self._checkpoint()
        self._begin_writing(sync)

    def _begin_writing(self, sync: bool) -> None:
        if sync != self._syncs:
            self._syncs = False  # until it is certain
            self.db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync
        self.db.execute("BEGIN IMMEDIATE")
        self._check_format()

    def _is_usable(self) -> bool:
        return self._connected and self._identity.is_same(None if self._read_only else self.db)

    def _yield_to_other_writers(self) -> None:
        now = time.monotonic()
        if now - self._last_write > PAUSE:
            self._streak_began = now
        elif now - self._streak_began > STREAK:
            time.sleep(PAUSE)
            self._streak_began = now

    def _check_format(self) -> None:
        """A newer Kvist may have migrated the file since it was opened."""
        [(version,)] = self.db.execute("PRAGMA user_version")
        refuse_newer(version, len(migrations.MIGRATIONS), self.name)

    def _is_checkpoint_due(self) -> bool:
        """The first one makes the file differ from every backup that was made before."""
        grown = abs(self._identity.wal_bytes - self._wal_stuck_at)
        return grown > _WAL_BYTES or not self._is_stamped

    def _checkpoint(self) -> None:
        """Copy the WAL into the file and start it afresh, as far as readers allow."""
        self._raise_stamp()
        self._is_stamped = True
        self._copy_wal()
        # The next write starts the WAL afresh, and cuts off what is beyond this limit.
        self.db.execute(
            f"PRAGMA journal_size_limit = {0 if self._has_removed_data else _WAL_BYTES}"
        )
        self._raise_stamp()
        self._identity.is_same(self.db)
        size = self._identity.wal_bytes
        self._wal_stuck_at = size if size > _WAL_BYTES else 0
        if self._has_removed_data:
            [(page_size,)] = self.db.execute("PRAGMA page_size")
            self._has_removed_data = size > 2 * page_size  # more than the stamp

    def _raise_stamp(self) -> None:
        with self.db:
            self._begin_writing(sync=False)
            for statement in RAISE_STAMP:
                self.db.execute(statement)

    def _copy_wal(self) -> bool:
        """Whether all of it is in the file now."""
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            [(is_busy, frames, copied)] = self._checkpointer.execute("PRAGMA wal_checkpoint")
        return not is_busy and frames == copied

    def _create(self) -> None:
        missing = list(takewhile(lambda folder: not folder.exists(), self._path.parents))
        for folder in reversed(missing):
            folder.mkdir(0o700, exist_ok=True)
            _sync_folder(folder.parent)  # SQLite syncs only the folder that the file is in
        with _creating, suppress(FileExistsError):
            if not self._path.exists():
                remove_orphans(self._path)
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        status = self._path.stat()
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
        with ExitStack() as on_failure:
            db = self._open(read_only_mode if self._read_only else "mode=rw")
            on_failure.callback(db.close)
            if not self._read_only:
                _configure(db)
                migrations.migrate(db, self.name)
                db.execute("PRAGMA journal_mode = WAL").fetchall()
                self._checkpointer = self._open("mode=rw")
                on_failure.callback(self._checkpointer.close)
                _configure(self._checkpointer)
                for connection in db, self._checkpointer:  # the first read opens the WAL
                    connection.execute("PRAGMA user_version").fetchall()
                self._identity.watch_side_files()
            elif not migrations.OPTIONAL.issuperset(migrations.pending(db, self.name)):
                raise StoreError(f"{self.name}: the store is read-only, and needs setting up")
            on_failure.pop_all()
        self.db, self._connected, self._syncs = db, True, not self._read_only

    def _open(self, options: str) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?{options}"
        db = sqlite3.connect(
            uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        )
        db.text_factory = lambda raw: raw.decode(errors="replace")
        return db

    def _disconnect(self) -> None:
        if not self._connected:
            return
        self._connected = False
        if not self._read_only:
            with suppress(sqlite3.Error, OSError, StoreError):
                self._leave_wal()
            self._identity.forget_side_files()
            self._checkpointer.close()
        self.db.close()

    def _leave_wal(self) -> None:
        """Leave no removed data behind, and no WAL beside a file that it does not belong to."""
        identity = self._identity
        self._is_gone = not identity.is_same(self.db)
        if not self._is_gone:
            if self._has_removed_data:
                self._checkpoint()
        elif identity.has_moved():
            if self._copy_wal():  # into the open file, so that it is whole wherever it is now
                identity.discard_wal()
        elif identity.is_overwritten(self.db):
            identity.discard_wal()


def _version_of(path: Path) -> object:
    """A commit shows only after its write and its sync, so this changes again a moment later."""
    try:
        file = path.stat()
    except OSError:
        return None
    return file.st_mtime_ns, file.st_size, time.time() > file.st_mtime + _SETTLED_SECONDS


def _configure(db: sqlite3.Connection) -> None:
    for setting in *_SETTINGS, f"journal_size_limit = {_WAL_BYTES}":
        db.execute(f"PRAGMA {setting}").fetchall()


def _sync_folder(folder: Path) -> None:
    """As SQLite does, go on where a folder cannot be synced, such as on Windows."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
