"""Adds the imports that a script leaves out.

Each use of a name is judged by itself, since `date` may also be a tool, a variable of the session
or a loop's variable. Where it is both, the import gets another name, such as `date_`.
"""

import ast
import datetime
import importlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from kvist.scripts.functions import identifier
from kvist.scripts.modules import MODULES
from kvist.scripts.syntax import Script, dotted, nodes, tree_of

_USUAL_NAMES = {
    "collections": ("Counter", "defaultdict"),
    "datetime": ("date", "datetime", "time", "timedelta", "timezone"),
    "decimal": ("Decimal", "ROUND_HALF_UP"),
    "math": ("ceil", "floor", "sqrt"),
    "pathlib": ("Path",),
    "statistics": ("mean", "median", "stdev"),
    "typing": ("Any", "Dict", "List", "Literal", "Optional", "TypedDict"),
    "zoneinfo": ("ZoneInfo",),
}
_HOMES = {name: module for module, names in _USUAL_NAMES.items() for name in names}
# `time.strftime` is a method, and no module's function, if the script has a variable `time`.
_VALUE_TYPES = str, int, float, list, dict, datetime.datetime, datetime.timedelta, Path


class _Import(NamedTuple):
    """An empty `module` says that `name` is a module itself."""

    module: str
    name: str


def add_imports(code: str, functions: Collection[str], scope: Collection[str]) -> str:
    """Import what the script uses as `csv.reader` or `Counter` is used, without importing it."""
    tree = tree_of(code)
    uses = _Uses(tree, Script(code, functions), functions, scope)
    found = uses.of_the_library()
    taken = {*uses.taken, *(name.id for name in uses.names)}
    aliases: dict[_Import, str] = {}
    for one in sorted(set(found.values())):
        is_free = one.name not in aliases.values() and not uses.has_other_meaning(one.name, found)
        aliases[one] = one.name if is_free else identifier(one.name, taken)
        taken.add(aliases[one])
    renamed = {name: aliases[one] for name, one in found.items() if aliases[one] != name.id}
    code = _renamed(code, tree, renamed) if renamed else code
    return _with_first_lines(code, list(_statements(aliases))) if aliases else code


class _Uses:
    def __init__(
        self, tree: ast.Module, script: Script, functions: Collection[str], scope: Collection[str]
    ) -> None:
        everything = list(ast.walk(tree))
        self._parents = {one: node for node in everything for one in ast.iter_child_nodes(node)}
        self.names = [node for node in everything if isinstance(node, ast.Name)]
        self.taken = {*script.bound, *functions, *scope}
        self._script, self._functions = script, functions
        self._as_objects = set(nodes(_types_and_callbacks(everything)))
        self._defined = set(_defined(script))
        self._parameters = {one.arg for one in script.all(ast.arg)}

    def of_the_library(self) -> dict[ast.Name, _Import]:
        reads = (one for one in self.names if isinstance(one.ctx, ast.Load))
        return {one: meant for one in reads if (meant := self._meaning(one))}

    def has_other_meaning(self, name: str, found: Collection[ast.Name]) -> bool:
        """A variable of the session that the script does not read is not in an import's way."""
        is_read = any(one.id == name and one not in found for one in self.names)
        return is_read or name in self._script.bound or name in self._functions

    def _meaning(self, node: ast.Name) -> _Import | None:
        name = node.id
        if name in self._defined or not (name in _HOMES or name in MODULES):
            return None
        member = _Import(_HOMES[name], name) if name in _HOMES else None
        match self._parents[node]:
            case ast.Attribute(_, attribute):
                return self._owner(name, attribute, member)
            case ast.Call(callee) if callee is node:  # a JSON value cannot be called
                return None if name in self._functions or name in self._parameters else member
        # A bare `date` is more likely a variable that the model forgot to set.
        is_meant = name[0].isupper() or node in self._as_objects
        return member if is_meant and name not in self.taken else None

    def _owner(self, name: str, attribute: str, member: _Import | None) -> _Import | None:
        """What `name` must be, for it to have this attribute."""
        if f"{name}_{attribute}" in self._functions:  # the tool `calendar.month`
            return None
        if name in MODULES and hasattr(importlib.import_module(name), attribute):
            is_own = name in self._script.bound and (
                attribute in self._script.members
                or any(hasattr(kind, attribute) for kind in _VALUE_TYPES)
            )
            is_the_sessions = name in self.taken and hasattr(str, attribute)  # as `re.split` is
            return None if is_own or is_the_sessions else _Import("", name)
        owner = member and getattr(importlib.import_module(member.module), name)
        if (part := getattr(owner, attribute, None)) is None:
            return None
        if getattr(part, "__self__", None) is owner or not hasattr(part, "__get__"):
            return member  # a class method or a constant, such as `date.today` or `timezone.utc`
        return member if callable(part) and name not in self.taken else None


def _types_and_callbacks(everything: list[ast.AST]) -> Iterator[ast.expr]:
    """The places where a class or a function stands without being called."""
    for node in everything:
        match node:
            case ast.arg(annotation=ast.expr() as found) | ast.AnnAssign(annotation=found):
                yield found
            case ast.FunctionDef(returns=ast.expr() as found):
                yield found
            case ast.keyword("key", ast.Name() as callback):
                yield callback
            case ast.Call(callee, [found, _]) if dotted(callee) == "map":
                yield from [found] if isinstance(found, ast.Name) else []
            case ast.Call(callee, [_, found]) if dotted(callee) == "isinstance":
                yield found


def _defined(script: Script) -> Iterator[str]:
    """The names that the script gives to a module, a class or a function."""
    for node in script.nodes:
        match node:
            case ast.alias(name, alias):
                yield alias or name.partition(".")[0]
            case ast.FunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.Assign([ast.Name(name)], ast.Lambda()):
                yield name
            case ast.Assign([ast.Name(name)], value) if script.path_of(value):
                yield name


def _statements(aliases: dict[_Import, str]) -> Iterator[str]:
    by_module: dict[str, list[str]] = {}
    for (module, name), alias in aliases.items():
        by_module.setdefault(module, []).append(name if alias == name else f"{name} as {alias}")
    yield from (f"import {name}" for name in by_module.pop("", []))
    yield from (f"from {module} import {', '.join(names)}" for module, names in by_module.items())


def _renamed(code: str, tree: ast.Module, names: dict[ast.Name, str]) -> str:
    """Edit the text, which keeps the comments. This changes `tree` too."""
    lines = code.encode().split(b"\n")  # a column counts bytes
    is_placed = True
    for node in sorted(names, key=lambda one: (one.lineno, one.col_offset), reverse=True):
        line, old = b"".join(lines[node.lineno - 1 : node.lineno]), node.id.encode()
        start, rest = line[: node.col_offset], line[node.col_offset :]
        node.id = names[node]
        if is_placed := is_placed and rest.startswith(old):
            lines[node.lineno - 1] = start + node.id.encode() + rest.removeprefix(old)
    edited = b"\n".join(lines).decode()
    # Python 3.11 can be wrong about a place inside an f-string.
    return edited if ast.dump(tree_of(edited)) == ast.dump(tree) else ast.unparse(tree)


def _with_first_lines(code: str, new: list[str]) -> str:
    """Nothing may come before an import from `__future__`."""
    future = (one for one in tree_of(code).body if getattr(one, "module", "") == "__future__")
    at, lines = max((one.end_lineno or 0 for one in future), default=0), code.split("\n")
    return "\n".join([*lines[:at], *new, *lines[at:]])
