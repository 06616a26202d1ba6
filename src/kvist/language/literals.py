"""Texts and values as they are typed: quotes, JSON and bare words."""

import contextlib
import re
from collections.abc import Iterator

from kvist.language.conversions import read_json
from kvist.values import Json

_STRAIGHT = r'"(?:[^"\\]|\\.)*+"'
_SMART = r"[“„](?:[^“”„\\]|\\.)*+[”“]"
_SINGLE = r"['‘](?:[^'‘’]|(?<=\w)['’](?=\w))*+['’]"  # an apostrophe does not close it
_DOUBLE_QUOTED = re.compile(f"{_STRAIGHT}|{_SMART}")
_QUOTED = re.compile(rf"(?<![^\s=<>,:(\[{{])(?:{_STRAIGHT}|{_SMART}|{_SINGLE})(?!\w)")


def mask_quotes(text: str) -> str:
    """`text` with each quoted stretch as a run of `"`, so that a search finds nothing in it.

    A quote counts only if it opens before a word and closes after one. Any other is prose.
    """
    return _QUOTED.sub(lambda found: '"' * len(found[0]), text)


def split_outside_quotes(separator: re.Pattern[str], text: str) -> Iterator[tuple[int, str]]:
    """The stretches of `text` between separators, each with its offset."""
    start = 0
    for found in separator.finditer(mask_quotes(text)):
        yield start, text[start : found.start()]
        start = found.end()
    yield start, text[start:]


def text_literal(typed: str) -> str:
    """The text of an `ask`, `call` or `say`: one JSON string, or else just what was typed."""
    typed = typed.strip()
    return str(_json_or(typed, typed)) if _DOUBLE_QUOTED.fullmatch(typed) else typed


def value_literal(typed: str) -> Json:
    """JSON if `typed` parses as JSON, and otherwise text, without any quotes around it."""
    typed = typed.strip()
    return _json_or(typed, typed[1:-1] if _QUOTED.fullmatch(typed) else typed)


def list_literal(typed: str) -> list[Json]:
    """The values in `a, b, c` or `[a, b, c]`."""
    typed = typed.strip()
    if typed.startswith("[") and typed.endswith("]"):
        typed = typed[1:-1]
    items = split_outside_quotes(re.compile(","), typed)
    return [value_literal(item) for _, item in items if item.strip()]


def _json_or(typed: str, otherwise: str) -> Json:
    for spelling in dict.fromkeys((typed, re.sub("[“”„]", '"', typed))):
        with contextlib.suppress(ValueError):
            return read_json(spelling)
    return otherwise
