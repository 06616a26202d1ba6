"""Pages of the list of sessions and of the inbox, with their counts.

Counting would take longer than a page does, so in a large store a request may let it stop early.
The page then says which counts are cut.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from kvist.errors import KvistError
from kvist.history.latest import Found, Row, filtered, searched
from kvist.history.overview import STATUSES, has_current_summary
from kvist.monitor.backend import SessionIndex
from kvist.stores.labels import labels_of
from kvist.stores.listing import BOTTOM, PAST_THE_END, TOP, Place
from kvist.stores.lists import lists_of, once_each
from kvist.stores.protocol import SessionRecord, Store
from kvist.stores.search.sessions import PreparedSearch
from kvist.values import Json

# In a store of more than _SMALL_STORE, the database counts up to _MOST_FILED of each status. Other
# counts take each session's record, and stop at _MOST_READ.
_SMALL_STORE, _MOST_FILED, _MOST_READ = 5000, 1000, 100


class Counts(NamedTuple):
    """The sessions in each status, and the statuses that may have more."""

    counts: Counter[str]
    cut: set[str]


class Key(NamedTuple):
    """Where a question stands in the inbox. `time` is its own, or its session's last change."""

    time: float
    number: int
    seq: int
    is_own_time: bool


class Asked(NamedTuple):
    """An open question. `asked` is one of the `row`'s, and `key` gives the inbox its order."""

    key: Key
    row: Row
    asked: list[Json]


class Pages:
    """For one request. With `is_exact`, it counts everything."""

    def __init__(self, store: Store, index: SessionIndex, *, is_exact: bool) -> None:
        self._lists, self._index, self._is_exact = lists_of(store), index, is_exact
        index.forget_removed(self._lists)

    def sessions(
        self,
        status: str | None,
        where: dict[str, Json] | None,
        search: PreparedSearch | None,
        after: Place,
        wanted: int,
    ) -> tuple[list[Found], Counts]:
        """The first `wanted` sessions below `after`, and the counts in all statuses and pages."""

        def matching(status: str | None, after: Place | None) -> Iterator[Found]:
            candidates = self._candidates(status, where, search, after)
            found = filtered(candidates, self._index.row, where, status)
            return searched(found, search, self._index.names) if search else found

        if where is None and search is None:
            return list(islice(matching(status, after), wanted)), self._counts()
        most = self._most_read
        counted = list(islice(matching(None, None if self._counts_all else TOP), most + 1))
        page = [one for one in counted if one.place < after and status in (None, one.row["status"])]
        counts = Counter(one.row["status"] for one in counted[:most])
        if len(counted) <= most:
            return page[:wanted], Counts(counts, set())
        if len(page) < wanted:
            page = list(islice(matching(status, after), wanted))
        unsure = [row["status"] for row in self.unsure_rows()]
        others = STATUSES if len(unsure) > most else [*self._lists.counts(1), *unsure]
        return page[:wanted], Counts(counts, {*counts, *others})

    def questions(self, after: Key | None, wanted: int) -> list[Asked]:
        """The first `wanted` open questions that follow the one with the key `after`.

        No index has the time of a question. So if there are too many to read, they go by the last
        change of their session, which is mostly the asking. Later pages keep the first one's order.
        """
        first, is_cut = self._asking
        by_own_time = after.is_own_time if after else not is_cut
        if by_own_time:
            rows = self._rows_asking(BOTTOM) if is_cut else first
            every = (one for at, row in rows for one in self._asked(at, row, by_own_time=True))
            found = iter(sorted(every, key=lambda one: one.key))
        else:
            start = Place(after.time, after.number - 1) if after else BOTTOM
            found = (one for at, row in self._rows_asking(start) for one in self._asked(at, row))
        return list(islice((one for one in found if not after or one.key > after), wanted))

    def question_count(self) -> tuple[int, bool]:
        """How many are open, and whether that count is cut."""
        first, is_cut = self._asking
        return sum(len(self._asked(at, row)) for at, row in first), is_cut

    def unsure_rows(self) -> list[Row]:
        """The sessions that may change without a write, as when their driver dies."""
        return list(map(self._index.row, islice(self._lists.unsure(), self._most_read + 1)))

    @cached_property
    def _counts_all(self) -> bool:
        return self._is_exact or not self._lists.is_larger(_SMALL_STORE)

    @property
    def _most_read(self) -> int:
        return PAST_THE_END if self._counts_all else _MOST_READ

    @cached_property
    def _asking(self) -> tuple[list[tuple[Place, Row]], bool]:
        first = list(islice(self._rows_asking(BOTTOM), self._most_read + 1))
        return first[: self._most_read], len(first) > self._most_read

    def _counts(self) -> Counts:
        most = PAST_THE_END if self._counts_all else _MOST_FILED
        counts, unsure = Counter(self._lists.counts(most + 1)), self.unsure_rows()
        cut = {status for status, count in counts.items() if count > most}
        counts -= Counter(cut)
        counts.update(row["status"] for row in unsure[: self._most_read])
        if mended := {record.id for record in self._mended()} - {row["id"] for row in unsure}:
            counts.update(failed=-len(mended), running=len(mended))
        return Counts(+counts, set(STATUSES) if len(unsure) > self._most_read else cut)

    def _candidates(
        self,
        status: str | None,
        where: dict[str, Json] | None,
        search: PreparedSearch | None,
        after: Place | None,
    ) -> Iterator[tuple[Place, SessionRecord]]:
        filters = labels_of(where or {}), search.conditions if search else ()
        candidates = self._lists.latest(status, *filters, after)
        if status != "running" or not (mended := self._mended()):
            return candidates
        oldest = min(record.updated for record in mended)
        failed = self._lists.latest("failed", *filters, after)
        lately = takewhile(lambda one: one[0].updated >= oldest, failed)
        both = heapq.merge(candidates, lately, key=lambda one: one[0], reverse=True)
        return once_each(both, lambda one: one[1].id)

    def _mended(self) -> list[SessionRecord]:
        """Those that are stored as failed, but show as running while their program is mended."""
        records = filter(None, map(self._lists.find, self._index.mending))
        return [
            record
            for record in records
            if has_current_summary(record)
            and record.summary["status"] == "failed"
            and not record.driven
        ]

    def _rows_asking(self, after: Place) -> Iterator[tuple[Place, Row]]:
        for place, record in self._lists.asking(after):
            if (row := self._index.row(record))["asked"] and "eval" not in row:
                yield place, row

    def _asked(self, place: Place, row: Row, *, by_own_time: bool = False) -> list[Asked]:
        """A damaged session has no questions, so that the rest still show."""
        with suppress(KvistError):
            found = []
            for asked in sorted(row["asked"], key=lambda asked: asked[0]):
                time = self._index.question_time(row, asked[0])
                # Questions may share a millisecond, and not every store numbers its sessions.
                own = time, int(row["created"] * 1e6) + place.number
                key = Key(*(own if by_own_time else place), asked[0], by_own_time)
                found.append(Asked(key, row, asked))
            return found
        return []
