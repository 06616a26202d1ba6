"""Which of a fleet's sessions need a worker, and when. Only the Postgres store has a schedule."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from kvist.errors import KvistError
from kvist.stores.protocol import Store


class Claim(NamedTuple):
    """Sessions that were due, and are not due again before `until`."""

    sessions: Sequence[str]
    until: float


class Schedule(Protocol):
    """The times at which sessions are due for a worker.

    Steering a session that has a queue makes it due, in the same transaction. So a process that
    dies just after it has answered a question cannot leave the session asleep.
    """

    store_id: str

    def hand_over(self, session: str, queue: str) -> None:
        """Give the session to the queue's workers for good, and make it due."""

    def claim(self, queue: str, limit: int, seconds: float) -> Claim:
        """Take up to `limit` due sessions. They come due again in `seconds`, in case we die."""

    def postpone(self, claim: Claim, seconds: float) -> None:
        """Extend a claim by `seconds`, except for sessions that were made due again meanwhile."""

    def settle(self, session: str, length: int, wake_at: float | None) -> None:
        """Mark the session as dealt with until `wake_at`, unless its log is past `length`."""

    def defer(self, session: str, seconds: float) -> None:
        """Make a session whose work is not done due again in `seconds`."""

    def prolong(self, sessions: Sequence[str], seconds: float) -> None:
        """Renew the leases that this process holds on these sessions."""

    def seconds_to_next(self, queue: str) -> float | None: ...

    def listen(self, queue: str, on_due: Callable[[], object]) -> AbstractContextManager[object]:
        """`on_due` is called on some thread when `seconds_to_next` may have become less."""


def schedule_of(store: Store) -> Schedule:
    schedule: Schedule | None = getattr(store, "schedule", None)
    if schedule is None:
        raise KvistError(
            "a fleet needs a Postgres store, such as postgresql://HOST/DATABASE: a SQLite file or "
            "a store in memory is on one machine, and workers on others could not reach its log"
        )
    return schedule
