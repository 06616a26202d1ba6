"""`TableStore` on Postgres, with retries, and fast paths for the most frequent calls.

The usual commit, in which every driver is up to date, is one statement. That is one round trip,
and a driver that freezes holds no lock meanwhile. Any other commit takes the general path, where a
write transaction locks each session's row as it first reads it.

`has_news` makes no query: steering sends a notification, and the store listens for it.
"""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from kvist.errors import StoreError
from kvist.stores.artifacts.protocol import Artifacts
from kvist.stores.files import StoredFile
from kvist.stores.listing import Listing
from kvist.stores.patience import StoreTimeoutError
from kvist.stores.postgres.channel import STEERED, WRITTEN, Channel
from kvist.stores.postgres.database import IDENTITY, Database, outcome_unknown
from kvist.stores.postgres.files import PostgresFiles
from kvist.stores.postgres.listing import PostgresListing
from kvist.stores.postgres.migrations import MIGRATIONS
from kvist.stores.postgres.schedule import NOTIFY_DUE, PostgresSchedule
from kvist.stores.postgres.snapshots import postgres_snapshots
from kvist.stores.postgres.words import PostgresWords
from kvist.stores.programs import ProgramTable
from kvist.stores.protocol import Append, Listener, Outcome, SessionRecord, Steering
from kvist.stores.search.index import IndexedStore
from kvist.stores.snapshots import Snapshot
from kvist.stores.table_store import STRIDE, Details, Head, checksum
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

_T = TypeVar("_T")

_ALL_OR_NONE = f"""
    WITH asked AS (
        SELECT * FROM json_to_recordset(%b::text::json) AS asked
            (number bigint, leases bigint, after bigint, length bigint, summary text, hold float8)
    ), ready AS (
        SELECT FROM kvist.sessions s JOIN asked USING (number, leases)
        WHERE s.number = ANY (%b::bigint[]) AND s.length = after AND holder IS NOT NULL
            AND (SELECT format = {len(MIGRATIONS)} AND {IDENTITY} = %b::text FROM kvist.store)
        ORDER BY number FOR UPDATE OF s
    ), all_ready AS (
        SELECT %b::float8 AS now FROM ready HAVING count(*) = (SELECT count(*) FROM asked)
    ), added AS (
        INSERT INTO kvist.entries SELECT new.* FROM all_ready,
            unnest(%b::bigint[], %b::integer[], %b::integer[], %b::bytea[]) AS new
    )
    UPDATE kvist.sessions s SET
        length = asked.length,
        updated = now,
        summary = coalesce(asked.summary, s.summary),
        holder = CASE WHEN hold = 0 THEN NULL ELSE holder END,
        expires = coalesce(now + hold, expires)
    FROM asked, all_ready WHERE s.number = asked.number AND s.number = ANY (%b::bigint[])
    RETURNING pg_notify('{WRITTEN}', encode(id, 'hex')) IS NULL
"""

_HEADS = f"SELECT {', '.join(Head._fields)} FROM kvist.sessions"
_DETAILS = ", ".join(Details._fields)
_NOTIFY = f"RETURNING number, pg_notify('{WRITTEN}', encode(id, 'hex')) IS NULL"


