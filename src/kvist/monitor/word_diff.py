"""Two texts with the words that differ marked, and cut to a length that a page can show."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import TypeAlias

from kvist.history.diff import shared_length

_MAX_MATCHED = 100_000  # pairs of words; a longer stretch is marked as a whole
_SAME_LENGTH, _CHANGED_LENGTH, _TEXT_LENGTH = 240, 1200, 3000  # characters that are shown
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+|\s+|.")

# A text in pieces, each with whether it differs from the other side.
Marked: TypeAlias = list[tuple[str, bool]]


def all_marked(text: str) -> Marked:
    """A text that the other side lacks."""
    return _shortened([(text, True)])


def marked(a_text: str, b_text: str) -> tuple[Marked, Marked]:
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
    """Where each run of shared words starts in both, and its length. The last ends both texts."""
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
