"""The modules that a script may import, and the source of those that `library` supplies."""

import ast
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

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


def sandbox_name(module: str) -> str:
    return f"{PACKAGE}.{module.replace('.', '_')}" if module in _IN_LIBRARY else module


@cache
def source_at(path: str) -> str | None:
    """The file that the sandbox finds at `path` when it imports."""
    folder, _, name = path.removesuffix(".py").rpartition("/")
    package = "/" + PACKAGE.replace(".", "/")
    if name == "__init__":
        return "" if f"{package}/".startswith(f"{folder}/") else None
    if folder != package or not name.isidentifier() or not (_FOLDER / f"{name}.py").is_file():
        return None
    start = f"from {name} import *; " if name in _IN_MONTY else ""
    return start + (_FOLDER / f"{name}.py").read_text("utf-8")


class Additions(NamedTuple):
    """The names of the methods that `library` adds or replaces, and of the types it constructs."""

    methods: frozenset[str]
    types: frozenset[str]


def reached(modules: Collection[str]) -> set[str]:
    """With the modules whose objects these can give to a script."""
    parents = {name.partition(".")[0] for name in modules}
    has_dates = parents & {"calendar", "tomllib", "zoneinfo"}
    return {*modules, *parents, *(["datetime"] if has_dates else [])}


def additions(modules: Collection[str]) -> Additions:
    names = ["_text", "_containers", *(name for name in reached(modules) if name in _IN_LIBRARY)]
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
