"""Asks tool servers what they have: only those that a run needs, and never on its event loop.

Any look-up of a tool may turn out to need a server. Blocking code just waits for it. Code on a loop
goes through `without_waiting`, where that look-up raises `NotListedError`, and tries again later.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import ContextVar

from kvist.errors import KvistError
from kvist.threads import Background
from kvist.tools.definition import Tool, Toolset

_LONGEST_GRACE_SECONDS = 1.0
_may_wait = ContextVar("may_wait", default=True)


class ListingError(KvistError):
    """A server did not list its tools."""


class NotListedError(Exception):
    """A look-up needs one of the servers that have yet to answer."""

    def __init__(self, pending: Sequence[Future[list[Tool]]]) -> None:
        self._pending = pending

    def wait(self) -> None:
        """Until one answers. The others get as long again, so that a clash of names shows."""
        began = time.monotonic()
        wait(self._pending, return_when=FIRST_COMPLETED)
        wait(self._pending, min(time.monotonic() - began + 0.01, _LONGEST_GRACE_SECONDS))


class without_waiting:
    """A class, because each decision enters one, and a generator would add a third to its cost."""

    def __enter__(self) -> None:
        self._token = _may_wait.set(False)

    def __exit__(self, *_: object) -> None:
        _may_wait.reset(self._token)


class Listings:
    """Each server is asked once. `on_answer` is called on another thread."""

    def __init__(self, on_answer: Callable[[], object]) -> None:
        self._on_answer = on_answer
        self._asked: dict[int, Future[list[Tool]]] = {}

    def tools(self, toolset: Toolset) -> list[Tool]:
        *_, tools = self.so_far([toolset])
        return tools

    def so_far(self, toolsets: Sequence[Toolset]) -> Iterator[list[Tool]]:
        """The tools of all that have answered, again after each answer.

        A server's failure is raised only at the end, so whoever stops early is not hindered by it.
        """
        asked = [self._ask(toolset) for toolset in toolsets]
        while True:
            pending = [one for one in asked if not one.done()]
            listed = [one for one in asked if one not in pending and not one.exception()]
            yield [tool for one in listed for tool in one.result()]
            if not pending:
                break
            if not _may_wait.get():
                raise NotListedError(pending)
            NotListedError(pending).wait()
        for one in asked:
            one.result()

    def _ask(self, toolset: Toolset) -> Future[list[Tool]]:
        def ask() -> None:
            try:
                listing.set_result(toolset.tools())
            except KvistError as error:
                listing.set_exception(ListingError(str(error)))
            except BaseException as error:
                listing.set_exception(error)
            self._on_answer()

        listing: Future[list[Tool]] = Future()
        if self._asked.setdefault(id(toolset), listing) is listing:
            Background(ask, lambda: None)
        return self._asked[id(toolset)]
