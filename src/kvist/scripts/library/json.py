"""`json`: Monty's, with named tuples, hooks, and errors that say where they are."""

import json as _native
from typing import Any

from kvist.scripts.library import _host
from kvist.scripts.library import json_decoder as decoder
from kvist.scripts.library._objects import constructor

JSONDecodeError = decoder.JSONDecodeError

_OPTIONS = {
    "object_hook",
    "object_pairs_hook",
    "parse_float",
    "parse_int",
    "parse_constant",
    "strict",
}


def dumps(obj: Any, *, default: Any = None, check_circular: bool = True, **options: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(value)
        if default is None:
            raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
        return _host.link.simplified(constructor(default)(value))

    return _host.dumps(obj, default=plain, **options)


def dump(obj: Any, fp: Any, **options: Any) -> None:
    fp.write(dumps(obj, **options))


def loads(s: Any, **options: Any) -> Any:
    if unknown := set(options) - _OPTIONS:
        raise TypeError(f"loads() got an unexpected keyword argument {min(unknown)!r}")
    if not options.keys() - {"parse_float", "parse_int"} or not isinstance(s, (str, bytes)):
        try:
            return _native.loads(s, **options)
        except _native.JSONDecodeError:
            pass
    return decoder.Reader(
        s.decode().removeprefix("\ufeff") if type(s) is bytes else s, options
    ).document()


def load(fp: Any, **options: Any) -> Any:
    return loads(fp.read(), **options)
