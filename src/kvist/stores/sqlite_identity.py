"""Notices that an open SQLite store was removed, moved or replaced. SQLite itself does not.

The inodes of the file and its side files tell, unless it was overwritten in place, as by `cp`. A
checkpoint writes to the file too, so a new modification time proves nothing. So a store holds a
*stamp*: a random id, and a count that goes up with each checkpoint. When the file has been written
to, its stamp is read without the WAL. Another store has another id, and a backup a lower count.
"""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

RAISE_STAMP = (
    "CREATE TABLE IF NOT EXISTS stamp (id BLOB NOT NULL, count INTEGER NOT NULL)",
    "INSERT INTO stamp SELECT randomblob(16), 0 WHERE NOT EXISTS (SELECT 1 FROM stamp)",
    "UPDATE stamp SET count = count + 1",
)
# Halfway through the checkpoint of a VACUUM, the table's page may still be another table's.
_STAMP = "SELECT id, count FROM stamp WHERE typeof(id) = 'blob' AND typeof(count) = 'integer'"

# After a `stat`, Linux gives a file's next write an exact time, which slows a commit by a third. So
# the WAL's inode is compared at most this often, and in between only its presence and size.
_WAL_STAT_SECONDS = 0.005


class _Stamp(NamedTuple):
    """`schema` is SQLite's count of schema changes, which `.backup` and `VACUUM INTO` alter."""

    id: bytes = b""
    checkpoints: int = 0
    schema: int = 0

    def may_follow(self, earlier: "_Stamp") -> bool:
        is_same_store = earlier.id in (b"", self.id)
        is_later = self.checkpoints >= earlier.checkpoints and self.schema >= earlier.schema
        return is_same_store and is_later

    def is_between(self, earlier: "_Stamp", later: "_Stamp") -> bool:
        return self.may_follow(earlier) and later.may_follow(self)


