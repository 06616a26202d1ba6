"""The static checker: finds what would go wrong in a program before it runs.

It walks the program once, tracking which variables are bound on every path and what is known of
their types from the tools' schemas. It reports only what is sure to fail, so an unknown type fits
anywhere.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from kvist.errors import BadValueError, Problem, ProgramError, nearest, unknown
from kvist.language import instructions as p
from kvist.language.conversions import as_integer, as_number, preview
from kvist.language.evaluation import ORDERINGS, fill, items_of, written_items
from kvist.language.lines import columns
from kvist.language.parser import MAX_PROBLEMS, in_order, parse
from kvist.language.placeholders import AS_PYTHON, Placeholder, placeholders, sole_placeholder
from kvist.language.program import Program, script_in
from kvist.language.schema import (
    TYPE_NAMES,
    UNKNOWN,
    Fault,
    listed,
    properties,
    referent,
    try_arguments,
    types,
)
from kvist.values import Json


@dataclass(frozen=True)
class StaticType:
    """What is known of a value before the run: a schema, and the `root` of its `$ref`s.

    `StaticType()` knows nothing.
    """

    schema: Json = None
    root: Json = None

    def part(self, name: str) -> "StaticType":
        """The type of `{value.name}`. Raises BadValueError if there can be no such part."""
        schema, kind = self._resolved(), self.kind()
        if name == AS_PYTHON and name not in properties(schema):
            return StaticType({"type": "string"})
        if kind == "array":
            if as_integer(name) is None:
                raise BadValueError(f"a list has no part {name!r}; its items are numbered from 0")
            return self.item()
        if kind in ("integer", "number", "boolean"):
            raise BadValueError(f"{TYPE_NAMES[kind]} has no part {name!r}")
        known = properties(schema)
        is_closed = (
            schema.get("additionalProperties") is False and "patternProperties" not in schema
        )
        if is_closed and name not in known:
            raise BadValueError(unknown("part", name, known))
        return StaticType(known.get(name), self.root)

    def item(self) -> "StaticType":
        schema = self._resolved()
        return StaticType(None if "prefixItems" in schema else schema.get("items"), self.root)

    def kind(self) -> str | None:
        """The one type that the value has when it is not null, if that is known."""
        kinds = set(types(self._resolved())) - {"null"}
        return kinds.pop() if len(kinds) == 1 else None

    def may_become(self, wanted: "StaticType") -> bool:
        """False only when no value of this type can be converted to the other."""
        kinds = {self.kind(), wanted.kind()}
        return len(kinds) == 1 or bool(kinds & {None, "string"}) or kinds == {"integer", "number"}

    def _resolved(self) -> dict[str, Json]:
        """The schema behind any references and "or null"."""
        schema, seen = self.schema, set()
        while isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            options = [option for option in listed(schema, "anyOf") if option != {"type": "null"}]
            if "$ref" in schema:
                schema = referent(schema, self.root)
            elif len(options) == 1:
                schema = options[0]
            else:
                return schema
        return {}


# The variables that every path to here has bound. A block adds a layer, so none is copied.
_Bound: TypeAlias = ChainMap[str, StaticType]

# From a script, the context and the names in scope to its problems and the names that it binds.
CheckScript: TypeAlias = Callable[
    [str, Mapping[str, Json], Collection[str]], tuple[list[Problem], set[str]]
]

_MAX_SEARCHED = 100_000  # characters of names, in all, among which the nearest is looked for


def check(
    program: Program,
    context: Mapping[str, Json] | None = None,
    check_script: CheckScript | None = None,
) -> list[Problem]:
    """Every problem in `program`, from the top down.

    `context` may hold `tools` (by name, each with `parameters` and `returns` as JSON Schemas),
    `agents` and `scope` (their names). A program with Python in it needs `check_script`.
    """
    context = context or {}
    if script_in(program) is None and not all(step.line for step in program.instructions):
        try:
            program = parse(str(program))
        except ProgramError as error:
            return error.problems
    scope = dict.fromkeys(context.get("scope") or (), StaticType())
    checker = _Checker(program, context, scope, check_script)
    with suppress(_EnoughProblemsError):
        checker.block(program.instructions, ChainMap(scope))
    return in_order(checker.problems)


class _EnoughProblemsError(Exception):
    """Ends the walk once there are more problems than would be shown."""


class _Locator:
    """Finds columns in the line of an instruction or a condition."""

    def __init__(self, written: p.Instruction | p.Condition, line: int = 0) -> None:
        self.line = written.line or line
        self._source = written.source

    def subject(self) -> int:
        return self._columns[0]

    def argument(self, name: str) -> int:
        return self._columns[1].get(name, self.subject())

    def placeholder(self, wanted: Placeholder) -> int:
        return self._placeholders.get(wanted) or self.subject()

    def word(self, word: str) -> int:
        start = re.escape(word[:100])
        pattern = re.compile(rf"{start}(?<![\w{{]{start})" + ("" if word[100:] else r"(?!\w)"))
        found = pattern.search(self._source, self.subject() - 1)
        return found.start() + 1 if found else self.subject()

    @cached_property
    def _placeholders(self) -> dict[Placeholder, int]:
        return {found: found.offset + 1 for found in reversed(placeholders(self._source))}

    @cached_property
    def _columns(self) -> tuple[int, dict[str, int]]:
        return columns(self._source)


class _Checker:
    def __init__(
        self,
        program: Program,
        context: Mapping[str, Json],
        scope: Iterable[str],
        check_script: CheckScript | None,
    ) -> None:
        self.problems: list[Problem] = []
        self._program, self._context, self._check_script = program, context, check_script
        self._tools = context.get("tools") or {}
        self._agents = context.get("agents") or {}
        self._first_bound: dict[str, int] = {}
        for instruction in p.walk(program.instructions):
            for name in _targets(instruction):
                self._first_bound.setdefault(name, instruction.line)
        self._bound_anywhere = dict.fromkeys(self._first_bound, StaticType())
        self._searches = _MAX_SEARCHED // max(sum(map(len, {*scope, *self._first_bound})), 1)

    def block(self, instructions: Sequence[p.Instruction], bound: _Bound) -> bool:
        """Checks a block and adds what it binds to `bound`. False if every path meets `done`."""
        goes_on = True
        for instruction in instructions:
            if not self._instruction(instruction, bound) and goes_on:
                goes_on = False
                # No path reads what follows, but a name that nothing binds is still a mistake.
                bound.maps[:0] = [{}, self._bound_anywhere]
        return goes_on

    def _instruction(self, instruction: p.Instruction, bound: _Bound) -> bool:
        at, type_ = _Locator(instruction), StaticType()
        match instruction:
            case p.DoneStep():
                return False
            case p.IfBlock():
                return self._if(instruction, bound)
            case p.RepeatBlock():
                return self._repeat(instruction, bound)
            case p.EachBlock():
                self._each(instruction, bound)
                return True
            case p.PythonStep():
                self._script(instruction, bound)
            case p.AskStep(text) | p.SayStep(text):
                self._read(text, at, bound)
            case p.SetStep(_, value):
                type_ = self._read(value, at, bound)
            case p.ToolStep():
                type_ = self._tool(instruction, at, bound)
            case p.CallStep(agent, text):
                if agent not in self._agents:
                    self._unknown("agent", agent, at)
                self._read(text, at, bound)
        names = _targets(instruction)
        if len(set(names)) < len(names):
            self._report(at, at.subject(), "the value and the error need a name each")
        for name in names:
            bound[name] = type_ if name == getattr(instruction, "target", None) else StaticType()
        return True

    def _script(self, step: p.PythonStep, bound: _Bound) -> None:
        assert self._check_script
        problems, names = self._check_script(step.code, self._context, bound)
        self.problems += [
            Problem(step.line + one.line, step.margin + one.column, one.message) for one in problems
        ]
        bound.update(dict.fromkeys(names, StaticType()))

    def _if(self, block: p.IfBlock, bound: _Bound) -> bool:
        self._condition(block.condition, _Locator(block), bound)
        paths = []
        for body in (block.body, block.otherwise):
            if self.block(body, after := bound.new_child()):
                paths.append(after)
        if paths:
            bound.update(_common(paths[0], paths[-1]))
        return bool(paths)

    def _repeat(self, block: p.RepeatBlock, bound: _Bound) -> bool:
        self._read(block.count, _Locator(block), bound)
        for instruction in p.walk(block.body):  # a later pass may find another value there
            bound.update({name: StaticType() for name in _targets(instruction) if name in bound})
        goes_on = self.block(block.body, after := bound.new_child())
        if block.until:
            self._condition(block.until, _Locator(block.until, block.line), after)
        if block.count == 0 or isinstance(block.count, str):
            return True
        bound.update(after.maps[0])
        return goes_on

    def _each(self, block: p.EachBlock, bound: _Bound) -> None:
        at = _Locator(block)
        type_ = self._read(written_items(block.items), at, bound)
        if not any(_placeholders_in(block.items)):
            self._unbraced(block.items, at, bound)
            try:
                items_of(block.items, {})
            except BadValueError as error:
                self._report(at, at.subject(), str(error))
        self.block(block.body, bound.new_child({block.item: type_.item()}))
        if block.target:
            bound[block.target] = StaticType({"type": "array"})

    def _condition(self, condition: p.Condition, at: _Locator, bound: _Bound) -> None:
        for comparison in (one for all_of in condition.alternatives for one in all_of):
            operands = [comparison.left, comparison.right]
            self._read(operands, at, bound)
            if not any(_placeholders_in(operands)) and self._unbraced(operands[0], at, bound):
                continue
            for operand in operands if comparison.comparator in ORDERINGS else ():
                is_literal = not any(_placeholders_in(operand))
                is_wrong = is_literal and as_number(operand) is None
                if is_wrong and not self._unbraced(operand, at, bound):
                    message = f"'{comparison.comparator}' needs a number, not {preview(operand)}"
                    self._report(at, at.word(str(operand)), message)

    def _tool(self, step: p.ToolStep, at: _Locator, bound: _Bound) -> StaticType:
        arg_types = {name: self._read(value, at, bound) for name, value in step.arguments.items()}
        if step.tool not in self._tools:
            self._unknown("tool", step.tool, at)
            return StaticType()
        tool = self._tools[step.tool] or {}
        if (parameters := tool.get("parameters")) is not None:
            arguments = {name: _before_run(value) for name, value in step.arguments.items()}
            faults = try_arguments(arguments, parameters)[1][: MAX_PROBLEMS + 1]
            faults += _mismatches(arg_types, parameters)
            # A misspelt argument is one mistake, though it also leaves the right one missing.
            meant = {(nearest(f.path[0], f.known),) for f in faults if f.known and not f.path[1:]}
            for fault in faults:
                if not (fault.path in meant and fault.path[0] not in arguments):
                    column = at.argument(fault.path[0]) if fault.path else at.subject()
                    self._report(at, column, f"{step.tool}: {fault}")
        return StaticType(tool.get("returns"), tool.get("returns"))

    def _read(self, value: Json, at: _Locator, bound: _Bound) -> StaticType:
        """Checks the placeholders in `value`, and gives its type."""
        type_ = StaticType()
        for placeholder in dict.fromkeys(_placeholders_in(value)):
            try:
                type_ = self._type_of(placeholder, bound)
            except BadValueError as error:
                self._report(at, at.placeholder(placeholder), str(error))
        return type_ if sole_placeholder(value) else StaticType()

    def _type_of(self, placeholder: Placeholder, bound: _Bound) -> StaticType:
        if placeholder.name not in bound:
            raise BadValueError(self._unbound(placeholder.name, bound))
        type_ = bound[placeholder.name]
        try:
            for part in placeholder.parts:
                type_ = type_.part(part)
        except BadValueError as error:
            raise BadValueError(f"{placeholder}: {error}") from None
        return type_

    def _unbound(self, name: str, bound: _Bound) -> str:
        if name in self._first_bound:
            line = self._first_bound[name]
            return (
                f"variable {name!r} is read before it is bound; "
                f"line {line} binds it, but not on every path to here"
            )
        if name in self._near_bindings:
            line = self._near_bindings[name]
            return (
                f"unknown variable {name!r}; line {line} binds it only if it ends with "
                f"' -> {name}', with a space before the arrow"
            )
        if len(self.problems) < self._searches:
            return unknown("variable", name, bound)
        return f"unknown variable {name!r}"

    @cached_property
    def _near_bindings(self) -> dict[str, int]:
        """Names after something like an arrow that is only text, as in `ask City? → city`."""
        return {
            name: step.line
            for step in p.walk(self._program.instructions)
            if isinstance(step, p.AskStep | p.ToolStep | p.CallStep)
            for name in re.findall(r"(?:[-=–—]>|→)\s*\{?(\w+)", step.source)
        }

    def _unbraced(self, value: Json, at: _Locator, bound: _Bound) -> bool:
        """Reports a variable's bare name where only its value makes sense."""
        if not isinstance(value, str) or value.split(".")[0] not in bound:
            return False
        message = f"{value!r} is only text here; for the variable, write {{{value}}}"
        self._report(at, at.word(value), message)
        return True

    def _unknown(self, what: str, name: str, at: _Locator) -> None:
        known, others = (
            (self._tools, self._agents) if what == "tool" else (self._agents, self._tools)
        )
        message = unknown(what, name, known)
        if name in others:
            other, word = ("an agent", "call") if what == "tool" else ("a tool", "tool")
            message = f"unknown {what} {name!r}; that is {other}, so write '{word} {name}'"
        self._report(at, at.subject(), message)

    def _report(self, at: _Locator, column: int, message: str) -> None:
        self.problems.append(Problem(at.line, column, message))
        if len(self.problems) > MAX_PROBLEMS:
            raise _EnoughProblemsError


