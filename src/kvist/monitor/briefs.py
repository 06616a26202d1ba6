"""Entries cut down to what a row can show, so that a large value does not slow the timeline."""

from itertools import islice

import msgspec

from kvist.errors import StoreError
from kvist.stores.protocol import Store
from kvist.values import Json

_SHORT_ENTRY = 700
_LONGEST_TEXT, _SHORTEST_TEXT = 300, 40
_MOST_ITEMS, _DEEPEST = 24, 6
_NAMES = {"kind", "stack", "tool", "agent", "question", "sender"}


def briefs(store: Store, session: str, after: int, until: int) -> list[Json]:
    lines = store.read(session, after, until)
    try:
        return [msgspec.Raw(line) if len(line) <= _SHORT_ENTRY else _brief(line) for line in lines]
    except msgspec.DecodeError as error:
        raise StoreError(f"an entry of session {session!r} cannot be read: {error}") from None


def _brief(line: bytes) -> Json:
    fields = msgspec.json.decode(line)
    fields.pop("extras", None)
    return {name: part if name in _NAMES else _cut(part, 1, 1) for name, part in fields.items()}


def _cut(value: Json, share: float, depth: int) -> Json:
    """Siblings divide their parent's share of the room."""
    if isinstance(value, str):
        room = max(int(_LONGEST_TEXT * share), _SHORTEST_TEXT)
        return value if len(value) <= room else f"{value[:room]}…"
    if not value or not isinstance(value, dict | list):
        return value
    if depth > _DEEPEST or share < 0.002:
        return "…"
    share /= max(min(len(value), _MOST_ITEMS) / 2, 1)
    if isinstance(value, list):
        return [_cut(item, share, depth + 1) for item in value[:_MOST_ITEMS]]
    return {key[:100]: _cut(value[key], share, depth + 1) for key in islice(value, _MOST_ITEMS)}
