"""Which of a fleet's sessions need a worker, and when. Only Postgres can keep that."""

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
    """Steering a session that has a queue makes it due, in the same transaction.

    So a process that dies just after it has answered loses no wake-up.
    """

    store_id: str

    def hand_over(self, session: str, queue: str) -> None:
        """Give the session to the queue's workers for good, and make it due."""
        ...

    def claim(self, queue: str, limit: int, seconds: float) -> Claim: ...

    def postpone(self, claim: Claim, seconds: float) -> None:
        """Those of the sessions that nothing has made due since."""
        ...

    def settle(self, session: str, length: int, wake_at: float | None) -> None:
        """Unless it has grown past `length`, it leaves the queue, and is due at any `wake_at`."""
        ...

    def defer(self, session: str, seconds: float) -> None:
        """Its work is not done, and it is due again in that time."""
        ...

    def prolong(self, sessions: Sequence[str], seconds: float) -> None:
        """Renew those of their leases that this process holds."""
        ...

    def seconds_to_next(self, queue: str) -> float | None: ...

    def listen(self, queue: str, on_due: Callable[[], object]) -> AbstractContextManager[object]:
        """`on_due` is called on some thread when `seconds_to_next` may have become less."""
        ...


def schedule_of(store: Store) -> Schedule:
    schedule: Schedule | None = getattr(store, "schedule", None)
    if schedule is None:
        raise KvistError(
            "a fleet needs a Postgres store, such as postgresql://HOST/DATABASE: a SQLite file or "
            "a store in memory is on one machine, and workers on others could not reach its log"
        )
    return schedule
