"""Routes that read sessions, questions, entries and diagrams. None of them runs an app's code."""

from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from typing import cast

import msgspec

from kvist.engine.journal import read_log
from kvist.errors import KvistError, StoreError, unknown
from kvist.history.latest import cursor_of, read_cursor
from kvist.history.overview import STATUSES
from kvist.monitor.api import ApiCall, HTTPError, route
from kvist.monitor.backend import Row, without_asked
from kvist.monitor.diagrams.flow import flow_of
from kvist.monitor.diagrams.marks import UNMARKED, caveat_of, marks_of
from kvist.monitor.diagrams.tree import tree_of
from kvist.monitor.entries import entry_previews
from kvist.monitor.lists import Key, Pages
from kvist.monitor.moments import moment_of
from kvist.monitor.plans import is_previewed
from kvist.stores.listing import TOP
from kvist.stores.protocol import Store
from kvist.stores.search.sessions import SessionSearch
from kvist.values import Json, from_json_text

_MOST_ROWS = 1000


def sessions(call: ApiCall) -> object:
    index, status, where = call.backend.index, call.text("status") or None, None
    if status and status not in STATUSES:
        raise KvistError(unknown("status", status, STATUSES))
    if (text := call.text("where").strip()) and not isinstance(
        where := from_json_text(text, "where"), dict
    ):
        raise KvistError('where is a JSON object, such as {"user": "ann"}')
    pages, offset, limit = _paging(call)
    after = read_cursor(text, "after")[0] if (text := call.text("after")) else TOP
    search: SessionSearch = call.request.app.state.search
    prepared = search.prepare(query) if (query := call.text("q").strip()) else None
    found, (counts, cut) = pages.sessions(status, where, prepared, after, offset + limit + 1)
    page, shown = found[offset : offset + limit], []
    for _, row, seqs in page:
        asking = index.asking(row)
        shown.append(without_asked(row) | {"asking": asking and asking[:300]})
        if query:
            shown[-1]["matches"] = _with_caveats(call, row, search.matches(query, row["id"], seqs))
    return {
        "sessions": shown,
        "total": max(counts[status] if status else counts.total(), len(page)),
        "counts": counts,
        "is_cut": status in cut if status else bool(cut),
        "cut_counts": sorted(cut),
        "cursor": cursor_of(*page[-1].place) if page and len(found) > offset + limit else None,
    }


def questions(call: ApiCall) -> object:
    index, after = call.backend.index, None
    pages, offset, limit = _paging(call)
    if text := call.text("after"):
        (time, number), [seq, is_own_time] = read_cursor(text, "after", 3)
        after = Key(time, number, seq, bool(is_own_time))
    found = pages.questions(after, offset + limit + 1)
    page, shown = found[offset : offset + limit], []
    index.refresh_families()
    for _, row, asked in page:
        with suppress(KvistError):  # a damaged session must not hide the others
            shown.append(
                index.question(row, *asked) | {"session": row["id"], "title": row["title"]}
            )
    if call.flag("brief"):
        shown = [one | _without_changes(one) if one["heading"] else one for one in shown]
    total, is_cut = pages.question_count()
    return {
        "questions": shown,
        "total": max(total, len(page)),
        "is_cut": is_cut,
        "cursor": cursor_of(*page[-1].key) if page and len(found) > offset + limit else None,
    }


def session(call: ApiCall) -> object:
    return call.backend.describe(call.session())


def entries(call: ApiCall) -> object:
    record, limit = call.session(), call.number("limit", 200, _MOST_ROWS)
    until = min(call.number("until", record.length), record.length)
    after = call.number("after", max(until - limit, 0))
    span = record.id, after, min(until, after + limit)
    if call.flag("brief"):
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


def _paging(call: ApiCall) -> tuple[Pages, int, int]:
    """A client that knows neither `quick` nor `after` pages by the total, so that is not cut."""
    is_quick = call.flag("quick") or bool(call.text("after"))
    pages = Pages(call.store, call.backend.index, is_exact=not is_quick)
    return pages, call.number("offset", 0), call.number("limit", 50, _MOST_ROWS)


def _with_caveats(call: ApiCall, row: Row, matches: list[Json]) -> list[Json]:
    store = cast(Hashable, call.store)
    for match in matches:
        if caveat := _caveat(store, row["id"], row["created"], match["seq"], row["turn"]):
            match["caveat"] = caveat
    return matches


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


ROUTES = [
    route("GET", "sessions", sessions),
    route("GET", "questions", questions),
    route("GET", "sessions/{id}", session),
    route("GET", "sessions/{id}/entries", entries),
    route("GET", "sessions/{id}/entries/{seq}", entry),
    route("GET", "sessions/{id}/flow", flow),
    route("GET", "sessions/{id}/tree", tree),
]
