"""The index of a SQLite store's logs: an FTS5 row for each entry that has words, under its key."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from kvist.errors import StoreError
from kvist.stores.search.index import EntryWords, Noted
from kvist.stores.search.query import Term
from kvist.stores.table_store import STRIDE, Tables

_MERGE = "INSERT INTO session_words (session_words, rank) VALUES ('merge', ?)"
_MERGE_PAGES = 200
_WORDS = "SELECT words FROM session_words WHERE rowid = ?"
_UNCHANGED = "sessions WHERE number = ? AND length = ? AND updated = ? AND holder IS NULL"

_T = TypeVar("_T")


class SqliteWords:
    def __init__(self, tables: Tables, run: Callable[..., Sequence[Any]]) -> None:
        self._tables, self._run = tables, run
        self._has_removed_words = False

    def transact(self, work: Callable[[], _T], *, write: bool) -> _T:
        with self._tables.transaction(write=write, sync=False):
            return work()

    def noted(self, after: int, limit: int) -> Sequence[Noted]:
        rows = self._run(
            """SELECT number, coalesce(seq, shared), length, updated, holder IS NOT NULL,
                id, summary
            FROM sessions_unindexed CROSS JOIN sessions USING (number)
            LEFT JOIN sessions_indexed USING (number) WHERE number > ? ORDER BY number LIMIT ?""",
            *(after, limit),
        )
        return [  # with a holder, `length` lags
            one._replace(length=self.length(one.number)) if one.is_held else one
            for one in map(Noted._make, rows)
        ]

    def last_noted(self) -> int:
        return self._run("SELECT max(number) FROM sessions_unindexed")[0][0] or 0

    def all_noted(self) -> Sequence[int]:
        return [number for (number,) in self._run("SELECT number FROM sessions_unindexed")]

    def name(self, names: Sequence[tuple[Noted, str]]) -> None:
        for session, words in names:
            key, state = session.number * STRIDE, (session.number, session.length, session.updated)
            is_same = self._run(f"SELECT 1 FROM {_UNCHANGED} AND id IS NOT NULL", *state)
            if is_same and self._run(_WORDS, key) != [(words,)]:
                self._run("REPLACE INTO session_words (rowid, words) VALUES (?, ?)", key, words)

    def drop_notes(self, sessions: Sequence[Noted]) -> None:
        with self._tables.transaction(write=True, sync=False):
            for number, done, length, updated, *_ in sessions:
                is_whole = max(done, self.progress(number)) >= length
                if is_whole and self._run(f"SELECT 1 FROM {_UNCHANGED}", number, length, updated):
                    self._run("DELETE FROM sessions_unindexed WHERE number = ?", number)

    def length(self, number: int) -> int:
        head = self._tables.head_by_number(number)
        return self._tables.last(head) if head else 0

    def progress(self, number: int) -> int:
        return (
            self._run("SELECT max(seq) FROM sessions_indexed WHERE number = ?", number)[0][0] or 0
        )

    def add(self, entries: Sequence[EntryWords]) -> None:
        for number, seq, words in entries:
            if words:
                key = number * STRIDE + seq
                self._run("INSERT INTO session_words (rowid, words) VALUES (?, ?)", key, words)
        self._run("REPLACE INTO sessions_indexed VALUES (?, ?)", *entries[-1][:2])

    def first(
        self, terms: Sequence[Term], numbers: Sequence[int], start: int
    ) -> Sequence[tuple[int, int]]:
        # FTS5 keeps its rows in this table, which is several times quicker to read directly.
        has_any = " OR ".join(["instr(' ' || c0 || ' ', ?)"] * len(terms))
        rows = self._run(
            f"""SELECT value, (
                SELECT own.id % {STRIDE} FROM session_words_content AS own
                WHERE own.id >= value * {STRIDE} + ? AND own.id < (value + 1) * {STRIDE}
                    AND ({has_any}) ORDER BY own.id LIMIT 1
            ) FROM json_each(?)""",
            *(start, *(term.spaced for term in terms), json.dumps(numbers)),
        )
        return [(number, seq) for number, seq in rows if seq is not None]

    def writers(self, term: Term, limit: int) -> Sequence[int]:
        query = f"SELECT rowid / {STRIDE} FROM session_words(?) LIMIT ?"
        phrase = f'"{" ".join(term.words)}"{"*" * term.is_prefix}'  # no word holds a quote
        return [number for (number,) in self._run(query, phrase, limit)]

    def truncate(self, number: int, after: int) -> None:
        """Forget the names, and the entries after `after`, in the transaction that removes them."""
        if self._run(_WORDS, number * STRIDE):
            self._run("DELETE FROM session_words WHERE rowid = ?", number * STRIDE)
            self._has_removed_words = True
        if self.progress(number) > after:
            keys = number * STRIDE + after, (number + 1) * STRIDE
            self._run("DELETE FROM session_words WHERE rowid > ? AND rowid < ?", *keys)
            self._run("UPDATE sessions_indexed SET seq = ? WHERE number = ?", after, number)
            self._has_removed_words = True
        self._run("DELETE FROM sessions_indexed WHERE number = ? AND seq = 0", number)

    def erase_removed(self) -> None:
        """Merge the index into one part. Until then, it keeps the words of deleted rows.

        FTS5's `optimize` does that in one transaction, for which all writers would have to wait.
        """
        if not self._has_removed_words:
            return
        with suppress(StoreError):  # as on a full disk: the removal itself is done
            self.merge_all()

    def merge_all(self) -> None:
        self._merge(-_MERGE_PAGES)  # a negative number starts a merge of all parts
        while self._merge(_MERGE_PAGES):
            pass
        self._has_removed_words = False

    def _merge(self, pages: int) -> bool:
        """Whether there was anything to merge."""
        with self._tables.transaction(write=True, sync=False):
            [(before,)] = self._run("SELECT total_changes()")
            self._run(_MERGE, pages)
            return bool(self._run("SELECT total_changes()")[0][0] > before + 1)