class PostgresStore(IndexedStore):
    """Opens the store at `url`, and creates its tables if need be.

    The attribute `url` leaves out the password, and `has_secret` says whether there was one.
    """

    def __init__(self, url: str) -> None:
        self._database = database = Database(url)
        self.url, self.schedule = database.name, PostgresSchedule(database)
        self.has_secret, self.hurry = database.has_secret, database.patience.hurry
        self._retrying = database.retrying
        self._written, self._steered = Channel(database, WRITTEN), Channel(database, STEERED)
        self._unsteered: set[str] = set()  # sessions driven here, and not steered since `has_news`
        tables = _PostgresTables(database)
        super().__init__(tables, tables.words)

    def sessions(self) -> list[SessionRecord]:
        condition = "s.id IS NOT NULL ORDER BY s.updated DESC, s.number DESC"
        return list(self._records(condition).values())

    def find(self, session: str) -> SessionRecord | None:
        found = self._records("s.id = %s", session.encode(errors="surrogatepass"))
        return next(iter(found.values()), None)

    def create(
        self, record: SessionRecord, entries: Sequence[bytes] = (), files: Sequence[StoredFile] = ()
    ) -> bool:
        return self._retrying(partial(super().create, record, entries, files))

    def add_files(self, session: str, files: Sequence[StoredFile]) -> None:
        self._retrying(partial(super().add_files, session, files))

    def read_file(self, session: str, sha256: str) -> bytes | None:
        return self._retrying(partial(super().read_file, session, sha256))

    def snapshot(self, session: str) -> Snapshot | None:
        return self._retrying(partial(super().snapshot, session))

    def read(self, session: str, after: int = 0, until: int | None = None) -> list[bytes]:
        after = min(max(after, 0), _LONGEST_LOG)
        until = _LONGEST_LOG if until is None else min(max(until, 0), _LONGEST_LOG)
        rows = self._database.execute(_OWN_ENTRIES, after, until, session.encode())
        if not rows:
            return []
        number, shared, length = rows[0][:3]
        bodies = _intact_bodies(number, after, rows)
        if after >= shared and after + len(bodies) >= min(until, length):
            return bodies
        return self._retrying(partial(super().read, session, after, until))

    def has_news(self, session: str, after: int) -> bool:
        if session in self._unsteered:
            return False
        self._steered.add(self, self._note_steered)
        self._unsteered.add(session)
        return True

    def acquire(self, session: str, seconds: float) -> int:
        epoch = self._retrying(partial(super().acquire, session, seconds))
        self._unsteered.discard(session)
        return epoch

    def commit(self, appends: Sequence[Append]) -> list[Outcome]:
        database, one_by_one, tries = self._database, super().commit, 0

        def attempt() -> list[Outcome]:
            nonlocal tries
            tries += 1
            if _commit_all(database, appends) or (tries > 1 and _was_committed(database, appends)):
                return ["committed"] * len(appends)
            outcomes = one_by_one(appends)
            for index, append in enumerate(appends):
                only_releases = append.hold == 0 and not append.entries
                if tries > 1 and only_releases and outcomes[index] == "replaced":
                    outcomes[index] = "committed"  # by the try whose reply was lost
            return outcomes

        try:
            outcomes = self._retrying(attempt)
        except StoreTimeoutError as error:
            # These drivers stop now, and have no way to give their leases back.
            self._abandoned.update(append.epoch for append in appends)
            raise outcome_unknown(error) from None
        for append, outcome in zip(appends, outcomes, strict=True):
            self._abandoned.discard(append.epoch)
            if append.hold == 0 or outcome != "committed":
                self._unsteered.discard(append.session)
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

        self._retrying(partial(super().steer, session, after, decide_once))
        self._note_steered(session)

    def remember(self, session: str, origin: dict[str, Json]) -> None:
        self._retrying(partial(super().remember, session, origin))

    def remove(self, session: str) -> None:
        self._retrying(partial(super().remove, session))

    def listen(self, listener: Listener) -> AbstractContextManager[None]:
        return self._written.subscribed(listener)

    def artifacts(self) -> Artifacts:
        from kvist.stores.artifacts.store import TableArtifacts
        from kvist.stores.postgres.artifacts import PostgresBackend

        return TableArtifacts(PostgresBackend(self._database))

    def programs(self) -> ProgramTable:
        from kvist.stores.postgres.artifacts import PostgresBackend

        database, exists = self._database, "SELECT to_regclass('kvist.programs') IS NOT NULL"
        return ProgramTable(PostgresBackend(database), lambda: database.execute(exists)[0][0])

    def _note_steered(self, session: str | None) -> None:
        if session is None:
            self._unsteered.clear()
        else:
            self._unsteered.discard(session)

    def _reading(self, work: Callable[[], _T]) -> _T:
        return self._retrying(partial(super()._reading, work))

    def _records_by_number(self, numbers: Sequence[int]) -> dict[int, SessionRecord]:
        return self._records("s.number = ANY (%s::bigint[]) AND s.id IS NOT NULL", list(numbers))

    def _records(self, condition: str, *values: object) -> dict[int, SessionRecord]:
        query, split = f"{_RECORDS} WHERE {condition}", len(Head._fields)
        records = {}
        for *row, parent, queue, queued in self._database.execute(query, *values):
            head, details = _head(row[:split]), Details._make(row[split:])
            record = self._record_of(head, details, None if parent is None else parent.decode())
            records[head.number] = replace(record, queue=queue, queued=queued) if queue else record
        return records


