"""`abc`."""

from typing import Any

from kvist.scripts.library._objects import name_of

_abstract: list[Any] = []


def abstractmethod(function: Any) -> Any:
    _abstract.append(function)
    return function


class ABC:
    def __new__(cls, /, *args: Any, **kwargs: Any) -> Any:
        for function in _abstract:
            found = getattr(cls, name_of(function), None)
            if getattr(found, "fget", found) is function:
                lack = f"with abstract method {name_of(function)}"
                raise TypeError(f"Can't instantiate abstract class {cls.__name__} {lack}")
        return object.__new__(cls)
