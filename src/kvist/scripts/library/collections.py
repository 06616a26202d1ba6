"""`collections`: `OrderedDict`, as a dict that is known by its id."""

import collections as _native
from typing import Any

from kvist.scripts.library import _host
from kvist.scripts.library import collections_abc as abc  # noqa: F401
from kvist.scripts.library._iterators import each, sorted_
from kvist.scripts.library._objects import Abstract, constructor, delete_item, extends, item
from kvist.scripts.library._text import repr_, special_dicts


class _OrderedDict(Abstract):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        made = constructor(dict)(*args, **kwargs)
        special_dicts[id(made)] = made, _shown  # kept, so that its id is never another's
        return made

    def fromkeys(self, iterable: Any, value: Any = None) -> Any:
        return self([(key, value) for key in each(iterable)])


OrderedDict = _OrderedDict(lambda value: id(value) in special_dicts)


def _shown(ordered: dict[Any, Any]) -> str:
    inside = dict(ordered) if _host.link.python >= [3, 12] else list(ordered.items())
    return f"OrderedDict({repr_(inside) if ordered else ''})"


@extends(dict)
class _Ordered:
    def move_to_end(self: Any, key: Any, last: bool = True) -> None:
        item(self, key)
        for moved in [key] if last else [other for other in self if other != key]:
            self[moved] = self.pop(moved)

    def popitem(self: Any, last: bool = True) -> Any:
        if last or not self:
            return self.popitem()
        first = next(iter(self.items()))
        delete_item(self, first[0])
        return first

    def copy(self: Any) -> Any:
        return OrderedDict(self) if id(self) in special_dicts else self.copy()


@extends(_native.Counter)
class _Counter:
    def elements(self: Any) -> Any:
        return iter(self.elements())

    def most_common(self: Any, n: int | None = None) -> Any:
        try:
            return self.most_common(n)
        except TypeError:  # the counts are objects, such as fractions
            return sorted_(self.items(), key=lambda pair: pair[1], reverse=True)[:n]
