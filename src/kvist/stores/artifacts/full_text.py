"""Ranking by words, with a bounded amount of work for each word.

FTS5's own `bm25()` visits every match, and weighs a word by all scopes together. Postgres's
`ts_rank` knows nothing of rarity. So an index only stems and looks up, and the score is worked out
here: BM25 within the scope, as a share of the query's weight. How often a word occurs counts in one
step: it is stressed, or it is not.
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kvist.stores.artifacts import words
from kvist.stores.artifacts.medium import Within, WordIndex
from kvist.stores.artifacts.protocol import Artifact
from kvist.values import as_text

MOST_WORDS = 24  # of a query: the rarest
MOST_COUNTED = 5000  # words with more matches than this all weigh the same
MOST_READ = 500  # matches of one word, the newest; a word with more is common
STRESS = 0.5  # what a word adds by being in the title, or by occurring `OFTEN` times
OFTEN = 3
K1, B = 1.2, 0.5

_STRESSED = "¡"  # a mark that no word can be mistaken for


class _Term(NamedTuple):
    text: str
    weight: float
    matches: int


def terms(artifact: Artifact) -> tuple[list[str], int]:
    """What to index, and the artifact's length in words."""
    title = words.of_artifact(artifact.title)
    about = (as_text(value) for name, value in artifact.metadata.items() if name != "format")
    counts = Counter(title + words.of_artifact(" ".join([artifact.content, *about])))
    stressed = {*title, *(word for word, count in counts.items() if count >= OFTEN)}
    marked = [_STRESSED + word for word in sorted(stressed)]
    return [*counts, *marked], counts.total()


def nudge(stars: int, raters: int) -> float:
    """How far ratings move a score: up to a fifth either way, and half of that for a single one."""
    return 1 + 0.1 * (stars - 3 * raters) / (raters + 1)


def scores(index: WordIndex, within: Within, query: str, limit: int) -> dict[int, float]:
    """The best matches by number, at most `limit`. A full match scores about 1."""
    return _Search(index, within, limit).scores(words.of_query(query))


class _Search:
    def __init__(self, index: WordIndex, within: Within, limit: int) -> None:
        self._index = index
        self._within = within
        self._limit = limit
        self._factors: dict[int, float] = {}  # for the length of each artifact met so far
        self._nudges: dict[int, float] = {}
        self._matched: dict[int, set[_Term]] = {}

    def scores(self, query: list[str]) -> dict[int, float]:
        asked = list(map(self._term, query, self._index.counts(self._within, query, MOST_COUNTED)))
        found = heapq.nlargest(MOST_WORDS, (t for t in asked if t.matches), key=lambda t: t.weight)
        if not found:
            return {}
        for term in found:
            self._read([term], max(MOST_READ, self._limit))
            self._read([_Term(_STRESSED + term.text, STRESS * term.weight, 0)], MOST_READ)
        common = [term for term in found if term.matches > MOST_READ]
        rare = [term for term in found if term not in common]
        # An old artifact can stand out by having a common word with a rare one, or with others.
        for term in common if rare else ():
            self._read([term], MOST_READ, rare)
        for count in range(2, len(common) + 1):
            if not self._read(common[:count], self._limit):
                break
        best = heapq.nlargest(
            self._limit, self._matched, lambda n: (self._score(n) * self._nudges[n], n)
        )
        for term in common:
            self._look_up(term, best)
        absent = [term for term in asked if not term.matches][: MOST_WORDS - len(found)]
        whole = sum(term.weight for term in found + absent)
        return {number: self._score(number) / whole for number in best}

    def _term(self, word: str, matches: int) -> _Term:
        seen = max(matches, 1)
        return _Term(word, math.log((self._within.artifacts + 1) / (seen + 0.5) + 0.1), matches)

    def _read(self, terms: list[_Term], most: int, any_of: Sequence[_Term] = ()) -> bool:
        """Note the newest artifacts with all `terms` and one of `any_of`; tell if there are any."""
        rows = self._index.newest(
            self._within, [term.text for term in terms], [term.text for term in any_of], most
        )
        usual = max(self._within.words / self._within.artifacts, 1)
        for number, length, stars, raters in rows:
            self._factors[number] = (K1 + 1) / (1 + K1 * (1 - B + B * length / usual))
            self._nudges[number] = nudge(stars, raters)
            self._matched.setdefault(number, set()).update(terms)
        return bool(rows)

    def _look_up(self, term: _Term, numbers: list[int]) -> None:
        unsure = [number for number in numbers if term not in self._matched[number]]
        for number in self._index.having(term.text, unsure):
            self._matched[number].add(term)

    def _score(self, number: int) -> float:
        return math.fsum(term.weight for term in self._matched[number]) * self._factors[number]
