"""Finds the sessions that have all the terms of a query, and shows where."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from kvist.errors import StoreError
from kvist.stores.lists import Condition
from kvist.stores.protocol import Store
from kvist.stores.search.index import IndexedStore, WordIndex
from kvist.stores.search.names import are_in_names
from kvist.stores.search.query import Term, terms_of
from kvist.stores.search.scan import WordScan
from kvist.stores.search.snippets import snippet_of
from kvist.stores.search.words import entry_in
from kvist.values import Json

MOST_SNIPPETS = 3  # of one session
# The background lets writes gather for a while, and waits longer after the store refused it.
_REST_SECONDS, _RETRY_SECONDS = 1.0, 30.0


class SessionSearch:
    """Searches any store. It is safe in any thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index = store.word_index if isinstance(store, IndexedStore) else None
        self._scan = WordScan(store)
        self._lock = threading.Lock()  # so that threads do not repeat each other's work

    def prepare(self, query: str) -> "PreparedSearch":
        """A search that sees all that was written before this call."""
        terms = terms_of(query)
        worded = [term for term in terms if term.words]
        if index := self._index:
            with suppress(StoreError):  # as when the store is read-only, or its disk is full
                with self._lock:
                    index.catch_up()
                conditions = list(map(index.condition, terms))
                return PreparedSearch(terms, conditions, partial(index.first_entries, worded))
        with self._lock:
            if worded:
                self._scan.catch_up()
            firsts = self._scan.first_entries(worded)
        return PreparedSearch(terms, [], lambda _: firsts)

    def matches(self, query: str, session: str, seqs: Sequence[int]) -> list[Json]:
        """Describe the entries that `find` gave. One that can no longer be read is left out."""
        terms = terms_of(query)
        matches: list[Json] = []
        for seq in seqs[:MOST_SNIPPETS]:
            with suppress(StoreError):
                for entry in filter(None, map(entry_in, self._store.read(session, seq - 1, seq))):
                    snippet = snippet_of(entry, terms)
                    matches.append({"seq": seq, "kind": entry.kind, "snippet": [*snippet]})
        return matches

    @contextmanager
    def indexing(self) -> Iterator[None]:
        """Keep the index current on a thread, so that a search finds little left to do."""
        stopped, changed = threading.Event(), threading.Event()

        def follow(index: WordIndex) -> None:
            while not stopped.wait(_REST_SECONDS):
                if changed.is_set():
                    changed.clear()
                    try:
                        with self._lock:
                            index.catch_up(stopped.is_set)
                    except StoreError:
                        changed.set()
                        stopped.wait(_RETRY_SECONDS)

        changed.set()
        if self._index:
            threading.Thread(target=follow, args=[self._index], daemon=True).start()
        try:
            with self._store.listen(lambda _: changed.set()):
                yield
        finally:
            stopped.set()


class PreparedSearch(NamedTuple):
    """`conditions` narrow a list down to the sessions that are worth giving to `find`."""

    terms: Sequence[Term]
    conditions: Sequence[Condition]
    first_entries: Callable[[Collection[str]], list[dict[str, int]]]

    def find(self, names: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
        """The ids of the sessions that match, each with the entries where its terms first occur.

        `names` has the sessions to consider, and what a list shows of each. There, and in the id,
        a term may also be any part of a word.
        """
        worded = [term for term in self.terms if term.words]
        firsts = dict(zip(worded, self.first_entries(names), strict=True))
        found = {}
        for id, texts in names.items():
            missing = [term for term in self.terms if id not in firsts.get(term, ())]
            if not missing or are_in_names(missing, id, texts):
                found[id] = sorted({first[id] for first in firsts.values() if id in first})
        return found
