"""The rows of snapshots, one for each session. `engine/snapshots.py` says what is in them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol


class Snapshot(NamedTuple):
    """A session's state just after `entry`, which is number `seq`."""

    seq: int
    entry: bytes
    body: bytes


class SnapshotRow(NamedTuple):
    """A snapshot as of entry `seq`. `crc` covers that entry, its key and the body."""

    seq: int
    crc: int
    body: bytes


class SnapshotTable(Protocol):
    """For use inside a transaction. Sessions go by number. A store may lack the table."""

    def get(self, number: int) -> SnapshotRow | None: ...

    def put(self, number: int, row: SnapshotRow) -> bool: ...

    def delete(self, number: int) -> None: ...


class MemorySnapshots:
    def __init__(self) -> None:
        self._rows: dict[int, SnapshotRow] = {}

    def get(self, number: int) -> SnapshotRow | None:
        return self._rows.get(number)

    def put(self, number: int, row: SnapshotRow) -> bool:
        self._rows[number] = row
        return True

    def delete(self, number: int) -> None:
        self._rows.pop(number, None)


class SqlSnapshots:
    """`run` takes a `?` for each value. The query `exists` finds a row if the table does."""

    def __init__(self, run: Callable[..., Sequence[Any]], table: str, exists: str) -> None:
        self._run, self._table, self._exists = run, table, exists

    def get(self, number: int) -> SnapshotRow | None:
        match self._if_exists(f"SELECT seq, crc, body FROM {self._table} WHERE number = ?", number):
            case [(int(seq), int(crc), bytes(body))]:  # SQLite lets a column hold any type
                return SnapshotRow(seq, crc, body)
        return None

    def put(self, number: int, row: SnapshotRow) -> bool:
        rows = self._if_exists(
            f"""INSERT INTO {self._table} VALUES (?, ?, ?, ?) ON CONFLICT (number)
            DO UPDATE SET seq = excluded.seq, crc = excluded.crc, body = excluded.body
            RETURNING number""",
            *(number, *row),
        )
        return bool(rows)

    def delete(self, number: int) -> None:
        self._if_exists(f"DELETE FROM {self._table} WHERE number = ?", number)

    def _if_exists(self, statement: str, *values: object) -> Sequence[Any]:
        return self._run(statement, *values) if self._run(self._exists) else ()