class FileIdentity:
    """Remembers the file that `path` leads to now. `wal_bytes` is as of the last `is_same`."""

    def __init__(self, path: Path, real: Path) -> None:
        self._path, self._real, self._wal = str(path), real, f"{real}-wal"
        self._wal_compared = 0.0
        self._file, self._stamp = real.stat(), _Stamp()
        self._side_files: dict[str, os.stat_result] = {}
        self._written: tuple[int, int] | None = None
        self.wal_bytes = 0

    def watch_side_files(self) -> None:
        """Call with an open connection, which keeps SQLite from deleting them."""
        self._side_files = _side_files_of(self._real)

    def forget_side_files(self) -> None:
        self._side_files, self.wal_bytes = {}, 0

    def is_same(self, db: sqlite3.Connection | None = None) -> bool:
        """Whether the path still leads to the store. It usually takes a few microseconds.

        Without `db`, which must be able to write, only the inode is compared.
        """
        try:
            file = os.stat(self._path)
            if file.st_ino != self._file.st_ino or file.st_dev != self._file.st_dev:
                return False
            if db and not self._has_side_files(db):
                return False
        except (FileNotFoundError, NotADirectoryError):
            return False
        if (
            not db
            or (file.st_mtime_ns, file.st_size) == self._written
            or self._is_stamped(db, file)
        ):
            return True
        try:
            with db:  # look again under the write lock, when no checkpoint is half done
                db.execute("BEGIN IMMEDIATE")
                return self._is_stamped(db, file)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
            return False

    def has_moved(self) -> bool:
        """Whether the file has left the place where its WAL is."""
        return not _is_at(self._real, self._file)

    def is_overwritten(self, db: sqlite3.Connection) -> bool:
        """Whether the file is certainly another database than the one that its WAL continues."""
        stamp, with_wal = self._stamp_without_wal(), _stamp_in(db)
        if stamp is None or with_wal is None or not with_wal.may_follow(self._stamp):
            return False
        is_another = bool(stamp.id) and not stamp.is_between(self._stamp, with_wal)
        return is_another or stamp.schema < self._stamp.schema

    def discard_wal(self) -> None:
        """SQLite would apply it to whatever file has taken the store's place, and ruin that."""
        for path, file in self._side_files.items():
            if _is_at(path, file):
                if path == self._wal:
                    os.truncate(path, 0)  # or closing a connection would still copy from it
                os.remove(path)

    def _has_side_files(self, db: sqlite3.Connection) -> bool:
        size, now = _size_of(self._wal), time.monotonic()
        if size == 0 < self.wal_bytes and _misses_pages(db):
            return False
        self.wal_bytes = size
        is_due = now > self._wal_compared + _WAL_STAT_SECONDS
        for path, known in self._side_files.items():
            if (is_due or path != self._wal) and os.stat(path).st_ino != known.st_ino:
                return False
        if is_due:
            self._wal_compared = now
        return True

    def _is_stamped(self, db: sqlite3.Connection, file: os.stat_result) -> bool:
        stamp = self._stamp_without_wal()
        if not (stamp and stamp.id) and self._is_half_rebuilt(db, stamp):
            return True
        if stamp is None:  # half of a checkpoint looks damaged, but does not shorten the file
            return file.st_size >= self._file.st_size
        if not stamp.is_between(self._stamp, _stamp_in(db) or stamp):
            return False
        self._file, self._stamp, self._written = file, stamp, (file.st_mtime_ns, file.st_size)
        return True

    def _is_half_rebuilt(self, db: sqlite3.Connection, stamp: _Stamp | None) -> bool:
        """As by a removal's VACUUM. A reader can halt its checkpoint short of the stamp's page."""
        known, with_wal = self._stamp, _stamp_in(db) or _Stamp()
        if stamp and not known.schema <= stamp.schema <= with_wal.schema:
            return False
        return bool(known.id) and with_wal.may_follow(known) and with_wal.schema > known.schema

    def _stamp_without_wal(self) -> _Stamp | None:
        # Through SQLite, since closing a descriptor of our own would drop its locks.
        with closing(sqlite3.connect(f"{self._real.as_uri()}?immutable=1", uri=True)) as db:
            return _stamp_in(db)


def remove_orphans(real: Path) -> None:
    """Remove the side files of a store that is gone. A process may still have them open."""
    orphans = _side_files_of(real)
    if not real.exists():
        for path, file in orphans.items():
            if _is_at(path, file):
                Path(path).unlink(missing_ok=True)


def _side_files_of(real: Path) -> dict[str, os.stat_result]:
    found = {}
    for path in f"{real}-wal", f"{real}-shm":
        with suppress(FileNotFoundError):
            found[path] = os.stat(path)
    return found


def _size_of(wal: str) -> int:
    descriptor = os.open(wal, os.O_RDONLY)  # safe to close, since SQLite keeps no lock on a WAL
    try:
        return os.lseek(descriptor, 0, os.SEEK_END)
    finally:
        os.close(descriptor)


def _misses_pages(db: sqlite3.Connection) -> bool:
    """Whether an empty WAL was cut short, and not emptied by another program's checkpoint."""
    db.execute("PRAGMA shrink_memory")
    try:
        _stamp_in(db)
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_IOERR_SHORT_READ
    return False


def _stamp_in(db: sqlite3.Connection) -> _Stamp | None:
    """None if the database is damaged. What is no store, or has no stamp yet, has an empty one."""
    stamp = _Stamp()
    try:
        [(schema,)] = db.execute("PRAGMA schema_version")
        stamp = _Stamp(schema=schema)
        for id, count in db.execute(_STAMP).fetchall():
            stamp = _Stamp(id, count, schema)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
            return None
        if error.sqlite_errorcode not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_NOTADB):
            raise
    return stamp


def _is_at(path: str | Path, file: os.stat_result) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.path.samestat(os.stat(path), file)
    return False
