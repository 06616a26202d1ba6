"""The word index in Postgres: a row for each stem of each artifact, in one B-tree.

A `tsvector` holds at most 1 MB and stems in another way than SQLite, and a GIN index cannot give
the newest matches without reading them all.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from kvist.stores.artifacts.medium import Within
from kvist.stores.artifacts.protocol import Kind
from kvist.stores.postgres.database import Database

# A subquery with a value, unlike EXISTS, is never turned into a join that reads every match.
_HAS_TERM = """(SELECT true FROM artifact_words
    WHERE term = %s AND scope = found.scope AND artifact = found.number)"""


class PostgresWords:
    """The protocol `WordIndex` describes the methods."""

    def __init__(self, database: Database) -> None:
        self._run = database.run

    def prepare(self, terms: Sequence[str]) -> str:
        return " ".join(stem.hex() for stem in sorted(set(_stems(terms))))

    def add(self, number: int, scope: int, kind: Kind, terms: str) -> None:
        self._run(
            """WITH added AS (
                INSERT INTO artifact_terms VALUES (
                    %s, %s, ARRAY(SELECT decode(string_to_table(%s, ' '), 'hex'))
                ) RETURNING *
            ) INSERT INTO artifact_words SELECT unnest(terms), scope, artifact, %s FROM added""",
            *(number, scope, terms, kind.encode()),
        )

    def remove(self, number: int) -> None:
        [(scope,)] = self._run("SELECT scope FROM artifact_terms WHERE artifact = %s", number)
        self._run(
            """WITH gone AS (DELETE FROM artifact_terms WHERE artifact = %s RETURNING terms)
            DELETE FROM artifact_words
            WHERE term = ANY((SELECT terms FROM gone)::bytea[]) AND scope = %s AND artifact = %s""",
            *(number, scope, number),
        )

    def counts(self, within: Within, terms: Sequence[str], most: int) -> Sequence[int]:
        rows = self._run(
            f"""SELECT (SELECT count(*) FROM (
                SELECT FROM artifact_words WHERE term = stem AND {within.condition} LIMIT %s
            ) AS found) FROM unnest(%s::bytea[]) WITH ORDINALITY AS asked (stem, n) ORDER BY n""",
            *(most, _stems(terms)),
        )
        return [count for (count,) in rows]

    def newest(
        self, within: Within, all_of: Sequence[str], any_of: Sequence[str], most: int
    ) -> Sequence[tuple[int, int, int, int]]:
        # Walk the matches of the rarest terms, and look up the others. OFFSET keeps to that plan.
        stems, walked = _stems([*any_of, *all_of]), len(any_of) or 1
        return self._run(
            f"""SELECT found.number, words, stars, raters FROM (
                SELECT DISTINCT artifact AS number, scope FROM artifact_words
                WHERE term IN ({", ".join(["%s"] * walked)}) AND {within.condition}
                ORDER BY artifact DESC OFFSET 0
            ) AS found, LATERAL (
                SELECT words, stars, raters FROM artifacts
                WHERE number = found.number AND NOT superseded OFFSET 0
            ) AS artifact
            WHERE {" AND ".join([_HAS_TERM] * (len(stems) - walked)) or "true"}
            ORDER BY found.number DESC LIMIT %s""",
            *(*stems, most),
        )

    def having(self, term: str, numbers: Sequence[int]) -> Sequence[int]:
        rows = self._run(
            f"""SELECT number FROM artifacts AS found
            WHERE number = ANY(%s::bigint[]) AND {_HAS_TERM}""",
            *(list(numbers), *_stems([term])),
        )
        return [number for (number,) in rows]


def _stems(terms: Sequence[str]) -> list[bytes]:
    """One for each term, by the stemmer of Python's SQLite, so that all stores find the same."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE words USING fts5 (terms, tokenize = 'porter ascii')")
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab (words, instance)")
        db.execute("INSERT INTO words VALUES (?)", [" ".join(terms)])
        rows = db.execute("SELECT CAST(term AS BLOB) FROM stems ORDER BY offset")
        return [stem for (stem,) in rows]
