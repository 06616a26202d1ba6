"""The lock that lets threads into a memory or SQLite store one at a time.

A plain `threading.Lock` would go wrong in three ways. It is unfair, so a driver in a tight loop
would starve other threads. Using the store inside its own transaction would hang, where this
raises. And `os.fork` would copy it while held, along with a SQLite connection that a child must
not use. So before a fork, every store's lock is taken and its connection is closed.
"""

import os
import threading
import weakref
from collections.abc import Callable

from kvist.errors import KvistError, StoreError


class StoreLock:
    """A fair lock that raises `StoreError` once it is closed.

    `disconnect` is called with the lock held, on closing and before each `os.fork`.
    """

    _owner: int | None  # the thread that holds it

    def __init__(self, name: str, disconnect: Callable[[], None] = lambda: None) -> None:
        self._name = name
        self._disconnect = disconnect
        self._closed = False
        self._reset()
        with _fork_lock:
            _locks.add(self)

    def __enter__(self) -> None:
        self._acquire()
        if self._closed:
            self.__exit__()
            raise StoreError(f"{self._name}: the store is closed")

    def __exit__(self, *_: object) -> None:
        self._owner = None
        self._lock.release()

    def close(self) -> None:
        self._acquire()
        try:
            self._closed = True
            self._disconnect()
        finally:
            self.__exit__()

    def _acquire(self) -> None:
        if self._owner == threading.get_ident():
            raise KvistError(f"{self._name}: the store cannot be used inside its own transaction")
        # A waiter holds `_queue`, so the thread that just released `_lock` cannot retake it first.
        with self._queue:
            self._lock.acquire()
        self._owner = threading.get_ident()

    def _reset(self) -> None:
        self._queue, self._lock = threading.Lock(), threading.Lock()
        self._owner = None


_locks: weakref.WeakSet[StoreLock] = weakref.WeakSet()
_fork_lock = threading.Lock()
_held_for_fork: list[StoreLock] = []


def _before_fork() -> None:
    _fork_lock.acquire()
    for lock in list(_locks):
        if lock._owner != threading.get_ident():
            lock._acquire()
            _held_for_fork.append(lock)
            lock._disconnect()


def _after_fork(reopen: Callable[[StoreLock], None]) -> None:
    while _held_for_fork:
        reopen(_held_for_fork.pop())
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(StoreLock.__exit__),
        after_in_child=lambda: _after_fork(StoreLock._reset),
    )
