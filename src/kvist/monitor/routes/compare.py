"""Routes that compare two sessions: `kvist.history.diff`, with the differing words marked."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TypeAlias

from kvist.core.entries import AnyEntry, Assign
from kvist.engine.journal import Journal
from kvist.history.diff import Change, Ending, compare, content_of, shared_length
from kvist.monitor.api import ApiCall, route
from kvist.monitor.backend import without_asked
from kvist.values import Json

_MAX_MATCHED = 100_000  # pairs of words; a longer stretch is marked as a whole
_SAME_LENGTH, _CHANGED_LENGTH, _TEXT_LENGTH = 240, 1200, 3000  # characters that are shown
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+|\s+|.")

# A text in pieces, each with whether it differs from the other side.
Marked: TypeAlias = list[tuple[str, bool]]
_MAX_ROWS = 200
_SHARED_ROWS = 30
_SHARED_LENGTH = 240
_MAX_FIELDS = 50


def all_marked(text: str) -> Marked:
    """Mark the whole of a text that the other side lacks."""
    return _shortened([(text, True)])


def marked(a_text: str, b_text: str) -> tuple[Marked, Marked]:
    """Split two texts into pieces, and mark the words that differ."""
    a, b = _WORD.findall(a_text), _WORD.findall(b_text)
    old: Marked = []
    new: Marked = []
    a_at = b_at = 0
    for a_start, b_start, length in _matches(a, b):
        same = "".join(a[a_start : a_start + length])
        old += [("".join(a[a_at:a_start]), True), (same, False)]
        new += [("".join(b[b_at:b_start]), True), (same, False)]
        a_at, b_at = a_start + length, b_start + length
    return _shortened(old), _shortened(new)


def _matches(a: list[str], b: list[str]) -> Iterator[tuple[int, int, int]]:
    """Yield each run of shared words: its start in `a`, its start in `b` and its length.

    The last run ends both texts, and may be empty.
    """
    head = shared_length(a, b)
    tail = shared_length(a[head:][::-1], b[head:][::-1])
    old, new = a[head : len(a) - tail], b[head : len(b) - tail]
    yield 0, 0, head
    if len(old) * len(new) <= _MAX_MATCHED:
        matcher = SequenceMatcher(str.isspace, old, new)
        for a_start, b_start, length in matcher.get_matching_blocks():
            # Spaces and punctuation alone match by chance, and would only split a mark.
            if any(word[0].isalnum() for word in old[a_start : a_start + length]):
                yield head + a_start, head + b_start, length
    yield len(a) - tail, len(b) - tail, tail


def _shortened(pieces: Marked) -> Marked:
    shown: Marked = []
    room = _TEXT_LENGTH
    for text, differs in pieces:
        if room <= 0 and text:
            return [*shown, (" …", False)]
        half = (_CHANGED_LENGTH if differs else _SAME_LENGTH) // 2
        if len(text) > 3 * half:
            text = f"{text[:half]} … {text[-half:]}"
        if text:
            shown.append((text, differs))
            room -= len(text)
    return shown


@dataclass(frozen=True)
class _Field:
    """One field of both sides. A side that lacks the field has None."""

    name: str
    a: Marked | None
    b: Marked | None


def _relatives(call: ApiCall) -> object:
    """List the session's parent, its forks, and its parent's other forks."""
    own, rows = call.session(), call.backend.index.sessions()
    near = [
        *(row for row in rows if row["id"] == own.parent),
        *(row for row in rows if row["parent"] == own.id),
        *(row for row in rows if own.parent and row["parent"] == own.parent),
    ]
    others = [row for row in near if row["id"] != own.id][:_MAX_ROWS]
    return {"sessions": list(map(without_asked, others))}


def _comparison(call: ApiCall) -> object:
    offset, limit = call.number("offset", 0), call.number("limit", 50, _MAX_ROWS)
    a, b = (Journal(call.store, call.session(name).id) for name in ("id", "other"))
    a_log, b_log = a.catch_up(), b.catch_up()
    found = compare(a.session, a_log, b.session, b_log)
    shared = len(a_log) if found.parts_at is None else found.parts_at - 1
    return {
        "parts_at": found.parts_at,
        "shared": [_shared(entry) for entry in a_log[:shared][-_SHARED_ROWS:]],
        "changes": [_row(each, a_log, b_log) for each in found.changes[offset : offset + limit]],
        "total": len(found.changes),
        "a": _side(found.a, a_log),
        "b": _side(found.b, b_log),
        "outcome": list(_compared(_outcome(found.a), _outcome(found.b))),
        "scope": _differing(a.state.scope, b.state.scope),
        "state": _differing(_flat(a.state.shared), _flat(b.state.shared)),
    }


def _shared(entry: AnyEntry) -> object:
    values = (_text(value) for value in _content(entry).values())
    return {"seq": entry.seq, "kind": entry.kind, "text": " · ".join(values)[:_SHARED_LENGTH]}


def _row(change: Change, a_log: Sequence[AnyEntry], b_log: Sequence[AnyEntry]) -> object:
    a = a_log[change.a.seq - 1] if change.a else None
    b = b_log[change.b.seq - 1] if change.b else None
    fields = _differing(_content(a), _content(b))
    same_variable = isinstance(a, Assign) and isinstance(b, Assign) and a.name == b.name and a.name
    return {
        "kind": change.kind,
        "name": same_variable or change.name,
        "a": a and {"seq": a.seq, "stack": a.stack},
        "b": b and {"seq": b.seq, "stack": b.stack},
        "fields": [f for f in fields if not (change.name and f.name in ("tool", "agent"))],
    }


def _content(entry: AnyEntry | None) -> dict[str, Json]:
    return {k: v for k, v in content_of(entry).items() if k != "kind"} if entry else {}


def _side(ending: Ending, log: Sequence[AnyEntry]) -> object:
    return {"id": ending.id, "status": ending.status, "usage": ending.usage, "entries": len(log)}


def _outcome(ending: Ending) -> dict[str, Json]:
    both = {"output": ending.output, "error": ending.error}
    return {name: value for name, value in both.items() if value is not None}


def _flat(shared: Mapping[str, Mapping[str, Json]]) -> dict[str, Json]:
    return {f"{space}.{key}": v for space, values in shared.items() for key, v in values.items()}


def _differing(a: Mapping[str, Json], b: Mapping[str, Json]) -> list[_Field]:
    names = [n for n in {**a, **b} if n not in a or n not in b or _json(a[n]) != _json(b[n])]
    a, b = ({n: side[n] for n in names[:_MAX_FIELDS] if n in side} for side in (a, b))
    return list(_compared(a, b))


def _compared(a: Mapping[str, Json], b: Mapping[str, Json]) -> Iterator[_Field]:
    for name in {**a, **b}:
        if name in a and name in b:
            looks_same = a[name] != b[name] and _text(a[name]) == _text(b[name])  # "1" and 1
            show = _json if looks_same else _text
            yield _Field(name, *marked(show(a[name]), show(b[name])))
        else:
            a_only, b_only = (
                all_marked(_text(side[name])) if name in side else None for side in (a, b)
            )
            yield _Field(name, a_only, b_only)


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _text(value: Json) -> str:
    return value if isinstance(value, str) else _json(value)


ROUTES = [
    route("GET", "sessions/{id}/compare", _relatives),
    route("GET", "sessions/{id}/compare/{other}", _comparison),
]
