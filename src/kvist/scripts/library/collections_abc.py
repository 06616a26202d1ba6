"""`collections.abc`: for annotations and `isinstance`."""

from typing import Any

from kvist.scripts.library import _builtins, _iterators
from kvist.scripts.library._objects import Abstract

_SEQUENCES = "str bytes list tuple range deque"
_SETS = "set frozenset dict_keys dict_items"
_COLLECTIONS = f"{_SEQUENCES} {_SETS} dict dict_values"


def _one_of(names: str, *methods: str) -> Abstract:
    """Monty's types by their names, and any class that has all of `methods`."""

    def holds(value: Any) -> bool:
        bases = [base.__name__ for base in (dict, tuple) if isinstance(value, base)]
        has_methods = methods and all(hasattr(type(value), name) for name in methods)
        return bool(has_methods or {type(value).__name__, *bases} & set(names.split()))

    return Abstract(holds)


def _is_iterator(value: Any) -> bool:
    if hasattr(type(value), "__iter__"):
        return hasattr(type(value), "__next__")
    try:
        return iter(value) is value
    except TypeError:
        return False


def _is_hashable(value: Any) -> bool:
    try:
        return isinstance(value, tuple) or _is_iterator(value) or hash(value) is not None
    except TypeError:
        return False


Mapping = MutableMapping = _one_of("dict")
Sequence, MutableSequence = _one_of(_SEQUENCES), _one_of("list deque")
Set, MutableSet = _one_of(_SETS), _one_of("set")
KeysView, ValuesView, ItemsView = map(_one_of, ["dict_keys", "dict_values", "dict_items"])
Sized, Container = _one_of(_COLLECTIONS, "__len__"), _one_of(_COLLECTIONS, "__contains__")
Collection = _one_of(_COLLECTIONS, "__len__", "__contains__", "__iter__")
Iterable = Abstract(lambda it: _one_of(_COLLECTIONS, "__iter__").holds(it) or _is_iterator(it))
Iterator, Hashable = Abstract(_is_iterator), Abstract(_is_hashable)
Generator = Abstract(lambda value: isinstance(value, _iterators.Generator))
Callable = Abstract(_builtins.callable_)
