"""The indexes that list sessions by metadata and status. A driver's usual commit touches neither.

They give every session that may match, and the caller checks each one.

**Labels.** A session has the labels (`labels.py`) of its own metadata, and of every session that it
descends from. So a fork is found with its ancestor's user even if it was made before the metadata
was given, or the ancestor is gone. Metadata is only written by `create` and `steer`.

**Statuses.** The database files each session under the status in its summary, or under `UNSURE`
where that may not be the truth: someone holds the lease, or the summary is missing or behind. A
process that dies writes nothing, and so stays there. Few sessions do, and any status may be theirs.

Every status has an index by number, for pages that hold still. All but `UNSURE` also have one by
the time of the last update, for lists that show the latest first.

**Questions.** Another index has the sessions whose summary has an open question, by the time of
the last update.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

UNSURE = ""
PAST_THE_END = 2**62

# What the summary of a session with an open question has. So may its metadata.
IS_ASKED = """'"asked": [['"""
NEWEST_IDS = 1000

_NEIGHBOURING_IDS = 100
_PROBED_ROWS = 200

_T = TypeVar("_T")


class Place(NamedTuple):
    """Where a session stands in a list. The greatest comes first."""

    updated: float
    number: int


TOP, BOTTOM = Place(math.inf, PAST_THE_END), Place(-math.inf, 0)


class Listing(Protocol):
    """Sessions go by number. Call the methods inside a transaction of the `Tables`."""

    def exists(self) -> bool:
        """False for a store of an earlier format that could not be upgraded."""

    def add(self, number: int, labels: Sequence[str]) -> None:
        """Give labels to a session, and to its forks at any depth."""

    def inherit(self, number: int, parent: int) -> None:
        """Give a new fork its parent's labels."""

    def forget(self, number: int) -> None: ...

    def labels(self, number: int) -> Sequence[str]: ...

    def newest(
        self, labels: Sequence[str], status: str | None, before: int, limit: int
    ) -> Sequence[int]:
        """The sessions below `before` that may match, the highest first."""

    def likely_ids(self, wrong: str) -> Sequence[str]:
        """The `NEWEST_IDS`, and those that sort next to `wrong`. It works without the indexes."""


class _Term(NamedTuple):
    """One range of an index, which is in the order of the sessions' numbers."""

    source: str
    value: str


