"""The rules of `TableStore` on Postgres, with retries, and short cuts for what is most frequent."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

from kvist.errors import StoreError
from kvist.stores.artifacts.protocol import Artifacts
from kvist.stores.postgres.appends import apply_all, were_applied
from kvist.stores.postgres.channel import STEERED, WRITTEN, Channel
from kvist.stores.postgres.database import Database
from kvist.stores.postgres.schedule import NOTIFY_DUE, PostgresSchedule
from kvist.stores.postgres.tables import PostgresTables, head_of, sound_bodies
from kvist.stores.protocol import Append, Listener, Outcome, SessionRecord, Steering
from kvist.stores.table_store import TableStore
from kvist.stores.tables import Details, Head
from kvist.values import Json

_RECORDS = f"""SELECT {", ".join(f"s.{name}" for name in Head._fields + Details._fields)},
    p.id, s.queue, s.settled IS DISTINCT FROM s.length AND s.due IS NOT NULL
    FROM kvist.sessions s LEFT JOIN kvist.sessions p ON p.number = s.parent"""
_OWN_ENTRIES = """SELECT number, shared, length, seq, crc, body FROM kvist.sessions
    LEFT JOIN kvist.entries ON session = number AND seq > %s AND seq <= %s
    WHERE id = %s ORDER BY seq"""
_STEERED = f"""UPDATE kvist.sessions SET due = CASE WHEN queue IS NOT NULL THEN %s END WHERE id = %s
    RETURNING pg_notify('{STEERED}', encode(id, 'hex')) IS NULL,
        CASE WHEN queue IS NOT NULL THEN {NOTIFY_DUE} IS NULL END"""
_LONGEST_LOG = 2**31 - 1


class PostgresStore(TableStore):
    """Opens the store at `url`, and creates its tables if need be.

    The attribute `url` leaves out the password, and `has_secret` says whether there was one.
    """

    def __init__(self, url: str) -> None:
        self._database = database = Database(url)
        self.url, self.schedule = database.name, PostgresSchedule(database)
        self.has_secret, self.hurry = database.has_secret, database.hurry
        self._patiently = database.patiently
        self._written, self._steered = Channel(database, WRITTEN), Channel(database, STEERED)
        self._quiet: set[str] = set()  # driven from here, and not steered since the last look
        super().__init__(PostgresTables(database))

    def sessions(self) -> list[SessionRecord]:
        return self._records("s.id IS NOT NULL ORDER BY s.updated DESC, s.number DESC")

    def find(self, session: str) -> SessionRecord | None:
        return next(iter(self._records("s.id = %s", session.encode(errors="surrogatepass"))), None)

    def create(self, record: SessionRecord, entries: Sequence[bytes] = ()) -> bool:
        return self._patiently(partial(super().create, record, entries))

    def read(self, session: str, after: int = 0, until: int | None = None) -> list[bytes]:
        after = min(max(after, 0), _LONGEST_LOG)
        until = _LONGEST_LOG if until is None else min(max(until, 0), _LONGEST_LOG)
        rows = self._patiently(
            lambda: self._database.run(_OWN_ENTRIES, after, until, session.encode())
        )
        if not rows:
            return []
        number, shared, length = rows[0][:3]
        bodies = sound_bodies(number, after, rows)
        if after >= shared and after + len(bodies) >= min(until, length):
            return bodies
        return self._patiently(partial(super().read, session, after, until))

    def has_news(self, session: str, after: int) -> bool:
        if session in self._quiet:
            return False
        self._steered.add(self, self._note_steered)
        self._quiet.add(session)
        return True

    def acquire(self, session: str, seconds: float) -> int:
        epoch = self._patiently(partial(super().acquire, session, seconds))
        self._quiet.discard(session)
        return epoch

    def commit(self, appends: Sequence[Append]) -> list[Outcome]:
        database, one_by_one, tries = self._database, super().commit, 0

        def attempt() -> list[Outcome]:
            nonlocal tries
            tries += 1
            if apply_all(database, appends) or (tries > 1 and were_applied(database, appends)):
                return ["committed"] * len(appends)
            outcomes = one_by_one(appends)
            for index, append in enumerate(appends):
                only_lets_go = append.hold == 0 and not append.entries
                if tries > 1 and only_lets_go and outcomes[index] == "replaced":
                    outcomes[index] = "committed"  # by the try whose reply was lost
            return outcomes

        outcomes = self._patiently(attempt)
        for append, outcome in zip(appends, outcomes, strict=True):
            if append.hold == 0 or outcome != "committed":
                self._quiet.discard(append.session)
        return outcomes

    def steer(self, session: str, after: int, decide: Steering) -> None:
        decided: list[tuple[list[bytes], tuple[Sequence[bytes], dict[str, Json]]]] = []

        def decide_once(news: list[bytes]) -> tuple[Sequence[bytes], dict[str, Json]]:
            if not decided:
                decided.append((news, decide(news)))
            elif decided[0][0] != news:
                raise StoreError(f"{self.url}: the connection broke, and nothing was recorded")
            self._database.run(_STEERED, self._database.now(), session.encode())
            return decided[0][1]

        self._patiently(partial(super().steer, session, after, decide_once))
        self._note_steered(session)

    def remember(self, session: str, origin: dict[str, Json]) -> None:
        self._patiently(partial(super().remember, session, origin))

    def remove(self, session: str) -> None:
        self._patiently(partial(super().remove, session))

    def listen(self, listener: Listener) -> AbstractContextManager[None]:
        return self._written.heard_by(listener)

    def artifacts(self) -> Artifacts:
        from kvist.stores.postgres.artifacts import PostgresArtifacts

        return PostgresArtifacts(self._database)

    def _note_steered(self, session: str | None) -> None:
        if session is None:
            self._quiet.clear()
        else:
            self._quiet.discard(session)

    def _records(self, condition: str, *values: object) -> list[SessionRecord]:
        query, split = f"{_RECORDS} WHERE {condition}", len(Head._fields)
        records = []
        for *row, parent, queue, queued in self._patiently(
            lambda: self._database.run(query, *values)
        ):
            head, details = head_of(row[:split]), Details._make(row[split:])
            record = self._record_of(head, details, None if parent is None else parent.decode())
            records.append(replace(record, queue=queue, queued=queued) if queue else record)
        return records
