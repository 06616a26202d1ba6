"""The index of a Postgres store's logs: `tsvector` rows under a GIN index.

Vectors and queries are written out here, so Postgres's parser and its language settings play no
part. A vector keeps only 256 places of a word, so a long entry takes several rows. They overlap by
the longest phrase.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from kvist.stores.migrations import APPLICATION_ID
from kvist.stores.postgres.database import Database
from kvist.stores.postgres.migrations import LACKS_INDEX
from kvist.stores.search.index import EntryWords, Noted
from kvist.stores.search.query import MOST_PHRASE_WORDS, Term

_ROW_WORDS = 250
# A lock on the session's row would hold up its commits.
_LOCK = f"SELECT pg_advisory_xact_lock({APPLICATION_ID}, 1) IS NULL"
_DONE = "coalesce((SELECT seq FROM kvist.sessions_indexed WHERE number = s.number), shared)"
_UNCHANGED = """kvist.sessions s WHERE number = ANY (%b::bigint[]) AND holder IS NULL
    AND (number, length, updated) IN (
        SELECT * FROM unnest(%b::bigint[], %b::bigint[], %b::float8[])
    )"""

_T = TypeVar("_T")


class PostgresWords:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run

    def transact(self, work: Callable[[], _T], *, write: bool) -> _T:
        def attempt() -> _T:
            with self._database.transaction(write=write):
                if write:
                    self._run(_LOCK)
                return work()

        return self._database.retrying(attempt)

    def noted(self, after: int, limit: int) -> Sequence[Noted]:
        rows = self._run(
            f"""SELECT number, {_DONE}, length, updated, holder IS NOT NULL, id, summary
            FROM kvist.sessions s WHERE number = ANY (ARRAY(
                SELECT number FROM kvist.sessions_unindexed WHERE number > %s
                ORDER BY number LIMIT %s
            ))""",
            *(after, limit),
        )
        return sorted(Noted._make([*row, id and id.decode(), text]) for *row, id, text in rows)

    def last_noted(self) -> int:
        return self._run("SELECT max(number) FROM kvist.sessions_unindexed")[0][0] or 0

    def all_noted(self) -> Sequence[int]:
        return [number for (number,) in self._run("SELECT number FROM kvist.sessions_unindexed")]

    def name(self, names: Sequence[tuple[Noted, str]]) -> None:
        if not names:
            return
        rows = [(session.number, vector) for session, words in names for vector in _vectors(words)]
        self._run(
            f"""WITH same AS (
                SELECT number FROM {_UNCHANGED} AND id IS NOT NULL
            ), dropped AS (
                DELETE FROM kvist.session_words
                WHERE session = ANY (ARRAY(SELECT number FROM same)) AND seq = 0
            ) INSERT INTO kvist.session_words SELECT number, 0, words::tsvector
            FROM unnest(%b::bigint[], %b::text[]) AS new (number, words)
            JOIN same USING (number)""",
            *_states([session for session, _ in names]),
            *([number for number, _ in rows], [vector for _, vector in rows]),
        )

    def drop_notes(self, sessions: Sequence[Noted]) -> None:
        # A write that is under way may have found its note there already, so that note must stay.
        # One statement holds the locks, so an indexer that freezes keeps no driver waiting.
        self._database.execute(
            f"""DELETE FROM kvist.sessions_unindexed WHERE number = ANY (ARRAY(
                SELECT number FROM {_UNCHANGED} AND length <= {_DONE} FOR SHARE SKIP LOCKED
            ))""",
            *_states(sessions),
        )

    def length(self, number: int) -> int:
        query = "SELECT max(length) FROM kvist.sessions WHERE number = %s"
        return self._run(query, number)[0][0] or 0

    def progress(self, number: int) -> int:
        query = "SELECT max(seq) FROM kvist.sessions_indexed WHERE number = %s"
        return self._run(query, number)[0][0] or 0

    def add(self, entries: Sequence[EntryWords]) -> None:
        number, last, _ = entries[-1]
        rows = [(seq, vector) for _, seq, words in entries for vector in _vectors(words)]
        self._run(
            """WITH added AS (
                INSERT INTO kvist.session_words SELECT %s, seq, words::tsvector
                FROM unnest(%b::integer[], %b::text[]) AS new (seq, words)
            ) INSERT INTO kvist.sessions_indexed VALUES (%s, %s)
            ON CONFLICT (number) DO UPDATE SET seq = excluded.seq""",
            *(number, [seq for seq, _ in rows], [vector for _, vector in rows], number, last),
        )

    def first(
        self, terms: Sequence[Term], numbers: Sequence[int], start: int
    ) -> Sequence[tuple[int, int]]:
        # With IS TRUE, the planner cannot turn to the index of all sessions' words.
        return self._run(
            """SELECT session, min(seq) FROM kvist.session_words
            WHERE session = ANY (%b::bigint[]) AND seq >= %s AND (words @@ %s::tsquery) IS TRUE
            GROUP BY session""",
            *(list(numbers), start, " | ".join(map(_query, terms))),
        )

    def writers(self, term: Term, limit: int) -> Sequence[int]:
        self._run(
            "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
        )
        query = "SELECT session FROM kvist.session_words WHERE words @@ %s::tsquery LIMIT %s"
        return [number for (number,) in self._run(query, _query(term), limit)]

    def truncate(self, number: int, after: int) -> None:
        """Forget the names, and the entries after `after`, in the transaction that removes them."""
        if self._run(f"SELECT {LACKS_INDEX}")[0][0]:
            return
        self._run(_LOCK)
        forget = "DELETE FROM kvist.session_words WHERE session = %s AND (seq > %s OR seq = 0)"
        self._run(forget, number, after)
        shorten = "UPDATE kvist.sessions_indexed SET seq = least(seq, %s) WHERE number = %s"
        self._run(shorten, after, number)
        self._run("DELETE FROM kvist.sessions_indexed WHERE number = %s AND seq = 0", number)


def _states(sessions: Sequence[Noted]) -> list[object]:
    """The values for `_UNCHANGED`."""
    numbers = [one.number for one in sessions]
    return [numbers, numbers, [one.length for one in sessions], [one.updated for one in sessions]]


def _query(term: Term) -> str:
    return " <-> ".join(map(_ascii, term.words)) + ":*" * term.is_prefix


def _vectors(text: str) -> Iterator[str]:
    words = _ascii(text).split()
    for start in range(0, len(words), _ROW_WORDS - MOST_PHRASE_WORDS):
        row = words[start : start + _ROW_WORDS]
        yield " ".join(f"{word}:{place}" for place, word in enumerate(row, 1))


def _ascii(words: str) -> str:
    """Escape what the database's encoding may lack. No word has an underscore of its own."""
    return words.encode("ascii", "backslashreplace").decode().replace("\\", "_")
