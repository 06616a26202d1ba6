"""A session's names: its id, its title and its open questions. Any part of one is found.

An index finds only the start of a word. So it gets each name from each of its characters on, cut
to `_LENGTH`, under entry 0 and behind a mark that no word has. That tells which sessions may have a
term, and `are_in_names` tells which do.
"""

import re
from collections.abc import Sequence

from kvist.stores.artifacts.full_text import plain
from kvist.stores.search.query import Term
from kvist.stores.search.words import JOINT, words_in

MOST_NAME_CHARACTERS = 10_000

_MARK, _LENGTH = "¤", 10
_SIGN = re.compile(r"[^\sa-z0-9\x80-\ud7ff\ue000-\U0010ffff]")  # a database would split at these


def words_of_names(id: str, texts: Sequence[str]) -> str:
    chunks = dict.fromkeys(_chunks(_joined(id, texts)))
    parts = (chunk[at : at + _LENGTH] for chunk in chunks for at in range(len(chunk)))
    return " ".join([words_in(id), *(_MARK + part for part in dict.fromkeys(parts))])


def as_part(term: Term) -> Term:
    """What the index has for every name that holds the term as it was typed."""
    end = max(_chunks(term.typed), key=len, default="")[-_LENGTH:]  # ids differ at their ends
    return Term(term.typed, (_MARK + end,), len(end) < _LENGTH)


def are_in_names(terms: Sequence[Term], id: str, texts: Sequence[str]) -> bool:
    text, words = _joined(id, texts), f" {words_in(id)} "
    return all(term.typed in text or (term.words and term.spaced in words) for term in terms)


def _joined(id: str, texts: Sequence[str]) -> str:
    return "\n".join(plain(text[:MOST_NAME_CHARACTERS]) for text in [id, *texts])


def _chunks(text: str) -> list[str]:
    return _SIGN.sub(JOINT, text).split()
