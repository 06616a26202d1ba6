"""Lets threads into a store one at a time, and keeps them out across `os.fork`."""

import os
import threading
import weakref
from collections.abc import Callable

from kvist.errors import KvistError, StoreError


class Gate:
    """A lock that a thread in a tight loop cannot keep to itself.

    `let_go` drops what must not outlive the store or cross into a forked child.
    """

    _inside: int | None  # the thread

    def __init__(self, name: str, let_go: Callable[[], None] = lambda: None) -> None:
        self._name = name
        self._let_go = let_go
        self._closed = False
        self._reset()
        with _forking:
            _gates.add(self)

    def __enter__(self) -> None:
        self._acquire()
        if self._closed:
            self.__exit__()
            raise StoreError(f"{self._name}: the store is closed")

    def __exit__(self, *_: object) -> None:
        self._inside = None
        self._lock.release()

    def close(self) -> None:
        self._acquire()
        try:
            self._closed = True
            self._let_go()
        finally:
            self.__exit__()

    def _acquire(self) -> None:
        if self._inside == threading.get_ident():
            raise KvistError(f"{self._name}: the store cannot be used inside its own transaction")
        # Whoever waits holds the queue, so the thread that leaves cannot walk straight back in.
        with self._queue:
            self._lock.acquire()
        self._inside = threading.get_ident()

    def _reset(self) -> None:
        self._queue, self._lock = threading.Lock(), threading.Lock()
        self._inside = None


_gates: weakref.WeakSet[Gate] = weakref.WeakSet()
_forking = threading.Lock()
_held: list[Gate] = []


def _before_fork() -> None:
    _forking.acquire()
    for gate in list(_gates):
        if gate._inside != threading.get_ident():
            gate._acquire()
            _held.append(gate)
            gate._let_go()


def _after_fork(reopen: Callable[[Gate], None]) -> None:
    while _held:
        reopen(_held.pop())
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(Gate.__exit__),
        after_in_child=lambda: _after_fork(Gate._reset),
    )
