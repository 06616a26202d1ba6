"""What a session knows of who wrote what. `fold.trust` keeps it, and `guards` judges calls by it.

There are two halves. A *taint* says that untrusted text has reached a stack, a call, a variable or
a key of shared state. It is the name of where that text came from, or empty. A *ledger* has texts
themselves: `known` those of the person and of trusted tools, and `seen` the untrusted ones.

A taint only says that a line of work must be checked. The ledgers decide which values pass.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from kvist.core.sources import Source
from kvist.values import Json

if TYPE_CHECKING:
    from kvist.core.lazy import LazyList, LazySet
    from kvist.core.tokens import Index


class Ledger:
    """Sources in order. Each is indexed only when a search first needs it, and then once."""

    __slots__ = ("_index", "is_loose", "sources")

    def __init__(self, sources: "list[Source] | LazyList[Source]", is_loose: bool = False) -> None:
        self.sources, self.is_loose = sources, is_loose
        self._index: Index | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ledger) and self.sources == other.sources

    def find(self, leaf: Json) -> Source | None:
        if self._index is None:
            from kvist.core.tokens import Index  # most sessions never search

            self._index = Index(self.is_loose)
        for source in self.sources[len(self._index) :]:
            self._index.add(source)
        return self._index.find(leaf)

    def cut(self, length: int) -> None:
        del self.sources[length:]
        if self._index:
            self._index.cut(length)


class _Mark(NamedTuple):
    turn: int
    known: int
    seen: int
    variables: dict[str, str]
    shared: dict[tuple[str, str], str]
    agents: dict[str, str]


@dataclass(slots=True)
class Trust:
    """`variables`, `shared` and the instructions of `agents` have their taints here.

    Two things only ever grow: the `turns` in which some line of work was tainted, and the `names`
    of the variables that have been. While `turns` is empty, there is nothing to check.
    With `has_shown_compiler`, a look or a trial has at some time given a compiler untrusted text.
    """

    known: Ledger = field(default_factory=lambda: Ledger([]))
    seen: Ledger = field(default_factory=lambda: Ledger([], is_loose=True))
    variables: dict[str, str] = field(default_factory=dict)
    shared: dict[tuple[str, str], str] = field(default_factory=dict)
    agents: dict[str, str] = field(default_factory=dict)
    turns: "set[int] | LazySet[int]" = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    has_shown_compiler: bool = False
    _mark: _Mark | None = None

    def begin_pass(self, turn: int) -> None:
        """A previewed turn starts for the first time, or is folded again and so goes back."""
        if (mark := self._mark) and mark.turn == turn:
            self.known.cut(mark.known)
            self.seen.cut(mark.seen)
        else:
            lengths = len(self.known.sources), len(self.seen.sources)
            mark = self._mark = _Mark(turn, *lengths, self.variables, self.shared, self.agents)
        self.variables, self.shared = dict(mark.variables), dict(mark.shared)
        self.agents = dict(mark.agents)
