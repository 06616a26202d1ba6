"""The part of an artifact that shows why a search found it."""

import re
import unicodedata
from bisect import bisect_right

from kvist.stores.artifacts.protocol import Artifact

_LENGTH = 200
_MAX_WORDS = 32
_MAX_PLACES = 200  # for each word
# Chinese and Japanese have no spaces, so they are matched two characters at a time.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W_{_UNSPACED}]+")
_STEM = 6


def preview_of(artifact: Artifact, query: str = "", length: int = _LENGTH) -> str:
    """One line of about `length` characters, from where most of the query's words stand."""
    title = f"{artifact.title} - " if artifact.title else ""
    line = " ".join((title + artifact.content).split())
    if len(line) <= length:
        return line
    lead = length // 4
    start = _best_place(_folded(line), query, length - lead) - lead if query else 0
    start = max(min(start, len(line) - length), 0)
    if start:  # begin at a word, if one is near
        start = line.find(" ", start, start + lead // 2) + 1 or start
    end = start + length
    return ("…" if start else "") + line[start:end].strip() + ("…" if end < len(line) else "")


def _best_place(line: str, query: str, span: int) -> int:
    """Where the span begins that holds the most words. A rare word counts for more."""
    stems = list(dict.fromkeys(word[:_STEM] for word in _WORD.findall(_folded(query))))
    found: list[tuple[int, str]] = []
    weights = {}
    for stem in stems[:_MAX_WORDS]:
        places = [match.start() for match in re.finditer(re.escape(stem), line)]
        found += [(place, stem) for place in places[:_MAX_PLACES]]
        weights[stem] = len(stem) / max(len(places), 1)
    found.sort()

    def worth(first: int) -> float:
        last = bisect_right(found, (found[first][0] + span, ""))
        return sum(weights[stem] for stem in sorted({stem for _, stem in found[first:last]}))

    return found[max(range(len(found)), key=worth)][0] if found else 0


def _folded(text: str) -> str:
    """Without case and accents, and of the same length."""
    plain = {ord(char): unicodedata.normalize("NFD", char.lower())[0] for char in set(text)}
    return text.translate(plain)
