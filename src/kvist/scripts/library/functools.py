"""`functools`: what Monty's lacks."""

import functools as _native
from typing import Any

from kvist.scripts.library._iterators import each
from kvist.scripts.library._objects import Property, assign, name_of, operate, rename, truth


def wraps(wrapped: Any) -> Any:
    """A function has no attributes here but its name."""

    def update(wrapper: Any) -> Any:
        try:
            return rename(wrapper, name_of(wrapped))
        except AttributeError:
            return wrapper

    return update


def reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    return _native.reduce(function, each(items), *initial)


class cached_property(Property):
    """The value is then the object's own attribute, which is found before this one."""

    def get(self, owner: Any, name: str) -> Any:
        if isinstance(owner, type):
            return self
        assign(owner, name, self.fget(owner))
        return getattr(owner, name)


def cmp_to_key(mycmp: Any) -> Any:
    return lambda obj: _Key(mycmp, obj)


def total_ordering(cls: Any) -> Any:
    given = [name for name in _TRUE_FOR if hasattr(cls, name)]
    if not given:
        raise ValueError("must define at least one ordering operation: < > <= >=")
    for name in _TRUE_FOR:
        if name not in given:
            setattr(cls, name, _derived(name, given[0]))
    return cls


# When each comparison holds: -1 is for less, 0 for equal and 1 for greater.
_TRUE_FOR = {"__lt__": {-1}, "__le__": {-1, 0}, "__gt__": {1}, "__ge__": {0, 1}}


def _derived(name: str, known: str) -> Any:
    def compare(self: Any, other: Any) -> Any:
        if (result := getattr(self, known)(other)) is NotImplemented:
            return result
        possible = _TRUE_FOR[known] if truth(result) else {-1, 0, 1} - _TRUE_FOR[known]
        if len({one in _TRUE_FOR[name] for one in possible}) > 1:
            possible = {0} if self == other else possible - {0}
        return min(possible) in _TRUE_FOR[name]

    return compare


@total_ordering
class _Key:
    def __init__(self, compare: Any, obj: Any) -> None:
        self._compare, self.obj = compare, obj

    def __lt__(self, other: Any) -> Any:
        return operate("Lt", self._compare(self.obj, other.obj), 0)

    def __gt__(self, other: Any) -> Any:
        return operate("Gt", self._compare(self.obj, other.obj), 0)

    def __eq__(self, other: Any) -> Any:
        return self._compare(self.obj, other.obj) == 0
