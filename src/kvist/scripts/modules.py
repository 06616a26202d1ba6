"""The modules that a script may import, and the files that the sandbox can read for them."""

import ast
import json
from bisect import bisect_left
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = "kvist.scripts.library"

_FOLDER = Path(__file__).with_name("library")
_IN_MONTY = {
    *("base64", "binascii", "bisect", "collections", "colorsys", "copy", "csv", "datetime"),
    *("decimal", "fnmatch", "functools", "hashlib", "itertools", "json", "keyword", "math"),
    *("random", "re", "statistics", "time", "tomllib", "typing", "unicodedata"),
}
# Monty has `os`, `sys`, `pathlib` and `dataclasses` too, but a script gets none of their names.
_IN_LIBRARY = {file.stem.replace("_", ".") for file in _FOLDER.glob("[!_]*.py")}

MODULES = _IN_MONTY | _IN_LIBRARY

_FIRST, _LAST = -4_102_444_800, 4_102_444_800  # the years 1840 and 2100, as timestamps
_STEP = 4 * 86_400  # shorter than the time between two changes of any zone's clocks


def sandbox_name(module: str) -> str:
    return f"{PACKAGE}.{module.replace('.', '_')}" if module in _IN_LIBRARY else module


@lru_cache(maxsize=1024)
def source_at(path: str) -> str | None:
    """The file that the sandbox finds at `path`: a module of `library`, or a time zone's rules."""
    if path.startswith("/zoneinfo"):
        return json.dumps(_zone(path.removeprefix("/zoneinfo").removeprefix("/")))
    folder, _, name = path.removesuffix(".py").rpartition("/")
    package = "/" + PACKAGE.replace(".", "/")
    if name == "__init__":
        return "" if f"{package}/".startswith(f"{folder}/") else None
    if folder != package or not name.isidentifier() or not (_FOLDER / f"{name}.py").is_file():
        return None
    start = f"from {name} import *; " if name in _IN_MONTY else ""
    return start + (_FOLDER / f"{name}.py").read_text("utf-8")


def _zone(key: str) -> list[Any] | None:
    """The start, offset, daylight saving and name of each period of a zone. For "", all the keys.

    The sandbox gets the whole table at once, since it cannot ask for more from inside a callback.
    `zoneinfo` does not list the periods, so they are found by searching.
    """
    import zoneinfo  # few scripts need it

    if key not in (keys := zoneinfo.available_timezones()):
        return None if key else sorted(keys)
    zone = zoneinfo.ZoneInfo(key)

    def rule(seconds: int) -> tuple[object, ...]:
        moment = datetime.fromtimestamp(seconds, zone)
        offset, saving = moment.utcoffset() or timedelta(), moment.dst() or timedelta()
        return int(offset.total_seconds()), int(saving.total_seconds()), moment.tzname()

    periods = [(_FIRST, *rule(_FIRST))]
    for end in range(_FIRST, _LAST, _STEP):
        if (new := rule(end)) != periods[-1][1:]:
            seconds = range(end - _STEP, end + 1)
            start = seconds[bisect_left(seconds, True, key=lambda at: rule(at) == new)]
            periods.append((start, *new))
    return periods


class Additions(NamedTuple):
    """The names of the methods that `library` adds or replaces, and of the types it constructs."""

    methods: frozenset[str]
    types: frozenset[str]


def with_implied(modules: Collection[str]) -> set[str]:
    """These modules, their parents, and the modules whose objects they return."""
    parents = {name.partition(".")[0] for name in modules}
    has_dates = parents & {"calendar", "tomllib", "zoneinfo"}
    return {*modules, *parents, *(["datetime"] if has_dates else [])}


def additions(modules: Collection[str]) -> Additions:
    names = [
        "_text",
        "_containers",
        *(name for name in with_implied(modules) if name in _IN_LIBRARY),
    ]
    found = [_additions_in(name.replace(".", "_")) for name in names]
    return Additions(*(frozenset().union(*column) for column in zip(*found, strict=True)))


@cache
def _additions_in(name: str) -> Additions:
    methods, types = set[str](), set[str]()
    for node in ast.parse((_FOLDER / f"{name}.py").read_bytes()).body:
        match node:
            case ast.ClassDef(decorator_list=[ast.Call(ast.Name(how), kinds)]) if "extends" in how:
                own = {one.name for one in node.body if isinstance(one, ast.FunctionDef)}
                methods |= own
                if "construct" in own:
                    types |= {ast.unparse(kind).rpartition(".")[2] for kind in kinds}
    return Additions(frozenset(methods), frozenset(types))
