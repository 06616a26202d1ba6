"""What Monty's lists, dicts, sets and numbers lack."""

from collections import namedtuple
from typing import Any

from kvist.scripts.library import _errors
from kvist.scripts.library._iterators import Generator, each, listed, sorted_
from kvist.scripts.library._objects import Object, extends, extends_attributes, extends_class, truth


def named_tuple(name: str, fields: list[str], defaults: list[Any]) -> Any:
    """`class Name(NamedTuple)`."""
    return namedtuple(name, fields, defaults=defaults)


def typed_dict(name: str, fields: list[str], defaults: list[Any]) -> Any:
    """`class Name(TypedDict)`."""
    return dict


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
