"""Pages of sessions, by metadata and status.

Pages are in the order in which the sessions were created, since that never changes. In the order of
their updates, a session that was written between two pages would be missed.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from kvist.core.entries import AskHuman, ToolCall
from kvist.core.messages import Usage
from kvist.core.questions import Question
from kvist.core.state import question_in
from kvist.engine.journal import read_log
from kvist.errors import KvistError, unknown
from kvist.history.overview import STATUSES, cut_off_question, overview_of
from kvist.stores.labels import has_all, labels_of
from kvist.stores.listing import PAST_THE_END
from kvist.stores.protocol import SessionRecord, Store
from kvist.stores.table_store import TableStore
from kvist.values import Json, to_json

_MOST_ROWS, _MOST_KEYS = 1000, 100
_CURSOR = re.compile(r"(?P<number>\d{1,18})|(?P<created>-?\d[\d.e+-]{0,30}):(?P<id>.+)", re.ASCII)


@dataclass(frozen=True)
class SessionSummary:
    """One session in a `SessionPage`.

    Attributes:
        id: The session's id.
        status: As in a `Result`; or `running`; `queued` for a fleet's worker; or `damaged`.
        died: Whether its process died or stopped responding in mid-run, so that it needs a resume.
        title: The start of its first request.
        metadata: What `Environment.session` was told of it.
        created: When it was created, in seconds since 1970.
        updated: When it last changed, in seconds since 1970.
        usage: What all its model calls have taken.
        questions: The questions that wait for a person's `answer`.
        wake_at: When its next timer runs out, in seconds since 1970.
        parent: The session that it was forked from, if the store has that.
    """

    id: str
    status: str
    died: bool
    title: str
    metadata: dict[str, Any]
    created: float
    updated: float
    usage: Usage
    questions: list[Question]
    wake_at: float | None
    parent: str | None


@dataclass(frozen=True)
class SessionPage:
    """What `Environment.sessions` found.

    Attributes:
        sessions: The sessions, the newest first.
        cursor: Give this as `after` to get the next page. It is `None` on the last one.
    """

    sessions: list[SessionSummary]
    cursor: str | None


class Listed(NamedTuple):
    """`row` is from `overview_of`, and `cursor` leads to the sessions that follow."""

    row: dict[str, Json]
    cursor: str


def page_of(
    store: Store, where: object, status: str | None, limit: int, after: str | None
) -> SessionPage:
    if type(limit) is not int or not 1 <= limit <= _MOST_ROWS:
        raise KvistError(f"limit= takes a whole number from 1 to {_MOST_ROWS:,}, not {limit!r}")
    wanted = {} if where is None else checked_filter(where)
    found = list(islice(matching(store, wanted, status, after, limit + 1), limit + 1))
    cursor = found[limit - 1].cursor if len(found) > limit else None
    return SessionPage([_summary(store, row) for row, _ in found[:limit]], cursor)


def checked_filter(where: object) -> dict[str, Json]:
    if not (isinstance(where, Mapping) and all(isinstance(key, str) for key in where)):
        raise KvistError(f"where= takes a dict whose keys are text, not {repr(where)[:200]}")
    if len(where) > _MOST_KEYS:
        raise KvistError(f"where= has at most {_MOST_KEYS} keys")
    checked: dict[str, Json] = to_json(where, "where=")
    return checked


def checked_status(status: str | None) -> str | None:
    if status is not None and status not in (*STATUSES, "died"):
        raise KvistError(unknown("status", str(status), (*STATUSES, "died")))
    return status


def matching(
    store: Store,
    where: dict[str, Json],
    status: str | None,
    after: str | None = None,
    batch: int = _MOST_ROWS,
) -> Iterator[Listed]:
    """The newest first. It reads `batch` records at a time."""
    for record, cursor in _candidates(store, where, checked_status(status), after, batch):
        if "metadata" in record.summary and not has_all(record.summary["metadata"], where):
            continue
        row = overview_of(store, record)
        has_status = row["died"] if status == "died" else status in (None, row["status"])
        is_rehearsal = where and "eval" in row  # it has a user's metadata only to go with theirs
        if has_status and has_all(row["metadata"], where) and not is_rehearsal:
            yield Listed(row, cursor)


def _candidates(
    store: Store, where: dict[str, Json], status: str | None, after: str | None, batch: int
) -> Iterator[tuple[SessionRecord, str]]:
    cursor = _CURSOR.fullmatch(after) if isinstance(after, str) else None
    if after is not None and not cursor:
        raise _bad_cursor(after)
    if not (isinstance(store, TableStore) and store.has_listing()) or (cursor and cursor["id"]):
        yield from _scanned(store, cursor)
        return
    before, labels = int(cursor["number"]) if cursor else PAST_THE_END, labels_of(where)
    while found := store.newest(labels, status, before, batch):
        yield from ((record, str(number)) for number, record in found if record)
        before = found[-1][0]


def _scanned(store: Store, cursor: re.Match[str] | None) -> Iterator[tuple[SessionRecord, str]]:
    records = sorted(store.sessions(), key=lambda record: (record.created, record.id), reverse=True)
    if cursor:
        try:
            last = float(cursor["created"] or ""), cursor["id"]
        except ValueError:
            raise _bad_cursor(cursor.string) from None
        records = [record for record in records if (record.created, record.id) < last]
    return ((record, f"{float(record.created)!r}:{record.id}") for record in records)


def _bad_cursor(after: object) -> KvistError:
    return KvistError(f"after= takes the cursor of an earlier page, not {repr(after)[:80]}")


def _summary(store: Store, row: dict[str, Json]) -> SessionSummary:
    plain = "id", "status", "died", "title", "created", "updated", "wake_at", "parent"
    return SessionSummary(
        metadata=deepcopy(row["metadata"]),  # a user's store may hand out its own
        usage=Usage(**row["usage"] or {}),
        questions=list(open_questions(store, row)),
        **{name: row[name] for name in plain},
    )


def open_questions(store: Store, row: dict[str, Json]) -> Iterator[Question]:
    with suppress(KvistError):  # a damaged session must not hide the others
        for seq, agent, *_ in row["asked"]:
            match read_log(store, row["id"], seq - 1, seq):
                case [AskHuman() as asked]:
                    yield question_in(asked, agent)
                case [ToolCall() as call]:
                    yield question_in(cut_off_question(row, call), agent)
