"""What differs between the databases that hold artifacts: how rows are reached, and the index."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from kvist.stores.artifacts.protocol import Kind

_T = TypeVar("_T")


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


class WordIndex(Protocol):
    """Terms with the same Porter stem match. All but `prepare` is for use inside a transaction."""

    def prepare(self, terms: Sequence[str]) -> str:
        """The terms as `add` takes them. This may be slow."""
        ...

    def add(self, number: int, scope: int, kind: Kind, terms: str) -> None: ...

    def remove(self, number: int) -> None: ...

    def counts(self, within: Within, terms: Sequence[str], most: int) -> Sequence[int]:
        """How many artifacts have each term, superseded ones too, counting up to `most`."""
        ...

    def newest(
        self, within: Within, all_of: Sequence[str], any_of: Sequence[str], most: int
    ) -> Sequence[tuple[int, int, int, int]]:
        """The number, words, stars and raters of matches that are not superseded.

        `all_of` has its rarest term first. `any_of` is empty, or has rarer terms still.
        """
        ...

    def having(self, term: str, numbers: Sequence[int]) -> Sequence[int]:
        """Those of the artifacts that have the term."""
        ...


class Medium(Protocol):
    """The methods after `transact` are for use inside it."""

    name: str
    words: WordIndex

    def now(self) -> float: ...

    def transact(self, work: Callable[[], _T], *, write: bool) -> _T:
        """As one transaction. `work` may be begun more than once."""
        ...

    def run(self, statement: str, *values: object) -> Sequence[Any]:
        """Each `?` stands for a value."""
        ...

    def run_raw(self, statement: str) -> Sequence[Any]:
        """For rows that hold bytes and no text."""
        ...

    def lock(self, scope: str) -> None:
        """Give the scope a row if it has none, and keep other writers out of the scope."""
        ...

    def keep_vectors(self, vectors: Mapping[int, bytes]) -> None:
        """For those of the artifacts that still exist."""
        ...


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
