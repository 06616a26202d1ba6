"""A store's own full-text index of its logs: a cache that no commit touches.

The index records how far it has come in each log, in the transaction that adds the words. So a kill
loses only work, and an indexer that comes second adds nothing. Entries are read and split outside
that transaction, which keeps it short and leaves gaps for other writers.

An entry is indexed once, under the session that wrote it. A fork has a term if its base first had
it within the entries that they share.

A trigger notes each session that is written to or leased, so that catching up reads no other. The
note goes once the index has all of a session that no one holds, with its names (`names.py`).
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple, Protocol, TypeVar

from kvist.core.entries import AskHuman
from kvist.core.state import question_in
from kvist.errors import StoreError
from kvist.stores.listing import SqlListing
from kvist.stores.lists import Condition
from kvist.stores.search.names import as_part, words_of_names
from kvist.stores.search.query import Term
from kvist.stores.search.words import entry_in, words_of
from kvist.stores.table_store import Tables, TableStore

# One transaction takes about this much. It always takes a whole entry.
_BATCH_ENTRIES, _BATCH_CHARACTERS = 500, 50_000
_READ_ENTRIES, _READ_SESSIONS = 100, 200

_T = TypeVar("_T")


class EntryWords(NamedTuple):
    number: int
    seq: int
    words: str


class Noted(NamedTuple):
    """A session that the index may lack something of, as it was. It has entries up to `done`."""

    number: int
    done: int
    length: int
    updated: float
    is_held: bool
    id: str | None
    summary: str


class WordTables(Protocol):
    """The rows under a `WordIndex`. Sessions go by number, and include removed bases of forks."""

    def transact(self, work: Callable[[], _T], *, write: bool) -> _T:
        """Run `work`, which may call the rest. A write shuts out other indexers, and removals."""

    def noted(self, after: int, limit: int) -> Sequence[Noted]:
        """The noted sessions above `after`, the lowest first, with their true lengths."""

    def last_noted(self) -> int: ...

    def all_noted(self) -> Sequence[int]: ...

    def name(self, names: Sequence[tuple[Noted, str]]) -> None:
        """Replace the words under entry 0, of each session that has not changed since."""

    def drop_notes(self, sessions: Sequence[Noted]) -> None:
        """Of each that has not changed since, and has all its entries indexed.

        Call it outside `transact`.
        """

    def length(self, number: int) -> int:
        """The session's length, or 0 if it is gone. It takes no lock that a commit needs."""

    def progress(self, number: int) -> int:
        """The session's last entry that is indexed, or 0."""

    def add(self, entries: Sequence[EntryWords]) -> None:
        """Index one session's next entries, and record the progress."""

    def first(
        self, terms: Sequence[Term], numbers: Sequence[int], start: int
    ) -> Sequence[tuple[int, int]]:
        """Those of these sessions that wrote any term, with its first entry from `start` on.

        It reads their words, so it costs the same however many other sessions have the term.
        """

    def writers(self, term: Term, limit: int) -> Sequence[int]:
        """The session of each row that has the term, for up to `limit` rows."""


