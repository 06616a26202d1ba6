"""A list, a dict and a set whose older items are left out until something asks for them.

A state that comes from a snapshot has these wherever a state grows with its log. Each has a `load`,
which gives the whole container as it was at the snapshot. A dict and a set keep a 64-bit hash of
each key that is left out, so they need no `load` to say whether they have a key.
"""

from array import array
from bisect import bisect_left
from collections.abc import (
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    Sequence,
    Set,
)
from hashlib import blake2b
from itertools import chain
from typing import Self, TypeVar, overload

T = TypeVar("T")
K = TypeVar("K", str, int)


class LazyList(Sequence[T]):
    """`newer` has the items from number `start` on, and `kept` a few from before."""

    __slots__ = ("_kept", "_load", "_newer", "_start")

    def __init__(
        self, load: Callable[[], Sequence[T]], start: int, kept: dict[int, T], newer: list[T]
    ) -> None:
        self._load, self._start, self._kept, self._newer = load, start, kept, newer

    @classmethod
    def of(
        cls,
        items: Sequence[T],
        load: Callable[[], Sequence[T]],
        start: int,
        kept: Iterable[int] = (),
    ) -> Self:
        older = {number: items[number] for number in kept if number < start}
        return cls(load, start, older, list(items[start:]))

    def __len__(self) -> int:
        return self._start + len(self._newer)

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[T]: ...
    def __getitem__(self, at: int | slice) -> T | Sequence[T]:
        if not isinstance(at, slice):
            return self._item(range(len(self))[at])
        numbers = range(len(self))[at]
        if numbers.step == 1 and numbers.start == 0 and numbers.stop >= self._start:
            newer = self._newer[: numbers.stop - self._start]
            return LazyList(self._load, self._start, self._kept, newer)
        return list(map(self._item, numbers))

    def __iter__(self) -> Iterator[T]:
        return chain(map(self._item, range(self._start)), self._newer)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, LazyList) and other._load is self._load:
            return (self._kept, self._newer) == (other._kept, other._newer)
        return isinstance(other, list | LazyList) and list(self) == list(other)

    def __setitem__(self, number: int, item: T) -> None:
        if number < self._start:
            self._kept = self._kept | {number: item}  # copies share the old one
        else:
            self._newer[number - self._start] = item

    def __delitem__(self, tail: slice) -> None:
        assert tail.start >= self._start and tail.stop is None, "history does not change"
        del self._newer[tail.start - self._start :]

    def append(self, item: T) -> None:
        self._newer.append(item)

    def pop(self) -> T:
        return self._newer.pop()

    def copy(self) -> "LazyList[T]":
        return LazyList(self._load, self._start, self._kept, self._newer.copy())

    def _item(self, number: int) -> T:
        if number >= self._start:
            return self._newer[number - self._start]
        return self._kept[number] if number in self._kept else self._load()[number]


class LazyDict(MutableMapping[K, T]):
    """The keys that were left out come first. Another thread may read while one writes."""

    __slots__ = ("_hashes", "_load", "_newer", "_older")

    def __init__(self, load: Callable[[], Mapping[K, T]], hashes: bytes, newer: dict[K, T]) -> None:
        self._load: Callable[[], Mapping[K, T]] = load
        self._newer: dict[K, T] = newer
        self._older: dict[K, T] | None = None
        self._hashes = hashes

    @classmethod
    def of(
        cls,
        items: Mapping[K, T],
        load: Callable[[], Mapping[K, T]],
        choose: Callable[[list[K]], Iterable[K]],
    ) -> Self:
        """`choose` gets the keys that are at hand, and gives those to keep."""
        hashes = b""
        if isinstance(items, LazyDict) and items._older is None:
            hashes, items = items._hashes, items._newer
        kept = {key: items[key] for key in choose(list(items))}
        return cls(load, _with_hashes(hashes, (key for key in items if key not in kept)), kept)

    def __len__(self) -> int:
        return len(self._newer) + (
            _count(self._hashes) if self._older is None else len(self._older)
        )

    def __contains__(self, key: object) -> bool:
        if key in self._newer:
            return True
        return _has(self._hashes, key) if self._older is None else key in self._older

    def __getitem__(self, key: K) -> T:
        return self._part_with(key)[key]

    def __setitem__(self, key: K, value: T) -> None:
        self._part_with(key)[key] = value

    def __delitem__(self, key: K) -> None:
        del self._part_with(key)[key]

    def __iter__(self) -> Iterator[K]:
        return chain(self._loaded(), self._newer)

    def copy(self) -> "LazyDict[K, T]":
        twin = LazyDict(self._load, self._hashes, self._newer.copy())
        twin._older = None if self._older is None else self._older.copy()
        return twin

    def _part_with(self, key: K) -> dict[K, T]:
        return self._loaded() if key not in self._newer and key in self else self._newer

    def _loaded(self) -> dict[K, T]:
        if self._older is None:
            whole = self._load() if self._hashes else {}
            self._older = {key: value for key, value in whole.items() if _has(self._hashes, key)}
        return self._older


class LazySet(Set[K]):
    """It only grows."""

    __slots__ = ("_hashes", "_load", "_newer")

    def __init__(self, load: Callable[[], Collection[K]], hashes: bytes, newer: set[K]) -> None:
        self._load: Callable[[], Collection[K]] = load
        self._newer: set[K] = newer
        self._hashes = hashes

    @classmethod
    def of(cls, items: Set[K], load: Callable[[], Collection[K]]) -> Self:
        hashes, keys = (items._hashes, items._newer) if isinstance(items, LazySet) else (b"", items)
        return cls(load, _with_hashes(hashes, keys), set())

    def __len__(self) -> int:
        return _count(self._hashes) + len(self._newer)

    def __contains__(self, key: object) -> bool:
        return key in self._newer or _has(self._hashes, key)

    def __iter__(self) -> Iterator[K]:
        return chain(self._load() if self._hashes else (), self._newer)

    def add(self, key: K) -> None:
        if key not in self:
            self._newer.add(key)

    def copy(self) -> "LazySet[K]":
        return LazySet(self._load, self._hashes, self._newer.copy())


# Hashes are kept as the bytes of a sorted array, which costs next to nothing to store and restore.


def _hash(key: object) -> int:
    text = str(key).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest())


def _count(hashes: bytes) -> int:
    return len(hashes) // 8


def _has(hashes: bytes, key: object) -> bool:
    numbers, wanted = memoryview(hashes).cast("Q"), _hash(key)
    at = bisect_left(numbers, wanted)
    return at < len(numbers) and numbers[at] == wanted


def _with_hashes(hashes: bytes, keys: Iterable[object]) -> bytes:
    return array("Q", sorted(chain(array("Q", hashes), map(_hash, keys)))).tobytes()
