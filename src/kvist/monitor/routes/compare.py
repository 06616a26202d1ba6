"""Routes that compare two sessions: `kvist.history.diff`, with the differing words marked."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kvist.core.changes import tally
from kvist.core.entries import AnyEntry, Assign
from kvist.core.state import State
from kvist.history.diff import (
    Ending,
    Pair,
    content_of,
    differences,
    ending_of,
    kind_of,
    shared_name,
)
from kvist.history.text_diff import Piece, around_changes, mark
from kvist.monitor.api import ApiCall, route
from kvist.monitor.backend import without_asked
from kvist.monitor.comparisons import Side, sides_of
from kvist.monitor.diagrams.labels import label
from kvist.monitor.diagrams.marks import UNMARKED, Mark, caveat_of, marks_in
from kvist.monitor.log_cache import cached_log
from kvist.monitor.plans import decided_changes
from kvist.values import Json

_CONTEXT = 120  # characters that are shown on either side of a change
_MAX_ROWS = 200
_SHARED_ROWS = 30


@dataclass
class _Field:
    """One field of both sides, as pairs of a text and whether it differs.

    A side that lacks the field has None. For each side, `left_out` has the index of each piece
    that stands for unchanged text, with that text's length. `rough` is as in `Marked`.
    """

    name: str
    a: list[tuple[str, bool]] | None = None
    b: list[tuple[str, bool]] | None = None
    left_out: dict[str, dict[int, int]] = field(default_factory=dict)
    rough: bool = False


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
    whole = call.text("whole") not in ("", "0")
    own, other = call.session("id"), call.session("other")
    until = min(call.number("until", own.length), own.length)
    other_until = min(call.number("other_until", other.length), other.length)
    a_log, b_log = cached_log(call.store, own), cached_log(call.store, other)
    with sides_of(a_log, until, b_log, other_until) as (a, b):
        marks = [marks_in(a_log, until), marks_in(b_log, other_until)]
        return _report(a, b, marks, slice(offset, offset + limit), whole)


def _report(
    a_side: Side, b_side: Side, marks: list[dict[int, Mark]], page: slice, whole: bool
) -> object:
    a, b = a_side.journal, b_side.journal
    parts_at, pairs = differences(a_side.lanes, b_side.lanes)
    shared = a.state.length if parts_at is None else min(parts_at - 1, a.state.length)
    last_shared = a_side.lanes.log[max(shared - _SHARED_ROWS, 0) : shared]
    a_end, b_end = (ending_of(side.session, side.state) for side in (a, b))
    return {
        "parts_at": parts_at,
        "shared": [_shared(entry, marks[0]) for entry in last_shared],
        "changes": [_row(pair, marks, whole) for pair in pairs[page]],
        "total": len(pairs),
        "a": _side(a_end, a.state),
        "b": _side(b_end, b.state),
        "outcome": list(_compared(_outcome(a_end), _outcome(b_end), whole)),
        "scope": _differing(a.state.scope, b.state.scope, whole),
        "state": _differing(_flat(a.state.shared), _flat(b.state.shared), whole),
    }


def _shared(entry: AnyEntry, marks: dict[int, Mark]) -> object:
    values = (_text(value) for value in _content(entry).values())
    return _place(entry, marks) | {"kind": entry.kind, "text": label(" · ".join(values))}


def _place(entry: AnyEntry, marks: dict[int, Mark]) -> dict[str, Json]:
    mark = marks.get(entry.seq, UNMARKED)
    return {"seq": entry.seq, "stack": entry.stack, "by": mark.by, "caveat": caveat_of(entry, mark)}


def _row(pair: Pair, marks: list[dict[int, Mark]], whole: bool) -> object:
    (a, b), name = pair, shared_name(pair)
    same_variable = isinstance(a, Assign) and isinstance(b, Assign) and a.name == b.name and a.name
    return {
        "kind": kind_of(pair),
        "name": same_variable or "".join(name.values()),
        "a": a and _place(a, marks[0]),
        "b": b and _place(b, marks[1]),
        "fields": [f for f in _differing(_content(a), _content(b), whole) if f.name not in name],
    }


def _content(entry: AnyEntry | None) -> dict[str, Json]:
    return {k: v for k, v in content_of(entry).items() if k != "kind"} if entry else {}


def _side(ending: Ending, state: State) -> object:
    return {
        "id": ending.id,
        "status": ending.status,
        "usage": ending.usage,
        "entries": state.length,
        "tentative": bool(state.preview and state.preview.current.held_after),
        "changes": tally(changes) if (changes := decided_changes(state, state.length)) else None,
    }


def _outcome(ending: Ending) -> dict[str, Json]:
    both = {"output": ending.output, "error": ending.error}
    return {name: value for name, value in both.items() if value is not None}


def _flat(shared: Mapping[str, Mapping[str, Json]]) -> dict[str, Json]:
    return {f"{space}.{key}": v for space, values in shared.items() for key, v in values.items()}


def _differing(a: Mapping[str, Json], b: Mapping[str, Json], whole: bool) -> list[_Field]:
    names = [n for n in {**a, **b} if n not in a or n not in b or _json(a[n]) != _json(b[n])]
    a, b = ({n: side[n] for n in names if n in side} for side in (a, b))
    return list(_compared(a, b, whole))


def _compared(a: Mapping[str, Json], b: Mapping[str, Json], whole: bool) -> Iterator[_Field]:
    for name in {**a, **b}:
        looks_same = name in a and name in b and _text(a[name]) == _text(b[name])
        show = _json if looks_same and a[name] != b[name] else _text  # "1" and 1
        marked = mark(*(show(side[name]) if name in side else "" for side in (a, b)))
        found = _Field(name, rough=marked.rough)
        if name in a:
            found.a, found.left_out["a"] = _shortened(marked.a, whole)
        if name in b:
            found.b, found.left_out["b"] = _shortened(marked.b, whole)
        yield found


def _shortened(pieces: list[Piece], whole: bool) -> tuple[list[tuple[str, bool]], dict[int, int]]:
    """With `whole`, nothing is left out, and each piece has the same index as without."""
    shown: list[tuple[str, bool]] = []
    left_out = {}
    for (text, differs), is_far in around_changes(pieces, _CONTEXT):
        if is_far and not whole:
            left_out[len(shown)], text = len(text), " … "
        shown.append((text, differs))
    return shown, left_out


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _text(value: Json) -> str:
    return value if isinstance(value, str) else _json(value)


ROUTES = [
    route("GET", "sessions/{id}/compare", _relatives),
    route("GET", "sessions/{id}/compare/{other}", _comparison),
]