class WordIndex:
    def __init__(self, store: TableStore, tables: Tables, words: WordTables) -> None:
        assert isinstance(tables.listing, SqlListing)
        self._store, self._tables, self._listing, self._words = store, tables, tables.listing, words

    def catch_up(self, is_stopped: Callable[[], bool] = lambda: False) -> None:
        """Index all that was written before this call."""
        after, last = 0, self._read(self._words.last_noted)
        while after < last and (
            noted := self._read(partial(self._words.noted, after, _READ_SESSIONS))
        ):
            self._add_entries(noted, is_stopped)
            if is_stopped():
                return
            if free := [session for session in noted if not session.is_held]:
                names = [(one, self._names(one.id, one.summary)) for one in free if one.id]
                self._words.transact(partial(self._words.name, names), write=True)
                self._words.drop_notes(free)
            after = noted[-1].number

    def condition(self, term: Term) -> Condition:
        """Met by each session that has the term in its log or its names, and by a few more."""
        forms = [term, as_part(term)] if term.words else [as_part(term)]

        def among(numbers: Sequence[int]) -> Collection[int]:
            return self._unnamed().intersection(numbers).union(self._first(forms, numbers, 0))

        def anywhere(most: int) -> Collection[int] | None:
            found: set[int] = set()
            for form in forms:
                if len(rows := self._words.writers(form, most + 1)) > most:
                    return None
                found.update(rows)
            self._listing.follow_indexes()
            forks = found
            while forks := set(self._listing.based_on(list(forks))) - found:
                found |= forks
            return found | self._unnamed()

        return Condition(
            lambda numbers: self._read(partial(among, numbers)),
            lambda most: self._words.transact(partial(anywhere, most), write=False),
        )

    def first_entries(
        self, terms: Sequence[Term], sessions: Collection[str]
    ) -> list[dict[str, int]]:
        """For each term, those of these sessions that have it, and the first entry that does."""

        def read() -> list[dict[str, int]]:
            ids = self._listing.numbers(sessions)
            firsts = (self._first([term], list(ids), 1) for term in terms)
            return [{ids[number]: seq for number, seq in first.items()} for first in firsts]

        return self._read(read)

    def _unnamed(self) -> set[int]:
        """Those whose names the index may lack: unsure ones (`listing.py`), and any that changed
        after `catch_up` had passed them.
        """
        return {*self._listing.unsure(), *self._words.all_noted()}

    def _read(self, query: Callable[[], _T]) -> _T:
        return self._words.transact(partial(self._listing.on_indexes, query), write=False)

    def _first(self, terms: Sequence[Term], numbers: Sequence[int], start: int) -> dict[int, int]:
        links: dict[int, tuple[int, int]] = {}
        line = new = set(numbers)
        while new:
            bases = self._listing.bases(list(new))
            links |= {number: (base, shared) for number, base, shared in bases}
            new = {base for _, base, _ in bases} - line
            line = line | new
        first = dict(self._words.first(terms, list(line), start)) if line else {}
        for number, (base, shared) in sorted(links.items()):  # a base comes before its forks
            if base in first and first[base] <= shared:
                first[number] = first[base]
        return {number: first[number] for number in numbers if number in first}

    def _names(self, id: str, summary: str) -> str:
        texts = []
        with suppress(ValueError, LookupError, TypeError, StoreError):  # damaged, or none yet
            known = json.loads(summary)
            texts.append(str(known["title"]))
            for seq, *_ in known["asked"]:
                for entry in map(entry_in, self._store.read(id, seq - 1, seq)):
                    if isinstance(entry, AskHuman):
                        texts += entry.text, question_in(entry, None).text
        return words_of_names(id, texts)

    def _add_entries(self, sessions: Sequence[Noted], is_stopped: Callable[[], bool]) -> None:
        batch: list[EntryWords] = []
        size = 0
        for entry in self._new_entries(sessions):
            if is_stopped():
                return
            batch.append(entry)
            size += len(entry.words)
            if len(batch) >= _BATCH_ENTRIES or size >= _BATCH_CHARACTERS:
                self._words.transact(partial(self._add, batch), write=True)
                batch, size = [], 0
        if batch:
            self._words.transact(partial(self._add, batch), write=True)

    def _new_entries(self, sessions: Sequence[Noted]) -> Iterator[EntryWords]:
        for number, after, length, *_ in sessions:
            for start in range(after, length, _READ_ENTRIES):
                until = min(start + _READ_ENTRIES, length)
                read = partial(self._tables.entries, number, start, until)
                bodies = self._words.transact(read, write=False)
                for seq, body in enumerate(bodies, start + 1):
                    yield EntryWords(number, seq, words_of(body))
                if start + len(bodies) < until:  # the log is damaged here, or has been removed
                    break

    def _add(self, batch: list[EntryWords]) -> None:
        """Leave out what someone has indexed or removed since it was read."""
        for number, entries in groupby(batch, lambda entry: entry.number):
            after, length = self._words.progress(number), self._words.length(number)
            if new := [entry for entry in entries if after < entry.seq <= length]:
                self._words.add(new)


class IndexedStore(TableStore):
    """A store whose database has a full-text index."""

    def __init__(self, tables: Tables, words: WordTables) -> None:
        super().__init__(tables)
        self.word_index = WordIndex(self, tables, words)
