"""The SQLite database that holds artifacts."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from kvist.stores import migrations
from kvist.stores.gate import Gate


class Database(Protocol):
    """`db` is for use inside `transaction`."""

    name: str
    db: sqlite3.Connection

    def transaction(self, *, write: bool) -> AbstractContextManager[None]: ...

    def empty_wal(self) -> None: ...


class MemoryDatabase:
    name = ":memory:"

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.db = sqlite3.connect(self.name, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self.db.close)
        migrations.migrate(self.db, self.name)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with self._gate, self.db:
            self.db.execute("BEGIN")
            yield

    def empty_wal(self) -> None:
        """There is none."""
