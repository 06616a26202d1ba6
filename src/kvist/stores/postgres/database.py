"""A pool of connections, and work that is done exactly once though a connection breaks."""

import logging
import math
import os
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolTimeout

from kvist.errors import KvistError, StoreError
from kvist.stores.migrations import refuse_newer
from kvist.stores.postgres import migrations
from kvist.stores.postgres.address import Address

PATIENCE = 60.0  # how long work waits for a database that is away
POOL_SIZE = 8
_CLOCK_SECONDS = 600
_HURRY_SECONDS, _HURRIED_PATIENCE = 3.0, 0.4

# A process that freezes inside a transaction must not keep its locks.
_SETTINGS = """
    SET idle_in_transaction_session_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SET extra_float_digits = 1;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""
# Each write transaction counts itself in its connection's row, which tells later if it committed.
_COUNT = """INSERT INTO kvist.writers VALUES ('{}', {})
    ON CONFLICT (id) DO UPDATE SET writes = greatest(writers.writes, excluded.writes)
    RETURNING writes, (SELECT format FROM kvist.store)"""
_RACES = errors.UniqueViolation, errors.DeadlockDetected, errors.SerializationFailure
_AWAY = errors.IdleInTransactionSessionTimeout, errors.AdminShutdown, errors.CrashShutdown

_T = TypeVar("_T")

logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())  # errors say what matters


class _Connection(psycopg.Connection[Any]):
    writer: uuid.UUID
    writes = 0


class _Again(Exception):
    """Nothing is known to have been done, and another try may work."""


class Database:
    """Safe in any thread. Wrap each use in `patiently`, which alone turns faults into words."""

    def __init__(self, url: str) -> None:
        self._address = Address(url)
        self.name, self.has_secret = self._address.name, self._address.has_secret
        self.closed = False
        self._hurry_ends = -math.inf
        self._local, self._lock = threading.local(), threading.Lock()
        self._pools: dict[int, ConnectionPool[_Connection]] = {}
        weakref.finalize(self, _close, self._pools)
        try:
            with self.connect() as db:
                migrations.migrate(db, self.name)
                [(self.id,)] = db.execute("SELECT id::text FROM kvist.store")
                self._set_clock(db)
                with suppress(errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege):
                    db.execute("DELETE FROM kvist.writers WHERE since < now() - interval '1 day'")
        except (psycopg.Error, UnicodeError) as error:
            raise StoreError(f"{self.name}: cannot open the store: {_cause(error)}") from None

    def connect(self) -> psycopg.Connection[Any]:
        """One outside the pool."""
        settings: dict[str, Any] = self._address.settings
        return psycopg.connect(autocommit=True, **settings)

    def now(self) -> float:
        """By the server's clock, which all machines then share."""
        return time.time() + self.skew

    def patiently(self, work: Callable[[], _T]) -> _T:
        """Repeat `work` until it gets through. It may hold one write transaction, as its last."""
        if self._held:
            raise KvistError(f"{self.name}: the store cannot be used inside its own transaction")
        began, pause = time.monotonic(), 0.001
        while True:
            try:
                return work()
            except _Again as again:
                patience = _HURRIED_PATIENCE if began < self._hurry_ends else PATIENCE
                if time.monotonic() > began + patience:
                    self.hurry()  # or each step of the caller's tidying up would wait as long
                    raise StoreError(f"{self.name}: the database is away: {again}") from None
            except psycopg.Error as error:
                raise StoreError(f"{self.name}: cannot use the store: {_cause(error)}") from None
            except UnicodeEncodeError as error:
                raise KvistError(f"{self.name}: {error.object[:80]!r} is not valid text") from None
            time.sleep(pause)
            pause = min(pause * 2, 0.2)

    def hurry(self) -> None:
        """Work that is under way, or begins in the next moments, will not sit out an outage."""
        self._hurry_ends = time.monotonic() + _HURRY_SECONDS

    def run(self, statement: str, *values: object) -> Sequence[Any]:
        """In this thread's transaction, or else as one of its own, which must bear repeating."""
        if db := self._held:
            return _rows(db, statement, values)
        with self._connection() as db:
            return _rows(db, statement, values)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        """A read sees one snapshot. A write shuts no one out: it locks the rows that it needs."""
        is_committing = False
        try:
            with self._connection() as db:
                self._begin(db, write)
                writer, number = db.writer, db.writes
                self._local.held = db
                try:
                    yield
                finally:
                    self._local.held = None
                is_committing = write
                db.execute("COMMIT")
        except _Again:
            if not (is_committing and self._has_committed(writer, number)):
                raise

    def close(self) -> None:
        self.closed = True
        _close(self._pools)

    @property
    def _held(self) -> _Connection | None:
        return getattr(self._local, "held", None)

    def _begin(self, db: _Connection, write: bool) -> None:
        if not write:
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            return
        db.writes += 1
        cursor = db.execute(f"BEGIN; {_COUNT.format(db.writer, db.writes)}".encode(), prepare=False)
        cursor.nextset()
        refuse_newer(cursor.fetchall()[0][1], len(migrations.MIGRATIONS), self.name)

    def _has_committed(self, writer: uuid.UUID, number: int) -> bool:
        """Writing to the same row waits for the transaction, if the server is still at it."""
        try:
            return bool(self.patiently(lambda: self.run(_COUNT.format(writer, 0)))[0][0] == number)
        except StoreError as error:
            raise StoreError(f"{error}; the last write may or may not have been made") from None

    @contextmanager
    def _connection(self) -> Iterator[_Connection]:
        pool = self._pool()
        try:
            db = pool.getconn(timeout=0.5)
        except PoolTimeout:
            raise _Again(self._probe()) from None
        try:
            if time.monotonic() > self._clock_ends:
                self._set_clock(db)
            yield db
        except psycopg.Error as error:
            if db.closed or isinstance(error, _RACES + _AWAY):
                raise _Again(_cause(error)) from None
            raise
        finally:
            if db.info.transaction_status != TransactionStatus.IDLE:
                try:
                    db.rollback()
                except psycopg.Error:
                    db.close()
            pool.putconn(db)

    def _pool(self) -> ConnectionPool[_Connection]:
        """By process, since neither threads nor connections may cross a fork."""
        if self.closed:
            raise StoreError(f"{self.name}: the store is closed")
        with self._lock:
            if not (pool := self._pools.get(os.getpid())):
                pool = self._pools[os.getpid()] = ConnectionPool(
                    connection_class=_Connection,
                    kwargs={"autocommit": True, **self._address.settings},
                    configure=_configure,
                    min_size=1,
                    max_size=POOL_SIZE,
                    reconnect_timeout=0,  # its own back-off would outlast a restart by far
                    open=True,
                )
            return pool

    def _probe(self) -> str:
        """Why the pool has no connection to give, which it does not tell."""
        try:
            self.connect().close()
        except psycopg.Error as error:
            return _cause(error)
        return "all connections are busy"

    def _set_clock(self, db: psycopg.Connection[Any]) -> None:
        [(now,)] = db.execute("SELECT extract(epoch FROM clock_timestamp())::float8")
        skew: float = now - time.time()
        self.skew = skew if abs(skew) > 0.1 else 0.0  # less is mostly the way here
        self._clock_ends = time.monotonic() + _CLOCK_SECONDS


def _configure(db: _Connection) -> None:
    db.writer = uuid.uuid4()
    db.execute(_SETTINGS)


def _rows(db: _Connection, statement: str, values: Sequence[object]) -> Sequence[Any]:
    cursor = db.execute(statement.encode(), values or None, binary=True)
    return cursor.fetchall() if cursor.rownumber is not None else []


def _cause(error: Exception) -> str:
    """The first line only: a detail may quote a row."""
    if isinstance(error, UnicodeError):
        return "the URL is not valid text"
    if "no password supplied" in str(error):
        return "the server asks for a password; give it in the URL, or in PGPASSWORD"
    return " ".join(str(error).partition("\n")[0].split()) or type(error).__name__


def _close(pools: dict[int, ConnectionPool[_Connection]]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close(timeout=0.2)  # a thread of its own may be calling a server that is away
