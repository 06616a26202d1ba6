"""What Monty's lists, dicts, sets and numbers lack."""

from collections import namedtuple
from typing import Any

from kvist.scripts.library import _errors
from kvist.scripts.library._iterators import Generator, each, listed, sorted_
from kvist.scripts.library._objects import (
    Object,
    assign,
    extends,
    extends_attributes,
    extends_class,
    truth,
)
from kvist.scripts.library._text import special_dicts

Dict = dict  # what a `TypedDict` makes; a script may have a `dict` of its own


def named_tuple(fields: list[str], defaults: list[Any]) -> Any:
    """The decorator for `class Name(NamedTuple)`. Monty's named tuples have no subclasses."""

    def decorate(body: Any) -> Any:
        kind = namedtuple(body.__name__, fields, defaults=defaults)  # type: ignore[misc]
        extends(kind)(body)
        return kind

    return decorate


def equal(left: Any, right: Any) -> Any:
    """`==`, for which the order counts between two `OrderedDict`s."""
    are_ordered = id(left) in special_dicts and id(right) in special_dicts
    return list(left.items()) == list(right.items()) if are_ordered else left == right


@extends_class(list, tuple, set, frozenset, dict)
class _ContainerClass:
    def construct(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], (Generator, set, frozenset)):
            return self(listed(args[0]), *args[1:], **kwargs)
        return self(*args, **kwargs)


@extends_class(object)
class _ObjectClass:
    def construct(self: Any) -> Any:
        return Object()

    def __setattr__(self: Any, owner: Any, name: str, value: Any) -> None:  # type: ignore[misc, override]
        """The way round a frozen dataclass."""
        assign(owner, name, value)


@extends_class(dict)
class _DictClass:
    def fromkeys(self: Any, keys: Any, value: Any = None, /) -> Any:
        return dict.fromkeys(listed(keys), value)


@extends_class(bool)
class _BoolClass:
    def construct(self: Any, value: Any = False, /) -> bool:
        return truth(value)


@extends(list)
class _List:
    def sort(self: Any, *, key: Any = None, reverse: bool = False) -> None:
        self[:] = sorted_(self, key=key, reverse=reverse)

    def extend(self: Any, items: Any) -> None:
        if not isinstance(items, Generator):
            return self.extend(each(items))  # type: ignore[no-any-return]
        for item in items:
            self.append(item)
        return None


@extends(set, frozenset)
class _AnySet:
    """Monty's take only one other set."""

    def union(self: Any, *others: Any) -> Any:
        return self.union([item for other in others for item in other])

    def difference(self: Any, *others: Any) -> Any:
        return self.difference([item for other in others for item in other])

    def intersection(self: Any, *others: Any) -> Any:
        common = self.copy()
        for other in others:
            common = common.intersection(listed(other))
        return common


@extends(set)
class _Set:
    def update(self: Any, *others: Any) -> None:
        for other in others:
            for item in other:
                self.add(item)

    def difference_update(self: Any, *others: Any) -> None:
        self -= {item for other in others for item in other}

    def intersection_update(self: Any, *others: Any) -> None:
        self &= _AnySet.intersection(self, *others)

    def symmetric_difference_update(self: Any, other: Any) -> None:
        self ^= set(listed(other))

    def pop(self: Any) -> Any:
        first = listed(self)[0] if self else self.pop()
        self.remove(first)
        return first


@extends(range)
class _Range:
    def count(self: Any, value: Any) -> int:
        return int(value in self)

    def index(self: Any, value: Any) -> int:
        if value not in self:
            raise ValueError(f"{value!r} is not in range")
        return int(value - self[0]) // _RangeAttributes.step(self)


@extends_attributes(range)
class _RangeAttributes:
    """Monty's range lacks these, so they are read from its `repr`."""

    def start(self: Any) -> int:
        return int(repr(self)[6:-1].split(",")[0])

    def stop(self: Any) -> int:
        return int(repr(self)[6:-1].split(",")[1])

    def step(self: Any) -> int:
        return int([*repr(self)[6:-1].split(","), "1"][2])


@extends_attributes(int, bool, float)
class _Number:
    def real(self: Any) -> Any:
        return +self

    def imag(self: Any) -> Any:
        return 0.0 if type(self) is float else 0


@extends_attributes(int, bool)
class _WholeNumber:
    def numerator(self: Any) -> Any:
        return +self

    def denominator(self: Any) -> int:
        return 1


@extends_attributes(_errors.named("SystemExit"))
class _Exit:
    def code(self: Any) -> Any:
        return self.args[0] if self.args else None
