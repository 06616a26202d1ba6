"""Artifacts in Postgres. Their text is kept as UTF-8 bytes, since `text` refuses NUL."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from kvist.stores.artifacts.medium import WordIndex
from kvist.stores.artifacts.tables import TableArtifacts
from kvist.stores.postgres.database import Database
from kvist.stores.postgres.words import PostgresWords

# The shared SQL names no schema. Its reads stop early only if they follow an index, which the
# planner cannot be left to choose: it knows little of a word, and nothing of a new table.
_SETTINGS = """SELECT set_config('search_path', 'kvist', true), set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true)"""

_T = TypeVar("_T")


class PostgresArtifacts(TableArtifacts):
    def __init__(self, database: Database) -> None:
        super().__init__(_PostgresMedium(database))


class _PostgresMedium:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.name = database.name
        self.words: WordIndex = PostgresWords(database)

    def now(self) -> float:
        return self._database.now()

    def transact(self, work: Callable[[], _T], *, write: bool) -> _T:
        def attempt() -> _T:
            with self._database.transaction(write=write):
                self._database.run(_SETTINGS)
                return work()

        return self._database.patiently(attempt)

    def run(self, statement: str, *values: object) -> Sequence[Any]:
        encoded = (value.encode() if isinstance(value, str) else value for value in values)
        rows = self._database.run(statement.replace("?", "%s"), *encoded)
        return [tuple(map(_decoded, row)) for row in rows]

    def run_raw(self, statement: str) -> Sequence[Any]:
        return self._database.run(statement)

    def lock(self, scope: str) -> None:
        self.run(
            """INSERT INTO artifact_scopes (name) VALUES (?)
            ON CONFLICT (sha256(name)) DO UPDATE SET size = 0 WHERE false""",  # locks all the same
            scope,
        )

    def keep_vectors(self, vectors: Mapping[int, bytes]) -> None:
        # The lock makes a removal wait, so that it leaves no vector behind.
        self._database.run(
            """INSERT INTO artifact_vectors SELECT number, vector
            FROM unnest(%s::bigint[], %s::bytea[]) AS fresh (number, vector)
            JOIN artifacts USING (number) ORDER BY number FOR KEY SHARE OF artifacts
            ON CONFLICT DO NOTHING""",
            *(list(vectors), list(vectors.values())),
        )


def _decoded(value: object) -> object:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
