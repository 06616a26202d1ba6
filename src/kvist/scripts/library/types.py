"""`types`."""

from typing import Any

from kvist.scripts.library._objects import assign, vars_
from kvist.scripts.library._text import repr_


class SimpleNamespace:
    __assigned__ = ()

    def __init__(self, /, **values: Any) -> None:
        for name, value in values.items():
            assign(self, name, value)

    def __repr__(self) -> str:
        parts = [f"{name}={repr_(value)}" for name, value in vars_(self).items()]
        return f"namespace({', '.join(parts)})"

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, SimpleNamespace) and vars_(self) == vars_(other)
