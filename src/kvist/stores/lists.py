"""Lists of sessions that read little more than what they show, from any store.

`IndexedLists` follows the indexes of `listing.py`, and `ScannedLists` reads all records of a store
that has none. Both give every session that may match, and the caller checks each one.

**Places.** The latest session comes first, and a page goes on from the `Place` of the last one. A
write only moves its own session, and only to the top. So no page repeats a session, and none skips
a session that has not changed.

**Conditions.** No index has both a word or label and the time of the last update. What is common is
found soonest by trying the latest sessions, and what is rare by looking it up and sorting. So a
list starts with the first, and turns to the second once that is the smaller job.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from kvist.stores.listing import PAST_THE_END, TOP, UNSURE, Place, SqlListing
from kvist.stores.protocol import SessionRecord, Store
from kvist.stores.table_store import TableStore

_FIRST_BATCH, _LARGEST_BATCH = 64, 512
_RECORDS_AT_ONCE, _ASKING_AT_ONCE = 64, 128
# A list is taken to need this many sessions, for a page and its count.
_NEEDED = 128
# A lookup does not pay in place of fewer tries, and one try costs as much as so many of its rows.
_FEW_TRIES, _ROWS_A_TRY = 2500, 4

_T = TypeVar("_T")


class Condition(NamedTuple):
    """Something that a session must have. Sessions go by number.

    Attributes:
        among: Gives those of some sessions that may have it.
        anywhere: Gives all that may have it, or None if that takes more than so many rows.
    """

    among: Callable[[Sequence[int]], Collection[int]]
    anywhere: Callable[[int], Collection[int] | None]


class Lists(Protocol):
    """It may keep what it has read, so each request takes a new one from `lists_of`."""

    def latest(
        self,
        status: str | None = None,
        labels: Sequence[str] = (),
        conditions: Sequence[Condition] = (),
        after: Place | None = TOP,
    ) -> Iterator[tuple[Place, SessionRecord]]:
        """The sessions below `after`. With None, all that there are at one moment."""

    def unsure(self) -> Iterator[SessionRecord]:
        """The sessions that `counts` leaves out, the latest first."""

    def is_larger(self, sessions: int) -> bool:
        """Whether there are more than so many, and a list can do without reading them all."""

    def counts(self, most: int) -> dict[str, int]:
        """How many sessions are sure to have each status, up to `most` of each."""

    def asking(self, after: Place) -> Iterator[tuple[Place, SessionRecord]]:
        """The sessions above `after` that may have an open question, each once, the latest last."""

    def created(self, sessions: Collection[str]) -> dict[str, float]:
        """When each of these was created, if it exists."""

    def find(self, session: str) -> SessionRecord | None: ...

    def forks(self, parents: Sequence[str]) -> list[SessionRecord]:
        """The sessions that were forked from these, the latest first."""


def lists_of(store: Store) -> Lists:
    if isinstance(store, TableStore) and (listing := store.sql_listing()):
        return IndexedLists(store, listing)
    return ScannedLists(store)


def family_of(lists: Lists, record: SessionRecord) -> list[SessionRecord]:
    """All that forks connect it with: its line of ancestors from the oldest, and then the rest.

    Every parent comes before its forks.
    """
    line = {record.id: record}
    while record.parent is not None and record.parent not in line:
        if not (parent := lists.find(record.parent)):
            break
        record = line[parent.id] = parent
    family = dict(reversed(line.items()))
    parents = list(family)
    while parents:
        rank = {id: index for index, id in enumerate(parents)}
        forks = [fork for fork in lists.forks(parents) if fork.id not in family]
        # One whose parent was removed this moment is no relative any more.
        forks = sorted((f for f in forks if f.parent in rank), key=lambda f: rank[f.parent or ""])
        family |= {fork.id: fork for fork in forks}
        parents = [fork.id for fork in forks]
    return list(family.values())


def likely_ids(store: Store, wrong: str) -> list[str]:
    """The ids among which to look for what was meant by one that does not exist."""
    if isinstance(store, TableStore):
        return store.likely_ids(wrong)
    return [record.id for record in store.sessions()]


def once_each(items: Iterable[_T], key: Callable[[_T], object]) -> Iterator[_T]:
    """A session that is written to between two queries may be in both, at different places."""
    seen = set()
    for item in items:
        if (name := key(item)) not in seen:
            seen.add(name)
            yield item


class IndexedLists:
    def __init__(self, store: TableStore, listing: SqlListing) -> None:
        self._store, self._listing = store, listing

    def latest(
        self,
        status: str | None = None,
        labels: Sequence[str] = (),
        conditions: Sequence[Condition] = (),
        after: Place | None = TOP,
    ) -> Iterator[tuple[Place, SessionRecord]]:
        conditions = [*map(self._labelled, labels), *conditions]
        if after is None:
            batches = iter([self._all(status, conditions)])
        else:
            batches = self._batches(status, conditions, after)
        for places in batches:
            yield from self._with_records(places)

    def unsure(self) -> Iterator[SessionRecord]:
        return (record for _, record in self.latest(UNSURE))

    def is_larger(self, sessions: int) -> bool:
        return self._read(partial(self._listing.has_more_than, sessions))

    def counts(self, most: int) -> dict[str, int]:
        return self._read(partial(self._listing.counts, most))

    def asking(self, after: Place) -> Iterator[tuple[Place, SessionRecord]]:
        listing = self._listing
        # Each commit moves a running session up, so those are read only once.
        unsure, first = self._read(
            lambda: (listing.unsure_above(after), listing.asking(after, _ASKING_AT_ONCE))
        )
        places = heapq.merge(unsure, self._asking_from(first))
        return self._with_records(once_each(places, lambda place: place.number))

    def created(self, sessions: Collection[str]) -> dict[str, float]:
        return self._read(partial(self._listing.created, sessions))

    def find(self, session: str) -> SessionRecord | None:
        return self._store.find(session)

    def forks(self, parents: Sequence[str]) -> list[SessionRecord]:
        places = self._read(partial(self._listing.forks, parents))
        return [record for _, record in self._with_records(places)]

    def _read(self, query: Callable[[], _T]) -> _T:
        return self._store.reading(partial(self._listing.on_indexes, query))

    def _asking_from(self, batch: Sequence[Place]) -> Iterator[Place]:
        """A batch that has only sessions which have moved up ends it, or writers could for ever."""
        seen: set[int] = set()
        while new := [place for place in batch if place.number not in seen]:
            yield from new
            if len(batch) < _ASKING_AT_ONCE:
                return
            seen.update(place.number for place in new)
            batch = self._read(partial(self._listing.asking, batch[-1], _ASKING_AT_ONCE))

    def _batches(
        self, status: str | None, conditions: Sequence[Condition], after: Place
    ) -> Iterator[Sequence[Place]]:
        source = partial(self._listing.latest, status)
        size, tried, found, bound = _FIRST_BATCH, 0, 0, _FEW_TRIES / 2
        while places := self._read(partial(source, after, size)):
            met, shares = _meeting(conditions, places)
            yield met
            if len(places) < size:
                return
            tried, found = tried + size, found + len(met)
            after, size = places[-1], min(size * 2, _LARGEST_BATCH)
            if (tries := _NEEDED * tried / (found + 1)) > 2 * bound:
                most = self._most_tries(status, int(tries))
                rare = [one for one in sorted(shares, key=shares.__getitem__) if shares[one] < 0.5]
                numbers, conditions = _looked_up(rare, most * _ROWS_A_TRY, conditions)
                if numbers is None:
                    bound = tries if most == int(tries) else math.inf
                else:
                    source, bound = partial(self._listing.places, status, numbers), math.inf

    def _most_tries(self, status: str | None, tries: int) -> int:
        """A status may run out of sessions sooner."""
        return tries if status is None else self._read(partial(self._listing.count, status, tries))

    def _all(self, status: str | None, conditions: Sequence[Condition]) -> Sequence[Place]:
        for most in 10**3, 10**5, PAST_THE_END:
            numbers, others = _looked_up(conditions, most, conditions)
            if numbers is not None:
                places = self._read(
                    partial(self._listing.places, status, numbers, TOP, PAST_THE_END)
                )
                return _meeting(others, places)[0]
        return self._read(partial(self._listing.latest, status, TOP, PAST_THE_END))

    def _labelled(self, label: str) -> Condition:
        return Condition(
            lambda numbers: self._read(partial(self._listing.labelled_among, label, numbers)),
            lambda most: self._read(partial(self._listing.labelled, label, most)),
        )

    def _with_records(self, places: Iterable[Place]) -> Iterator[tuple[Place, SessionRecord]]:
        rest = iter(places)
        while part := list(islice(rest, _RECORDS_AT_ONCE)):
            records = self._store.records([place.number for place in part])
            yield from ((place, records[place.number]) for place in part if place.number in records)


def _looked_up(
    rare: Sequence[Condition], most: int, conditions: Sequence[Condition]
) -> tuple[list[int] | None, Sequence[Condition]]:
    """The sessions that meet the first `rare` one that few enough do, and the conditions left."""
    for condition in rare:
        if (numbers := condition.anywhere(most)) is not None:
            return sorted(numbers), [other for other in conditions if other is not condition]
    return None, conditions


def _meeting(
    conditions: Sequence[Condition], places: Sequence[Place]
) -> tuple[Sequence[Place], dict[Condition, float]]:
    """The places that meet all conditions, and the share that each let through of what it got."""
    shares = dict.fromkeys(conditions, 0.0)
    for condition in conditions:
        if places:
            passed = set(condition.among([place.number for place in places]))
            shares[condition] = len(passed) / len(places)
            places = [place for place in places if place.number in passed]
    return places, shares


class ScannedLists:
    """It leaves every filter to the caller."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def latest(
        self,
        status: str | None = None,
        labels: Sequence[str] = (),
        conditions: Sequence[Condition] = (),
        after: Place | None = TOP,
    ) -> Iterator[tuple[Place, SessionRecord]]:
        ties = Counter(record.updated for record in self._records.values())
        for record in self._records.values():
            ties[record.updated] -= 1
            place = Place(float(record.updated), ties[record.updated])
            if after is None or place < after:
                yield place, record

    def unsure(self) -> Iterator[SessionRecord]:
        return iter(self._records.values())

    def is_larger(self, sessions: int) -> bool:
        return False

    def counts(self, most: int) -> dict[str, int]:
        return {}

    def asking(self, after: Place) -> Iterator[tuple[Place, SessionRecord]]:
        return (one for one in reversed(list(self.latest())) if one[0] > after)

    def created(self, sessions: Collection[str]) -> dict[str, float]:
        return {id: self._records[id].created for id in sessions if id in self._records}

    def find(self, session: str) -> SessionRecord | None:
        return self._records.get(session)

    def forks(self, parents: Sequence[str]) -> list[SessionRecord]:
        forks = [fork for parent in parents for fork in self._forks.get(parent, ())]
        return sorted(forks, key=lambda record: record.updated, reverse=True)

    @cached_property
    def _records(self) -> dict[str, SessionRecord]:
        return {record.id: record for record in self._store.sessions()}

    @cached_property
    def _forks(self) -> dict[str | None, list[SessionRecord]]:
        forks = defaultdict(list)
        for record in self._records.values():
            forks[record.parent].append(record)
        return forks
