"""A fleet's `Schedule`, kept in three columns of a session's row: queue, due and settled."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from kvist.stores.lease_holder import this_process
from kvist.stores.postgres.channel import DUE, WRITTEN, Channel
from kvist.stores.postgres.database import Database
from kvist.stores.schedule import Claim

NOTIFY_DUE = f"pg_notify('{DUE}', encode(queue::bytea, 'hex'))"


class PostgresSchedule:
    """Each statement is safe to repeat: at worst a session is due once more, or a little later."""

    def __init__(self, database: Database) -> None:
        self._database, self.store_id = database, database.id
        self._run = database.execute
        self._channel = Channel(database, DUE)

    def hand_over(self, session: str, queue: str) -> None:
        self._run(
            f"""UPDATE kvist.sessions SET queue = %s, due = %s WHERE id = %s
            RETURNING {NOTIFY_DUE} IS NULL, pg_notify('{WRITTEN}', encode(id, 'hex')) IS NULL""",
            *(queue, self._database.now(), session.encode()),
        )

    def claim(self, queue: str, limit: int, seconds: float) -> Claim:
        now = self._database.now()
        rows = self._run(
            """UPDATE kvist.sessions SET due = %s WHERE number = ANY (ARRAY(
                SELECT number FROM kvist.sessions WHERE queue = %s AND due <= %s
                ORDER BY due LIMIT %s FOR UPDATE SKIP LOCKED
            )) RETURNING id""",
            *(now + seconds, queue, now, limit),
        )
        return Claim([id.decode() for (id,) in rows], now + seconds)

    def postpone(self, claim: Claim, seconds: float) -> None:
        self._run(
            """UPDATE kvist.sessions SET due = due + %s WHERE number = ANY (ARRAY(
                SELECT number FROM kvist.sessions WHERE id = ANY (%s) AND due = %s
                ORDER BY number FOR UPDATE
            ))""",
            *(seconds, [id.encode() for id in claim.sessions], claim.until),
        )

    def settle(self, session: str, length: int, wake_at: float | None) -> None:
        # A timer is by this machine's clock, and the schedule by the server's.
        due = wake_at and wake_at + self._database.skew
        self._run(
            f"""UPDATE kvist.sessions SET due = %s, settled = length WHERE id = %s AND length = %s
            RETURNING pg_notify('{WRITTEN}', encode(id, 'hex')) IS NULL,
                CASE WHEN due IS NOT NULL THEN {NOTIFY_DUE} IS NULL END""",
            *(due, session.encode(), length),
        )

    def defer(self, session: str, seconds: float) -> None:
        self._run(
            f"UPDATE kvist.sessions SET due = %s WHERE id = %s RETURNING {NOTIFY_DUE} IS NULL",
            *(self._database.now() + seconds, session.encode()),
        )

    def prolong(self, sessions: Sequence[str], seconds: float) -> None:
        self._run(
            "UPDATE kvist.sessions SET expires = %s WHERE id = ANY (%s) AND holder = %s",
            self._database.now() + seconds,
            [id.encode() for id in sessions],
            this_process().dump(),
        )

    def seconds_to_next(self, queue: str) -> float | None:
        query = "SELECT min(due) FROM kvist.sessions WHERE queue = %s AND due IS NOT NULL"
        [(due,)] = self._run(query, queue)
        return None if due is None else max(due - self._database.now(), 0)

    def listen(self, queue: str, on_due: Callable[[], object]) -> AbstractContextManager[None]:
        return self._channel.subscribed(lambda named: named in (queue, None) and on_due())
