"""`random`: Monty's, which draws as CPython's does. Every seed that is not given is Kvist's."""

import random as _native
from typing import Any

from kvist.scripts.library import _host
from kvist.scripts.library._objects import extends, extends_class

_seeds = _native.Random(_host.request("random"))


def fresh_bits() -> int:
    """128 bits that no seed of the script's bears on."""
    return _seeds.getrandbits(128)


def seed(a: Any = None, version: int = 2) -> None:
    _native.seed(fresh_bits() if a is None else a, version)


@extends_class(_native.Random)
class _RandomClass:
    def construct(self: Any, x: Any = None) -> Any:
        return self(fresh_bits() if x is None else x)


@extends(_native.Random)
class _Random:
    def seed(self: Any, a: Any = None, version: int = 2) -> None:
        self.seed(fresh_bits() if a is None else a, version)


seed()
