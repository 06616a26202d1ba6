"""The SQLite database that holds artifacts, and the part of it that a call covers."""

import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from kvist.stores import migrations
from kvist.stores.artifacts.protocol import Kind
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


class Within(NamedTuple):
    """A scope's number and a kind, each None for all, and how much the scope holds."""

    scope: int | None
    kind: Kind | None
    artifacts: int
    words: int

    @property
    def condition(self) -> str:
        """As SQL. Neither part is a user's text."""
        scope = f"scope = {self.scope}" if self.scope else "TRUE"
        return f"{scope} AND kind = '{self.kind}'" if self.kind else scope
