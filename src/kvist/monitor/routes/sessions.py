"""Routes that read sessions, questions, entries and diagrams. None of them runs an app's code."""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from typing import cast

import msgspec

from kvist.engine.journal import read_log
from kvist.errors import KvistError, StoreError, unknown
from kvist.history.overview import STATUSES
from kvist.monitor.api import ApiCall, HTTPError, route
from kvist.monitor.backend import Row, SessionIndex, without_asked
from kvist.monitor.diagrams.flow import flow_of
from kvist.monitor.diagrams.marks import UNMARKED, caveat_of, marks_of
from kvist.monitor.diagrams.tree import tree_of
from kvist.monitor.entries import entry_previews
from kvist.monitor.moments import moment_of
from kvist.monitor.plans import is_previewed
from kvist.stores.labels import has_all
from kvist.stores.protocol import Store
from kvist.stores.search.sessions import SessionSearch
from kvist.values import from_json_text

_MOST_ROWS = 1000


def sessions(call: ApiCall) -> object:
    index, status = call.backend.index, call.text("status")
    if status and status not in STATUSES:
        raise KvistError(unknown("status", status, STATUSES))
    search: SessionSearch = call.request.app.state.search
    rows, found = index.sessions(), {}
    if text := call.text("where").strip():
        if not isinstance(where := from_json_text(text, "where"), dict):
            raise KvistError('where is a JSON object, such as {"user": "ann"}')
        rows = [row for row in rows if has_all(row["metadata"], where) and "eval" not in row]
    if query := call.text("q").strip():
        found = search.find(query, {row["id"]: _labels(index, row) for row in rows})
        rows = [row for row in rows if row["id"] in found]
    counts = Counter(row["status"] for row in rows)
    rows = [row for row in rows if not status or row["status"] == status]
    shown = [_listed(index, row) for row in _page_of(call, rows)]
    for row in shown if query else ():
        row["matches"] = search.matches(query, row["id"], found[row["id"]])
        for match in row["matches"]:
            if caveat := _caveat(
                cast(Hashable, call.store), row["id"], row["created"], match["seq"], row["turn"]
            ):
                match["caveat"] = caveat
    return {"sessions": shown, "total": len(rows), "counts": counts}


def questions(call: ApiCall) -> object:
    index = call.backend.index
    asked = [
        question | {"session": row["id"], "title": row["title"]}
        for row in index.sessions()
        if "eval" not in row
        for question in index.questions(row)
    ]
    asked.sort(key=lambda question: question["time"])
    shown = _page_of(call, asked)
    if call.text("brief") not in ("", "0"):
        shown = [one | _without_changes(one) if one["heading"] else one for one in shown]
    return {"questions": shown, "total": len(asked)}


def session(call: ApiCall) -> object:
    return call.backend.describe(call.session())


def entries(call: ApiCall) -> object:
    record, limit = call.session(), call.number("limit", 200, _MOST_ROWS)
    until = min(call.number("until", record.length), record.length)
    after = call.number("after", max(until - limit, 0))
    span = record.id, after, min(until, after + limit)
    if call.text("brief") not in ("", "0"):
        return {"entries": entry_previews(call.store, *span), "length": record.length}
    return {"entries": list(map(msgspec.Raw, call.store.read(*span))), "length": record.length}


def entry(call: ApiCall) -> object:
    record, text = call.session(), call.part("seq")
    seq = int(text) if text.isascii() and text.isdigit() and len(text) < 12 else 0
    if not 1 <= seq <= record.length:
        has = f"its entries are 1 to {record.length}"
        raise HTTPError(404, f"session {record.id!r} has no entry {text[:20]}: {has}")
    messages = None if call.text("messages") == "all" else call.number("messages", 40)
    return moment_of(call.store, record, seq, messages)


def flow(call: ApiCall) -> object:
    record = call.session()
    return flow_of(call.store, record, call.number("until", record.length))


def tree(call: ApiCall) -> object:
    row = call.backend.index.row
    return tree_of(call.store, call.session(), lambda record: row(record)["status"])


def _page_of(call: ApiCall, rows: list[Row]) -> list[Row]:
    offset = call.number("offset", 0)
    return rows[offset : offset + call.number("limit", 50, _MOST_ROWS)]


def _labels(index: SessionIndex, row: Row) -> list[str]:
    return [row["title"], *(question["text"] for question in index.questions(row))]


def _without_changes(plan: Row) -> Row:
    return {"text": plan["heading"], "changes": None, "dropped": None}


@lru_cache(maxsize=_MOST_ROWS)
def _caveat(store: Store, session: str, _created: float, seq: int, last_turn: int | None) -> str:
    """A match in a last turn that has no preview needs no reading of the log before it."""
    with suppress(StoreError):  # a damaged session must not end the search
        if last_turn and last_turn <= seq and not is_previewed(store, session, last_turn):
            return ""
        for entry in read_log(store, session, seq - 1, seq):
            return caveat_of(entry, marks_of(store, session, seq).get(seq, UNMARKED))
    return ""


def _listed(index: SessionIndex, row: Row) -> Row:
    first = index.questions(row | {"asked": row["asked"][:1]})
    asking = (first[0]["heading"] or first[0]["text"])[:300] if first else None
    return without_asked(row) | {"asking": asking}


ROUTES = [
    route("GET", "sessions", sessions),
    route("GET", "questions", questions),
    route("GET", "sessions/{id}", session),
    route("GET", "sessions/{id}/entries", entries),
    route("GET", "sessions/{id}/entries/{seq}", entry),
    route("GET", "sessions/{id}/flow", flow),
    route("GET", "sessions/{id}/tree", tree),
]
