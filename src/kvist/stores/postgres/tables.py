"""The rows of a store in Postgres. A write locks each session's row as it first reads it."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kvist.stores.postgres.channel import WRITTEN
from kvist.stores.postgres.database import Database
from kvist.stores.tables import STRIDE, Details, Head, checksum

_HEADS = f"SELECT {', '.join(Head._fields)} FROM kvist.sessions"
_DETAILS = ", ".join(Details._fields)
_NOTIFY = f"RETURNING number, pg_notify('{WRITTEN}', encode(id, 'hex')) IS NULL"


def crc_of(number: int, seq: int, body: bytes) -> int:
    """Less 2**31, to fit an `integer`."""
    return checksum(number * STRIDE + seq, body) - 2**31


def sound_bodies(number: int, after: int, rows: Iterable[Sequence[Any]]) -> list[bytes]:
    """Of rows that end in `seq, crc, body`, those before a damaged or missing one."""
    bodies = []
    for expected, (*_, seq, crc, body) in enumerate(rows, after + 1):
        if seq != expected or crc != crc_of(number, seq, body):
            break
        bodies.append(body)
    return bodies


def head_of(row: Sequence[Any]) -> Head:
    return Head(row[0], None if row[1] is None else row[1].decode(), *row[2:])


class PostgresTables:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run
        self.name, self.now, self.close = database.name, database.now, database.close
        self._local = threading.local()

    @contextmanager
    def transaction(self, *, write: bool, sync: bool = True) -> Iterator[None]:
        with self._database.transaction(write=write):
            self._local.locking = " FOR UPDATE" if write else ""
            yield

    def heads(self) -> list[Head]:
        return list(map(head_of, self._run(f"{_HEADS} WHERE id IS NOT NULL ORDER BY number DESC")))

    def head(self, session: str) -> Head | None:
        rows = self._run(f"{_HEADS} WHERE id = %s{self._local.locking}", session.encode())
        return head_of(rows[0]) if rows else None

    def numbered(self, number: int) -> Head | None:
        rows = self._run(f"{_HEADS} WHERE number = %s{self._local.locking}", number)
        return head_of(rows[0]) if rows else None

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
        if "id" in fields:  # only ever taken away
            self._run(f"UPDATE kvist.sessions SET due = NULL WHERE number = %s {_NOTIFY}", number)
        settings = ", ".join(f"{column} = %s" for column in fields)
        statement = f"UPDATE kvist.sessions SET {settings} WHERE number = %s {_NOTIFY}"
        self._run(statement, *fields.values(), number)

    def delete(self, number: int) -> None:
        self._run(f"DELETE FROM kvist.sessions WHERE number = %s {_NOTIFY}", number)

    def most_shared(self, number: int) -> int:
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
        return sound_bodies(number, after, rows)

    def append(self, number: int, after: int, entries: Sequence[bytes]) -> None:
        if entries:
            seqs = list(range(after + 1, after + len(entries) + 1))
            crcs = [crc_of(number, seq, body) for seq, body in zip(seqs, entries, strict=True)]
            self._run(
                f"""WITH added AS (
                    INSERT INTO kvist.entries
                    SELECT %s, * FROM unnest(%b::integer[], %b::integer[], %b::bytea[])
                ) UPDATE kvist.sessions SET length = %s WHERE number = %s {_NOTIFY}""",
                *(number, seqs, crcs, list(entries), seqs[-1], number),
            )

    def truncate(self, head: Head, after: int) -> None:
        self._run("DELETE FROM kvist.entries WHERE session = %s AND seq > %s", head.number, after)
