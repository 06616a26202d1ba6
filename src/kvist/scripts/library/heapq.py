"""`heapq`. A heap's list has the order that CPython gives it, since a script may print that."""

from typing import Any

from kvist.scripts.library._iterators import Generator, each, max_, min_, sorted_, step
from kvist.scripts.library._objects import operate


def _rise(heap: list[Any], place: int, top: int) -> None:
    while place > top and operate("Lt", heap[place], heap[above := (place - 1) // 2]):
        heap[place], heap[above], place = heap[above], heap[place], above


def _sink(heap: list[Any], top: int) -> None:
    """The item goes down to a leaf along the smaller children, and rises from there."""
    place = top
    while (below := 2 * place + 1) < len(heap):
        below += below + 1 < len(heap) and not operate("Lt", heap[below], heap[below + 1])
        heap[place], heap[below], place = heap[below], heap[place], below
    _rise(heap, place, top)


def heapify(heap: list[Any], /) -> None:
    for place in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, place)


def heappush(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, 0)


def heapreplace(heap: list[Any], item: Any, /) -> Any:
    least, heap[0] = heap[0], item
    _sink(heap, 0)
    return least


def heappop(heap: list[Any], /) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heappushpop(heap: list[Any], item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and operate("Lt", heap[0], item) else item


def nsmallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted_(iterable, key=key)[:n] if n > 0 else []


def nlargest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return sorted_(iterable, key=key, reverse=True)[:n] if n > 0 else []


def merge(*iterables: Any, key: Any = None, reverse: bool = False) -> Generator:
    sources = [iter(each(items)) for items in iterables]
    heads: dict[int, Any] = {}  # each source's next item, and its rank
    wanted = list(range(len(sources)))

    def advance() -> list[Any]:
        for number in wanted:
            heads.pop(number, None)
            for item in step(sources[number]):
                heads[number] = item, item if key is None else key(item)
        best = max_ if reverse else min_
        wanted[:] = [best(sorted(heads), key=lambda number: heads[number][1])] if heads else []
        return [heads[number][0] for number in wanted]

    return Generator(advance)
