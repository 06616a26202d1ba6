"""What the engine needs of a store. To a store, an entry is a line of JSON that it never reads."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, runtime_checkable

from kvist.values import Json

if TYPE_CHECKING:
    from kvist.stores.artifacts.protocol import Artifacts


@dataclass(frozen=True)
class SessionRecord:
    """What is kept beside a log.

    `summary` is the engine's digest for listings, and `origin` the app and model that ran the
    session. A fork shares its first `inherited` entries with `parent`, which is None again once
    that is removed. `driven` says that a live driver holds the lease. A fleet's session
    has a `queue`, and is `queued` until a worker has dealt with all of its entries.
    """

    id: str
    length: int = 0
    created: float = 0.0
    updated: float = 0.0
    parent: str | None = None
    inherited: int = 0
    summary: dict[str, Json] = field(default_factory=dict)
    origin: dict[str, Json] = field(default_factory=dict)
    driven: bool = False
    queue: str | None = None
    queued: bool = False


class Append(NamedTuple):
    """A driver's write: `entries`, which may be none, follow entry number `after`.

    `hold` renews the lease for that many seconds, or ends it with 0. It and `summary` are left as
    they are when None.
    """

    session: str
    epoch: int
    after: int
    entries: Sequence[bytes]
    summary: dict[str, Json] | None = None
    hold: float | None = None


Outcome: TypeAlias = Literal["committed", "behind", "replaced"]
Steering: TypeAlias = Callable[[list[bytes]], tuple[Sequence[bytes], dict[str, Json]]]
Listener: TypeAlias = Callable[[str | None], object]


@runtime_checkable
class Store(Protocol):
    """Append-only logs, safe to use from any thread. Each method is one durable transaction.

    Faults of the medium raise `StoreError`. Writing to an unknown session raises `KvistError`.
    """

    def sessions(self) -> list[SessionRecord]:
        """All sessions, the most recently updated first."""
        ...

    def find(self, session: str) -> SessionRecord | None: ...

    def create(self, record: SessionRecord, entries: Sequence[bytes] = ()) -> bool:
        """Add a session, or return False if its id is taken. The store sets length and times.

        With a `parent`, the log is the parent's first `inherited` entries, not copied, and then
        `entries`. Without one it is just `entries`, and `inherited` is only kept.
        """
        ...

    def read(self, session: str, after: int = 0, until: int | None = None) -> list[bytes]:
        """Entries `after + 1` to `until`; none for an unknown session.

        A damaged or missing one raises `StoreError` with its number.
        """
        ...

    def has_news(self, session: str, after: int) -> bool:
        """A driver asks before each decision, and reads if so. True is always right. False says
        that no one has steered, and may be a moment late, as `commit` has the last word."""
        ...

    def acquire(self, session: str, seconds: float) -> int:
        """Take the lease and return a new epoch, or raise `SessionBusyError`.

        A lease is free once it has ended, or at once if its process on this machine is dead.
        """
        ...

    def commit(self, appends: Sequence[Append]) -> list[Outcome]:
        """Apply the writes of several drivers together. Each is applied whole or not at all.

        One is `replaced` if its epoch no longer holds the lease (a removed session's too), and
        `behind` if the log is longer than `after`.
        """
        ...

    def steer(self, session: str, after: int, decide: Steering) -> None:
        """Append without the lease. While no one else can write, `decide` gets the entries that
        follow `after`, and returns new entries and a summary. If it raises, nothing changes."""
        ...

    def remember(self, session: str, origin: dict[str, Json]) -> None:
        """Replace the session's `origin`."""
        ...

    def remove(self, session: str) -> None:
        """Delete a session, except the entries that its forks still share.

        Raises `SessionBusyError` while it is driven.
        """
        ...

    def listen(self, listener: Listener) -> AbstractContextManager[object]:
        """Inside the block, `listener(session)` is called on some thread, soon after any process
        has written to that session. None stands for any session."""
        ...

    def artifacts(self) -> "Artifacts":
        """The long-term memory. An artifact outlives the session that made it."""
        ...

    def close(self) -> None: ...