class SqlListing(ABC):
    """A `Listing` in SQL that both databases accept. `run` takes a `?` for each value."""

    # How a query asks for one of the numbers, or of the ids, that `_packed` gives.
    _AMONG: str
    _AMONG_IDS: str

    def __init__(self, run: Callable[..., Sequence[Any]], schema: str, statuses: str) -> None:
        self._run = run
        self._sessions, self._labels = f"{schema}sessions", f"{schema}session_labels"
        self._statuses = f"{schema}{statuses}"

    @abstractmethod
    def exists(self) -> bool: ...

    def follow_indexes(self) -> None:  # noqa: B027 - SQLite does by itself
        """Have the queries of this transaction use indexes, whatever the planner expects."""

    def on_indexes(self, query: Callable[[], _T]) -> _T:
        self.follow_indexes()
        return query()

    def add(self, number: int, labels: Sequence[str]) -> None:
        new = sorted(set(labels).difference(self.labels(number)))
        insert = f"INSERT INTO {self._labels} VALUES (?, ?) ON CONFLICT DO NOTHING"
        for member in self._family(number) if new else ():
            for label in new:
                self._run(insert, label, member)

    def _family(self, number: int) -> list[int]:
        """A fork that has lost its parent is found by the entries that it shares."""
        query = f"SELECT number, id IS NOT NULL FROM {self._sessions} WHERE parent = ? OR base = ?"
        is_there, waiting = {number: True}, [number]
        while waiting:
            ancestor = waiting.pop()
            forks = dict(self._run(query, ancestor, ancestor))
            waiting += forks.keys() - is_there.keys()
            is_there |= forks
        return [member for member in is_there if is_there[member]]

    def inherit(self, number: int, parent: int) -> None:
        copy = f"INSERT INTO {self._labels} SELECT label, ? FROM {self._labels} WHERE number = ?"
        self._run(copy, number, parent)

    def forget(self, number: int) -> None:
        self._run(f"DELETE FROM {self._labels} WHERE number = ?", number)

    def labels(self, number: int) -> Sequence[str]:
        rows = self._run(f"SELECT label FROM {self._labels} WHERE number = ?", number)
        return [label for (label,) in rows]

    def newest(
        self, labels: Sequence[str], status: str | None, before: int, limit: int
    ) -> Sequence[int]:
        self.follow_indexes()
        terms = [_Term(f"{self._labels} WHERE label = ?", label) for label in labels]
        if status is None:
            return self._having(terms, before, limit)
        filed = [_Term(f"{self._statuses} WHERE status = ?", one) for one in (status, UNSURE)]
        found = [n for term in filed for n in self._having([term, *terms], before, limit)]
        return sorted(found, reverse=True)[:limit]

    def _having(self, terms: list[_Term], before: int, limit: int) -> Sequence[int]:
        """Walk the sparsest range, and look the others up."""
        if not terms:
            query = f"SELECT number FROM {self._sessions} WHERE id IS NOT NULL AND number < ?"
            return self._numbers(query, before, limit)
        if len(terms) > 1:
            terms = sorted(terms, key=lambda term: self._reach(term, before))
        walked, *others = terms
        # A subquery with a value, unlike EXISTS, is never turned into a join that reads it all.
        checks = [f"(SELECT 1 FROM {term.source} AND number = found.number) = 1" for term in others]
        return self._numbers(
            f"""SELECT number FROM (SELECT number FROM {walked.source}) AS found
            WHERE {" AND ".join([*checks, "number < ?"])}""",
            *(*(term.value for term in terms), before, limit),
        )

    def _numbers(self, query: str, *values: object) -> Sequence[int]:
        return [row[0] for row in self._run(f"{query} ORDER BY number DESC LIMIT ?", *values)]

    def _reach(self, term: _Term, before: int) -> tuple[int, int]:
        """How many sessions a range has, up to a bound, and how far back those go."""
        [(count, lowest)] = self._run(
            f"""SELECT count(*), min(number) FROM (
                SELECT number FROM {term.source} AND number < ?
                ORDER BY number DESC LIMIT {_PROBED_ROWS}
            ) AS probed""",
            *(term.value, before),
        )
        return count, lowest or 0

    def latest(self, status: str | None, after: Place, limit: int) -> Sequence[Place]:
        """The first sessions below `after` that may have the status."""
        # An index that had these in order would be written by each renewal of a lease.
        places = self._below(f"{self._sessions} WHERE {self._are_unsure()}", after, limit)
        filed = f"""{self._statuses} WHERE status = ? AND status != ''
            AND (updated, number) > (?, ?)"""
        for one in self._filed() if status is None else [status]:
            floor = places[-1] if len(places) == limit else BOTTOM
            places += self._below(filed, after, limit, one, *floor)
            places = sorted(places, reverse=True)[:limit]
        return places

    def places(
        self, status: str | None, numbers: Sequence[int], after: Place, limit: int
    ) -> Sequence[Place]:
        """As `latest`, but only among these sessions."""
        among = f"{self._sessions} AS found WHERE number {self._AMONG} AND id IS NOT NULL"
        if status is None:
            return self._below(among, after, limit, self._packed(numbers))
        among += (
            f" AND (SELECT status FROM {self._statuses} WHERE number = found.number) IN (?, '')"
        )
        return self._below(among, after, limit, self._packed(numbers), status)

    def unsure(self) -> Sequence[int]:
        return self._column(f"SELECT number FROM {self._statuses} WHERE status = ''")

    def has_more_than(self, sessions: int) -> bool:
        query = (
            f"SELECT 1 FROM {self._statuses} WHERE status >= '' ORDER BY status LIMIT 1 OFFSET ?"
        )
        return bool(self._run(query, sessions))

    def counts(self, most: int) -> dict[str, int]:
        return {status: self._count("= ?", status, most) for status in self._filed()}

    def count(self, status: str, most: int) -> int:
        """How many sessions may have the status, up to `most`."""
        return self._count("IN (?, '')", status, most)

    def _count(self, test: str, status: str, most: int) -> int:
        query = f"""SELECT count(*) FROM (
            SELECT 1 FROM {self._statuses} WHERE status {test} LIMIT ?
        ) AS counted"""
        return int(self._run(query, status, most)[0][0])

    def labelled(self, label: str, most: int) -> Sequence[int] | None:
        """None if there are more than `most`."""
        query = f"SELECT number FROM {self._labels} WHERE label = ? LIMIT ?"
        return numbers if len(numbers := self._column(query, label, most + 1)) <= most else None

    def labelled_among(self, label: str, numbers: Sequence[int]) -> Sequence[int]:
        return self._column(
            f"""SELECT number FROM {self._sessions} AS found WHERE number {self._AMONG}
            AND (SELECT 1 FROM {self._labels} WHERE label = ? AND number = found.number) = 1""",
            *(self._packed(numbers), label),
        )

    def asking(self, after: Place, limit: int) -> Sequence[Place]:
        """The first sessions above `after` in the index of questions, the lowest first."""
        return self._above(self._asking(), after, limit)

    def unsure_above(self, after: Place) -> Sequence[Place]:
        """The lowest first. Any of them may have a question that `asking` does not know of."""
        return self._above(f"{self._sessions} WHERE {self._are_unsure()}", after, PAST_THE_END)

    def forks(self, parents: Sequence[str]) -> Sequence[Place]:
        query = f"""SELECT updated, number FROM {self._sessions} WHERE id IS NOT NULL
            AND parent = (SELECT number FROM {self._sessions} WHERE id = ?)"""
        rows = (row for id in parents for row in self._run(query, self._stored(id)))
        return sorted(map(Place._make, rows), reverse=True)

    def bases(self, numbers: Sequence[int]) -> Sequence[tuple[int, int, int]]:
        """The `number`, `base` and `shared` of those of these sessions that share entries."""
        return self._run(
            f"""SELECT number, base, shared FROM {self._sessions}
            WHERE number {self._AMONG} AND coalesce(base, number) < number""",
            self._packed(numbers),
        )

    def based_on(self, numbers: Sequence[int]) -> Sequence[int]:
        query = f"SELECT number FROM {self._sessions} WHERE base {self._AMONG}"
        return self._column(query, self._packed(numbers))

    def numbers(self, sessions: Iterable[str]) -> dict[int, str]:
        """The ids by number, of those that exist."""
        query = f"SELECT number, id FROM {self._sessions} WHERE id {self._AMONG_IDS}"
        rows = self._run(query, self._packed([self._stored(id) for id in sessions]))
        return {number: _text(id) for number, id in rows}

    def created(self, sessions: Iterable[str]) -> dict[str, float]:
        query = f"SELECT id, created FROM {self._sessions} WHERE id {self._AMONG_IDS}"
        rows = self._run(query, self._packed([self._stored(id) for id in sessions]))
        return {_text(id): created for id, created in rows}

    def likely_ids(self, wrong: str) -> Sequence[str]:
        ids = f"SELECT id FROM {self._sessions} WHERE"
        found = self._column(f"{ids} id IS NOT NULL ORDER BY number DESC LIMIT {NEWEST_IDS}")
        near = self._stored(wrong.encode(errors="replace").decode())
        for side in "id > ? ORDER BY id", "id < ? ORDER BY id DESC":
            found += self._column(f"{ids} {side} LIMIT {_NEIGHBOURING_IDS}", near)
        return list(dict.fromkeys(map(_text, found)))

    def _below(self, source: str, after: Place, limit: int, *values: object) -> list[Place]:
        query = f"""SELECT updated, number FROM {source} AND (updated, number) < (?, ?)
            ORDER BY updated DESC, number DESC LIMIT ?"""
        return list(map(Place._make, self._run(query, *values, *after, limit)))

    def _above(self, source: str, after: Place, limit: int) -> list[Place]:
        query = f"""SELECT updated, number FROM {source} AND (updated, number) > (?, ?)
            ORDER BY updated, number LIMIT ?"""
        return list(map(Place._make, self._run(query, *after, limit)))

    def _filed(self) -> list[str]:
        """The statuses that sessions are filed under, but `UNSURE`. Each takes one look."""
        return self._column(
            f"""WITH RECURSIVE filed (status) AS (
                SELECT min(status) FROM {self._statuses} WHERE status > ''
                UNION ALL SELECT (
                    SELECT min(status) FROM {self._statuses} WHERE status > filed.status
                ) FROM filed WHERE status IS NOT NULL
            ) SELECT status FROM filed WHERE status IS NOT NULL"""
        )

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._run(query, *values)]

    @abstractmethod
    def _are_unsure(self) -> str:
        """A condition on the table of sessions."""

    @abstractmethod
    def _asking(self) -> str:
        """A table and a condition that give each sure session whose summary `IS_ASKED`."""

    @abstractmethod
    def _packed(self, values: Sequence[object]) -> object: ...

    def _stored(self, id: str) -> object:
        return id


def _text(id: str | bytes) -> str:
    return id if isinstance(id, str) else id.decode(errors="replace")