def _commit_all(database: Database, appends: Sequence[Append]) -> bool:
    """The fast path. If any append is behind or replaced, apply none and return False."""
    numbers = [append.epoch // STRIDE for append in appends]
    if len(set(numbers)) < len(numbers):
        return False
    asked = [
        {
            "number": number,
            "leases": append.epoch % STRIDE,
            "after": append.after,
            "length": append.after + len(append.entries),
            "summary": None if append.summary is None else json.dumps(append.summary),
            "hold": append.hold,
        }
        for number, append in zip(numbers, appends, strict=True)
    ]
    rows = [
        (number, seq, _crc(number, seq, body), body)
        for number, append in zip(numbers, appends, strict=True)
        for seq, body in enumerate(append.entries, append.after + 1)
    ]
    columns: Sequence[object] = [list(column) for column in zip(*rows, strict=True)]
    values = database.identity, database.now(), *(columns or [None] * 4)
    return bool(database.run(_ALL_OR_NONE, json.dumps(asked), numbers, *values, numbers))


def _was_committed(database: Database, appends: Sequence[Append]) -> bool:
    """Whether an attempt whose reply was lost went through.

    Comparing one entry is enough: it holds a timestamp, so no one else writes the same bytes.
    """
    for append in appends:
        if append.entries:
            query = "SELECT body FROM kvist.entries WHERE session = %s AND seq = %s"
            found = database.run(query, append.epoch // STRIDE, append.after + 1)
            return [row[0] for row in found] == [append.entries[0]]
    return False


def _crc(number: int, seq: int, body: bytes) -> int:
    """The entry's checksum, shifted to fit a signed `integer`."""
    return checksum(number * STRIDE + seq, body) - 2**31


def _intact_bodies(number: int, after: int, rows: Iterable[Sequence[Any]]) -> list[bytes]:
    """The bodies before the first damaged or missing one. Each row ends in `seq, crc, body`."""
    bodies = []
    for expected, (*_, seq, crc, body) in enumerate(rows, after + 1):
        if seq != expected or crc != _crc(number, seq, body):
            break
        bodies.append(body)
    return bodies


def _head(row: Sequence[Any]) -> Head:
    return Head(row[0], None if row[1] is None else row[1].decode(), *row[2:])


class _PostgresTables:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run
        self.name, self.now, self.close = database.name, database.now, database.close
        self.files = PostgresFiles(database.name, database.run)
        self.snapshots = postgres_snapshots(database.run)
        self._local = threading.local()
        self.words = PostgresWords(database)
        self.listing: Listing = PostgresListing(database.run)

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[None]:
        with self._database.transaction(write=write):
            self._local.locking = " FOR UPDATE" if write else ""
            yield

    def heads(self) -> list[Head]:
        return list(map(_head, self._run(f"{_HEADS} WHERE id IS NOT NULL ORDER BY number DESC")))

    def head(self, session: str) -> Head | None:
        rows = self._run(f"{_HEADS} WHERE id = %s{self._local.locking}", session.encode())
        return _head(rows[0]) if rows else None

    def head_by_number(self, number: int) -> Head | None:
        rows = self._run(f"{_HEADS} WHERE number = %s{self._local.locking}", number)
        return _head(rows[0]) if rows else None

    def details(self, number: int) -> Details:
        [row] = self._run(f"SELECT {_DETAILS} FROM kvist.sessions WHERE number = %s", number)
        return Details._make(row)

    def insert(
        self, session: str, base: int | None, shared: int, length: int, rest: Details
    ) -> int:
        values = (session.encode(), base, shared, length, *rest)
        [(number, _)] = self._run(
            f"INSERT INTO kvist.sessions (id, base, shared, length, {_DETAILS})"
            f" VALUES ({', '.join(['%s'] * len(values))}) {_NOTIFY}",
            *values,
        )
        return int(number)

    def update(self, number: int, **fields: str | float | None) -> None:
        if "id" in fields:  # it is only ever set to None, on removal
            self._run(f"UPDATE kvist.sessions SET due = NULL WHERE number = %s {_NOTIFY}", number)
        settings = ", ".join(f"{column} = %s" for column in fields)
        statement = f"UPDATE kvist.sessions SET {settings} WHERE number = %s {_NOTIFY}"
        self._run(statement, *fields.values(), number)

    def delete(self, number: int) -> None:
        self._run(f"DELETE FROM kvist.sessions WHERE number = %s {_NOTIFY}", number)

    def longest_shared(self, number: int) -> int:
        [(most,)] = self._run("SELECT max(shared) FROM kvist.sessions WHERE base = %s", number)
        return most or 0

    def last(self, head: Head) -> int:
        return head.length  # always exact here, as a write must lock the row anyway

    def entries(self, number: int, after: int, until: int) -> list[bytes]:
        rows = self._run(
            "SELECT seq, crc, body FROM kvist.entries"
            " WHERE session = %s AND seq > %s AND seq <= %s ORDER BY seq",
            *(number, after, until),
        )
        return _intact_bodies(number, after, rows)

    def append(self, number: int, after: int, entries: Sequence[bytes]) -> None:
        if entries:
            seqs = list(range(after + 1, after + len(entries) + 1))
            crcs = [_crc(number, seq, body) for seq, body in zip(seqs, entries, strict=True)]
            self._run(
                f"""WITH added AS (
                    INSERT INTO kvist.entries
                    SELECT %s, * FROM unnest(%b::integer[], %b::integer[], %b::bytea[])
                ) UPDATE kvist.sessions SET length = %s WHERE number = %s {_NOTIFY}""",
                *(number, seqs, crcs, list(entries), seqs[-1], number),
            )

    def truncate(self, head: Head, after: int) -> None:
        self._run("DELETE FROM kvist.entries WHERE session = %s AND seq > %s", head.number, after)
        self.words.truncate(head.number, after)
