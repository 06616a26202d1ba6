"""Lazy iterators, and the built-in functions that consume them.

Monty's `map`, `zip` and generator expressions make whole lists at once. And it can suspend for a
tool in a `for` or a comprehension, but not inside its own `list`, `sum` or `sorted`.
"""

from itertools import count
from typing import Any

from kvist.scripts.library import _host
from kvist.scripts.library._objects import MISSING, OPERATORS, constructor, operate, truth


def each(items: Any) -> Any:
    """`items`, for iterating. A set of ints is put in the order that CPython gives it."""
    if isinstance(items, (set, frozenset)) and all(type(item) is int for item in items):
        return _in_hash_order(items)
    return items


def _in_hash_order(numbers: Any) -> list[int]:
    """The order of CPython's hash table after adding the numbers one by one."""
    table: list[Any] = [None] * 8
    for size, number in enumerate(numbers, 1):
        _insert(table, number)
        if size * 5 >= (len(table) - 1) * 3:
            held = [one for one in table if one is not None]
            table = [None] * (1 << (size * (4 if size <= 50_000 else 2)).bit_length())
            for one in held:
                _insert(table, one)
    return [one for one in table if one is not None]


def _insert(table: list[Any], number: int) -> None:
    rest, mask = (-2 if number == -1 else number) % 2**64, len(table) - 1
    place = rest & mask
    while True:
        for near in range(place, place + (10 if place + 9 <= mask else 1)):
            if table[near] is None:
                table[near] = number
                return
        rest >>= 5
        place = (place * 5 + 1 + rest) & mask


def listed(items: Any) -> list[Any]:
    if type(items) is list:
        return items[:]
    return [item for item in each(items)]  # noqa: C416 - `list` could not suspend


def step(iterator: Any) -> Any:
    """The next item in a list of one, or an empty list."""
    for item in iterator:
        return [item]
    return []


class Generator:
    """`advance()` works like `step`."""

    def __init__(self, advance: Any) -> None:
        self.advance = advance

    def __iter__(self) -> "Generator":
        return self

    def __next__(self) -> Any:
        advance, self.advance = self.advance, list  # one that ends or fails stays ended
        if found := advance():
            self.advance = advance
            return found[0]
        raise StopIteration

    def close(self) -> None:
        self.advance = list


def expression(items: Any, produce: Any) -> Generator:
    """One `for` of a generator expression. `produce(item)` is empty if an `if` leaves it out."""
    iterator = iter(each(items))

    def advance() -> Any:
        for item in iterator:
            if produced := produce(item):
                return produced
        return []

    return Generator(advance)


def flattened(outer: Any) -> Generator:
    inner: Any = iter(())

    def advance() -> Any:
        nonlocal inner
        while not (found := step(inner)):
            if not (following := step(outer)):
                return []
            inner = following[0]
        return found

    return Generator(advance)


def iter_(items: Any, sentinel: Any = MISSING) -> Any:
    if sentinel is MISSING:
        return iter(each(items))
    return Generator(lambda: [item for item in [items()] if item != sentinel])


def enumerate_(iterable: Any, start: int = 0) -> Generator:
    numbers = count(start)
    return expression(iterable, lambda item: [(next(numbers), item)])


def zip_(*iterables: Any, strict: bool = False) -> Generator:
    iterators = [iter(each(items)) for items in iterables]

    def advance() -> Any:
        row: list[Any] = []
        for iterator in iterators:
            if not (found := step(iterator)):
                if strict:
                    _require_ended(iterators, len(row))
                return []
            row += found
        return [tuple(row)] if row else []

    return Generator(advance)


def _require_ended(iterators: list[Any], ended: int) -> None:
    if number := ended or [*[n for n, one in enumerate(iterators) if step(one)], 0][0]:
        others = f"arguments 1-{number}" if number > 1 else "argument 1"
        relation = "shorter" if ended else "longer"
        raise ValueError(f"zip() argument {number + 1} is {relation} than {others}")


def map_(function: Any, first: Any, /, *others: Any) -> Generator:
    function = constructor(function)
    if others:
        return expression(zip_(first, *others), lambda row: [function(*row)])
    return expression(first, lambda item: [function(item)])


def filter_(function: Any, items: Any, /) -> Generator:
    test = constructor(function or bool)
    return expression(items, lambda item: [item] if truth(test(item)) else [])


def reversed_(items: Any, /) -> Any:
    return iter(reversed(list(items) if hasattr(items, "__members__") else items))


def any_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if truth(item):
            return True
    return False


def all_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not truth(item):
            return False
    return True


def sum_(items: Any, /, start: Any = 0) -> Any:
    """From Python 3.12 on, and in Monty, a sum of floats makes up for its rounding."""
    if isinstance(start, str):
        raise TypeError("sum() can't sum strings [use ''.join(seq) instead]")
    total, added, compensates = start, [], _host.link.python >= [3, 12]
    add = OPERATORS["Add"][2] if type(start).__name__ == "datetime" else None
    for item in items:
        total = add(total, item) if add else total + item
        if compensates:
            added.append(item)
    return sum(added, start) if compensates and type(total) is float else total


def min_(*args: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _extreme(min, "Lt", args, key, default)


def max_(*args: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _extreme(max, "Gt", args, key, default)


def _extreme(native: Any, beats: str, args: Any, key: Any, default: Any) -> Any:
    best, best_rank, key = MISSING, None, constructor(key)
    for item in each(args[0]) if len(args) == 1 else args:
        rank = item if key is None else key(item)
        if best is MISSING or operate(beats, rank, best_rank):
            best, best_rank = item, rank
    if best is MISSING:
        return native([]) if default is MISSING else default
    return best


def sorted_(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items, key = listed(items), constructor(key)
    ranks = items if key is None else [key(item) for item in items]
    try:
        order = sorted(range(len(items)), key=lambda index: ranks[index], reverse=reverse)
    except TypeError:
        direction = -1 if reverse else 1  # turned twice, so that equal items keep their order
        order = _merge_sorted(list(range(len(items)))[::direction], ranks)[::direction]
    return [items[index] for index in order]


def _merge_sorted(order: list[int], ranks: list[Any]) -> list[int]:
    if len(order) < 2:
        return order
    middle, merged = len(order) // 2, []
    left, right = _merge_sorted(order[:middle], ranks), _merge_sorted(order[middle:], ranks)
    taken = 0
    for index in left:
        while taken < len(right) and operate("Lt", ranks[right[taken]], ranks[index]):
            merged.append(right[taken])
            taken += 1
        merged.append(index)
    return merged + right[taken:]
