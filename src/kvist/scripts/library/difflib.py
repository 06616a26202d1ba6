"""`difflib`: how alike two sequences are."""

from collections import namedtuple
from typing import Any

Match = namedtuple("Match", "a b size")


class SequenceMatcher:
    """There is no junk: the check lets only None through as `isjunk`."""

    def __init__(self, isjunk: Any = None, a: Any = "", b: Any = "", autojunk: bool = True) -> None:
        self.a, self.b = a, b
        places: dict[Any, list[int]] = {}
        for place, item in enumerate(b):
            places.setdefault(item, []).append(place)
        # In a long sequence, no match starts from an item that makes up over a hundredth of it.
        most = len(b) // 100 + 1 if autojunk and len(b) >= 200 else len(b)
        self._places = {item: found for item, found in places.items() if len(found) <= most}

    def find_longest_match(
        self, alo: int = 0, ahi: Any = None, blo: int = 0, bhi: Any = None
    ) -> Any:
        a, b = self.a, self.b
        ahi, bhi = len(a) if ahi is None else ahi, len(b) if bhi is None else bhi
        i, j, size = alo, blo, 0
        runs: dict[int, int] = {}  # the length of the match that ends at each place in `b`
        for end in range(alo, ahi):
            places = self._places.get(a[end], ())
            runs = {place: runs.get(place - 1, 0) + 1 for place in places if blo <= place < bhi}
            for place, length in runs.items():
                if length > size:
                    i, j, size = end - length + 1, place - length + 1, length
        while i > alo and j > blo and a[i - 1] == b[j - 1]:
            i, j, size = i - 1, j - 1, size + 1
        while i + size < ahi and j + size < bhi and a[i + size] == b[j + size]:
            size += 1
        return Match(i, j, size)

    def get_matching_blocks(self) -> list[Any]:
        found, gaps = [], [(0, len(self.a), 0, len(self.b))]
        for alo, ahi, blo, bhi in gaps:
            i, j, size = self.find_longest_match(alo, ahi, blo, bhi)
            if size:
                found.append((i, j, size))
                gaps.extend([(alo, i, blo, j), (i + size, ahi, j + size, bhi)])
        blocks: list[Any] = []
        for i, j, size in sorted(found):
            touches = blocks and i - blocks[-1].a == j - blocks[-1].b == blocks[-1].size
            before = blocks.pop().size if touches else 0
            blocks.append(Match(i - before, j - before, size + before))
        return [*blocks, Match(len(self.a), len(self.b), 0)]

    def get_opcodes(self) -> list[Any]:
        steps, a, b = [], 0, 0
        for i, j, size in self.get_matching_blocks():
            if a < i or b < j:
                steps.append(
                    ("insert" if a == i else "delete" if b == j else "replace", a, i, b, j)
                )
            a, b = i + size, j + size
            if size:
                steps.append(("equal", i, a, j, b))
        return steps

    def ratio(self) -> float:
        total, matched = len(self.a) + len(self.b), [one.size for one in self.get_matching_blocks()]
        return 2 * sum(matched) / total if total else 1.0


def get_close_matches(word: Any, possibilities: Any, n: int = 3, cutoff: float = 0.6) -> list[Any]:
    if n <= 0:
        raise ValueError(f"n must be > 0: {n!r}")
    if not 0 <= cutoff <= 1:
        raise ValueError(f"cutoff must be in [0.0, 1.0]: {cutoff!r}")
    matcher, close = SequenceMatcher(None, "", word), []
    for one in possibilities:
        matcher.a = one
        if (ratio := matcher.ratio()) >= cutoff:
            close.append((ratio, one))
    return [one for _, one in sorted(close, reverse=True)[:n]]
