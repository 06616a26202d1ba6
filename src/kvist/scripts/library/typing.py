"""`typing`. The rewriter drops annotations, so most names only need to exist."""

import collections
from typing import Any

from kvist.scripts.library import collections_abc as _abc
from kvist.scripts.library._objects import Abstract as _Abstract
from kvist.scripts.library._text import special_dicts


def _alias(kind: Any) -> _Abstract:
    return _Abstract(lambda value: isinstance(value, kind))


def _refuse(value: Any) -> None:
    raise NotImplementedError("this name of typing is only for annotations; test for a class")


List, Dict, Set, FrozenSet, Tuple, Text = *map(_alias, [list, dict, set, frozenset, tuple]), str
Counter, Deque = _alias(collections.Counter), _alias(collections.deque)
DefaultDict = _alias(collections.defaultdict)
OrderedDict = _Abstract(lambda value: id(value) in special_dicts)
Mapping = MutableMapping = _abc.Mapping
Sequence, MutableSequence, Collection = _abc.Sequence, _abc.MutableSequence, _abc.Collection
AbstractSet, MutableSet, Container, Sized = _abc.Set, _abc.MutableSet, _abc.Container, _abc.Sized
Iterable, Iterator, Generator = _abc.Iterable, _abc.Iterator, _abc.Generator
KeysView, ValuesView, ItemsView = _abc.KeysView, _abc.ValuesView, _abc.ItemsView
Callable, Hashable = _abc.Callable, _abc.Hashable
AnyStr = IO = TextIO = Match = Pattern = LiteralString = SupportsFloat = _Abstract(_refuse)
NotRequired = Required = TypeAlias = TypeGuard = SupportsInt = AnyStr


def NamedTuple(typename: str, fields: Any = (), /, **named: Any) -> Any:
    return collections.namedtuple(typename, [name for name, _ in fields] + list(named))


def TypedDict(typename: str, fields: Any = None, /, **options: Any) -> Any:
    return dict


def TypeVar(name: str, *constraints: Any, **options: Any) -> Any:
    return AnyStr


def NewType(name: str, tp: Any) -> Any:
    return final


def final(f: Any) -> Any:
    return f


overload = final