def _targets(instruction: p.Instruction) -> list[str]:
    names = (getattr(instruction, field, None) for field in ("item", "target", "error_target"))
    return [name for name in names if name]


def _common(one: _Bound, other: _Bound) -> dict[str, StaticType]:
    """Of what either path has bound, that which both can read."""
    return {
        name: one[name] if one[name] == other[name] else StaticType()
        for name in (*one.maps[0], *other.maps[0])
        if name in one and name in other
    }


def _placeholders_in(value: Json) -> Iterator[Placeholder]:
    if isinstance(value, str):
        yield from placeholders(value)
    elif isinstance(value, list | dict):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _placeholders_in(part)


def _before_run(value: Json) -> Json:
    """`value` as far as it is known without a scope."""
    if isinstance(value, str):
        return UNKNOWN if placeholders(value) else fill(value, {})
    if isinstance(value, list):
        return [_before_run(item) for item in value]
    if isinstance(value, dict):
        known = {_before_run(key): _before_run(item) for key, item in value.items()}
        return UNKNOWN if UNKNOWN in known else known
    return value


def _mismatches(arg_types: Mapping[str, StaticType], parameters: Json) -> Iterator[Fault]:
    """Arguments whose variables hold a type that cannot become the one needed."""
    for name, type_ in arg_types.items():
        wanted = StaticType(properties(parameters).get(name), parameters)
        if not type_.may_become(wanted):
            needed, given = (TYPE_NAMES[str(one.kind())] for one in (wanted, type_))
            yield Fault((name,), f"must be {needed}, not {given}")
