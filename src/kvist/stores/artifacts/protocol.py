"""What a store does for artifacts. `tests/stores/test_artifacts.py` holds every store to it.

A scope is absolute: to a call that names one, the artifacts of another do not exist. `scope=None`
means all scopes, and is for an operator's commands. Every method blocks, and is safe in any thread.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, get_args

from kvist.values import Json

Kind = Literal["insight", "text", "code", "file", "learning"]
KINDS: tuple[Kind, ...] = get_args(Kind)

MAX_CHARACTERS = 1_000_000  # of an artifact's content, title and metadata together, or a comment
MAX_NAME = 1000  # characters of an id, a scope or a rater


@dataclass(frozen=True)
class Rating:
    average: float | None = None
    count: int = 0


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """The store sets `created`, `superseded` and `rating`, whatever `save` is given."""

    id: str  # unique in the store, across scopes
    scope: str
    kind: Kind
    content: str
    title: str = ""
    metadata: dict[str, Json] = field(default_factory=dict)
    session: str | None = None
    entry: int | None = None
    agent: str | None = None
    sources: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()  # learnings, and only a learning has any
    created: float = 0.0
    superseded: bool = False  # for as long as a learning that supersedes it exists
    rating: Rating = Rating()


@dataclass(frozen=True)
class Hit:
    artifact: Artifact
    score: float  # above 0, and higher is better; comparable only within one search


@dataclass(frozen=True)
class Review:
    rater: str
    stars: int
    comment: str = ""


class Artifacts(Protocol):
    """Bad input, such as an id that the scope lacks, raises `KvistError` and changes nothing."""

    def save(self, artifact: Artifact) -> Artifact:
        """The artifact as stored. If its scope has the id already, that one, unchanged."""
        ...

    def get(self, scope: str | None, id: str) -> Artifact | None: ...

    def search(
        self, scope: str | None, query: str, limit: int = 5, kind: Kind | None = None
    ) -> Sequence[Hit]:
        """The best first, and none that is superseded. Any text is a valid query."""
        ...

    def list(
        self, scope: str | None, limit: int | None = None, kind: Kind | None = None
    ) -> Sequence[Artifact]:
        """The newest first, superseded ones too."""
        ...

    def rate(
        self, scope: str | None, id: str, rater: str, stars: int, comment: str = ""
    ) -> Artifact:
        """Give 1 to 5 stars, in place of this rater's earlier ones. The artifact as it now is."""
        ...

    def reviews(self, scope: str | None, id: str) -> Sequence[Review]:
        """Each rater's latest, by rater."""
        ...

    def remove(self, scope: str | None, id: str) -> None:
        """Erase it with its ratings. Those that cite it keep the id."""
        ...

    def best_learnings(self, scope: str | None, limit: int = 5) -> Sequence[Artifact]:
        """Those not superseded: the best rated first, with unrated as 3, and then the newest."""
        ...

    def scopes(self) -> dict[str, int]:
        """How many artifacts each scope has, in the order of their names."""
        ...
