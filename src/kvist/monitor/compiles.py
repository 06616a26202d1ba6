"""What the monitor keeps of a compile: its draft while it runs, and the rest until its turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kvist.compiler.protocol import ON_DRAFT
from kvist.core.budget import Meter
from kvist.core.entries import AnyEntry
from kvist.language.program import Program
from kvist.sessions.handle import SessionHandle
from kvist.sessions.session import Session
from kvist.stores.memory import MemoryStore
from kvist.stores.protocol import Store
from kvist.values import storable_text

if TYPE_CHECKING:
    from kvist.stores.artifacts.protocol import Artifacts


@dataclass(eq=False)
class Compiled:
    """A program that is yet to run, and its cost.

    `session` is the one that it was compiled for, if any. If that did not exist, `unlogged` has
    the entries of the compile, for the session that runs the program.
    """

    program: Program
    meter: Meter
    session: str | None
    unlogged: list[AnyEntry]


@dataclass
class _Draft:
    text: str = ""


class Drafts:
    """The scripts that are being written, each by the name of its compile. Safe from any thread."""

    def __init__(self) -> None:
        self._texts: dict[str, _Draft] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._texts))

    def text(self, name: str) -> str | None:
        draft = self._texts.get(name)
        return storable_text(draft.text) if draft else None

    @contextmanager
    def kept(self, name: str) -> Iterator[None]:
        """Keep the draft of what this thread compiles meanwhile."""
        self._texts[name] = own = _Draft()  # so that text which comes late goes nowhere
        token = ON_DRAFT.set(partial(setattr, own, "text"))
        try:
            yield
        finally:
            ON_DRAFT.reset(token)
            self._texts.pop(name, None)


def log_in_memory(session: Session) -> None:
    """Keep a new session out of its store. Its tools still read the store's long-term memory."""
    old = session._handle
    scratch = _Scratch(old.store)
    session._attach(SessionHandle(lambda: scratch, old.id, old.origin, old.resources))


class _Scratch(MemoryStore):
    def __init__(self, real: Store) -> None:
        super().__init__()
        self._real = real

    def artifacts(self) -> "Artifacts":
        return self._real.artifacts()
