"""Sessions, questions and entries. Nothing here runs an app's code."""

from collections import Counter
from typing import get_args

import msgspec

from kvist.core.state import Status
from kvist.errors import KvistError, unknown
from kvist.monitor.briefs import briefs
from kvist.monitor.calls import Call, RefusedError, route
from kvist.monitor.listing import Listing, Row, without_asked
from kvist.monitor.moments import next_moment

_MOST_ROWS = 1000
_STATUSES = *get_args(Status), "queued", "running", "damaged"


def sessions(call: Call) -> object:
    listing, status = call.backend.listing, call.text("status")
    if status and status not in _STATUSES:
        raise KvistError(unknown("status", status, _STATUSES))
    rows = listing.sessions()
    if words := call.text("q").casefold().split():
        rows = [row for row in rows if _mentions(listing, row, words)]
    counts = Counter(row["status"] for row in rows)
    rows = [row for row in rows if not status or row["status"] == status]
    shown = [_listed(listing, row) for row in _page_of(call, rows)]
    return {"sessions": shown, "total": len(rows), "counts": counts}


def questions(call: Call) -> object:
    listing = call.backend.listing
    asked = [
        question | {"session": row["id"], "title": row["title"]}
        for row in listing.sessions()
        for question in listing.questions(row)
    ]
    asked.sort(key=lambda question: question["time"])
    return {"questions": _page_of(call, asked), "total": len(asked)}


def session(call: Call) -> object:
    return call.backend.describe(call.session())


def entries(call: Call) -> object:
    record, limit = call.session(), call.number("limit", 200, _MOST_ROWS)
    until = min(call.number("until", record.length), record.length)
    after = call.number("after", max(until - limit, 0))
    span = record.id, after, min(until, after + limit)
    if call.text("brief") not in ("", "0"):
        return {"entries": briefs(call.store, *span), "length": record.length}
    return {"entries": list(map(msgspec.Raw, call.store.read(*span))), "length": record.length}


def moment(call: Call) -> object:
    record, text = call.session(), call.part("seq")
    seq = int(text) if text.isascii() and text.isdigit() and len(text) < 12 else 0
    if not 1 <= seq <= record.length:
        has = f"its entries are 1 to {record.length}"
        raise RefusedError(404, f"session {record.id!r} has no entry {text[:20]}: {has}")
    messages = None if call.text("messages") == "all" else call.number("messages", 40)
    with call.backend.folds.at(record, seq - 1) as journal:
        return next_moment(journal, messages)


def _page_of(call: Call, rows: list[Row]) -> list[Row]:
    offset = call.number("offset", 0)
    return rows[offset : offset + call.number("limit", 50, _MOST_ROWS)]


def _mentions(listing: Listing, row: Row, words: list[str]) -> bool:
    asked = (question["text"] for question in listing.questions(row))
    text = " ".join([row["id"], row["title"], *asked]).casefold()
    return all(word in text for word in words)


def _listed(listing: Listing, row: Row) -> Row:
    first = listing.questions(row | {"asked": row["asked"][:1]})
    return without_asked(row) | {"asking": first[0]["text"][:300] if first else None}


ROUTES = [
    route("GET", "sessions", sessions),
    route("GET", "questions", questions),
    route("GET", "sessions/{id}", session),
    route("GET", "sessions/{id}/entries", entries),
    route("GET", "sessions/{id}/entries/{seq}", moment),
]
