"""Finds what would go wrong in a program, before its first instruction runs."""

import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

from kvist.errors import BadValueError, Problem, ProgramError, nearest, unknown
from kvist.language.conversions import as_number, preview
from kvist.language.evaluation import ORDERINGS, fill, items_of, written_items
from kvist.language.instructions import (
    AskStep,
    CallStep,
    Condition,
    DoneStep,
    EachBlock,
    IfBlock,
    Instruction,
    PythonStep,
    RepeatBlock,
    SayStep,
    SetStep,
    ToolStep,
    walk,
)
from kvist.language.lines import columns
from kvist.language.parser import MAX_PROBLEMS, in_order, parse
from kvist.language.placeholders import Placeholder, placeholders, sole_placeholder
from kvist.language.program import Program, listing, script_in
from kvist.language.schema import TYPE_NAMES, UNKNOWN, Fault, properties, try_arguments
from kvist.language.shapes import Shape
from kvist.values import Json

# The variables that every path to here has bound. A block adds a layer, so none is copied.
_Bound: TypeAlias = ChainMap[str, Shape]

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
            program = parse(listing(program))
        except ProgramError as error:
            return error.problems
    scope = dict.fromkeys(context.get("scope") or (), Shape())
    checker = _Checker(program, context, scope, check_script)
    with suppress(_EnoughProblemsError):
        checker.block(program.instructions, ChainMap(scope))
    return in_order(checker.problems)


class _EnoughProblemsError(Exception):
    """No more would be shown."""


class _Place:
    """Finds columns in the line of an instruction or a condition."""

    def __init__(self, written: Instruction | Condition, line: int = 0) -> None:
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
        for instruction in walk(program.instructions):
            for name in _targets(instruction):
                self._first_bound.setdefault(name, instruction.line)
        self._bound_anywhere = dict.fromkeys(self._first_bound, Shape())
        self._searches = _MAX_SEARCHED // max(sum(map(len, {*scope, *self._first_bound})), 1)

    def block(self, instructions: Sequence[Instruction], bound: _Bound) -> bool:
        """Checks a block and adds what it binds to `bound`. False if every path meets `done`."""
        goes_on = True
        for instruction in instructions:
            if not self._instruction(instruction, bound) and goes_on:
                goes_on = False
                # No path reads what follows, but a name that nothing binds is still a slip.
                bound.maps[:0] = [{}, self._bound_anywhere]
        return goes_on

    def _instruction(self, instruction: Instruction, bound: _Bound) -> bool:
        place, shape = _Place(instruction), Shape()
        match instruction:
            case DoneStep():
                return False
            case IfBlock():
                return self._if(instruction, bound)
            case RepeatBlock():
                return self._repeat(instruction, bound)
            case EachBlock():
                self._each(instruction, bound)
                return True
            case PythonStep():
                self._script(instruction, bound)
            case AskStep(text) | SayStep(text):
                self._read(text, place, bound)
            case SetStep(_, value):
                shape = self._read(value, place, bound)
            case ToolStep():
                shape = self._tool(instruction, place, bound)
            case CallStep(agent, text):
                if agent not in self._agents:
                    self._unknown("agent", agent, place)
                self._read(text, place, bound)
        names = _targets(instruction)
        if len(set(names)) < len(names):
            self._report(place, place.subject(), "the value and the error need a name each")
        for name in names:
            bound[name] = shape if name == getattr(instruction, "target", None) else Shape()
        return True

    def _script(self, step: PythonStep, bound: _Bound) -> None:
        assert self._check_script
        problems, names = self._check_script(step.code, self._context, bound)
        self.problems += [
            Problem(step.line + one.line, step.margin + one.column, one.message) for one in problems
        ]
        bound.update(dict.fromkeys(names, Shape()))

    def _if(self, block: IfBlock, bound: _Bound) -> bool:
        self._condition(block.condition, _Place(block), bound)
        paths = []
        for body in (block.body, block.otherwise):
            if self.block(body, after := bound.new_child()):
                paths.append(after)
        if paths:
            bound.update(_common(paths[0], paths[-1]))
        return bool(paths)

    def _repeat(self, block: RepeatBlock, bound: _Bound) -> bool:
        self._read(block.count, _Place(block), bound)
        for instruction in walk(block.body):  # a later pass may find another value there
            bound.update({name: Shape() for name in _targets(instruction) if name in bound})
        goes_on = self.block(block.body, after := bound.new_child())
        if block.until:
            self._condition(block.until, _Place(block.until, block.line), after)
        if block.count == 0 or isinstance(block.count, str):
            return True
        bound.update(after.maps[0])
        return goes_on

    def _each(self, block: EachBlock, bound: _Bound) -> None:
        place = _Place(block)
        shape = self._read(written_items(block.items), place, bound)
        if not any(_placeholders_in(block.items)):
            self._unbraced(block.items, place, bound)
            try:
                items_of(block.items, {})
            except BadValueError as error:
                self._report(place, place.subject(), str(error))
        self.block(block.body, bound.new_child({block.item: shape.item()}))
        if block.target:
            bound[block.target] = Shape({"type": "array"})

    def _condition(self, condition: Condition, place: _Place, bound: _Bound) -> None:
        for comparison in (one for all_of in condition.alternatives for one in all_of):
            operands = [comparison.left, comparison.right]
            self._read(operands, place, bound)
            if not any(_placeholders_in(operands)) and self._unbraced(operands[0], place, bound):
                continue
            for operand in operands if comparison.comparator in ORDERINGS else ():
                is_literal = not any(_placeholders_in(operand))
                is_wrong = is_literal and as_number(operand) is None
                if is_wrong and not self._unbraced(operand, place, bound):
                    message = f"'{comparison.comparator}' needs a number, not {preview(operand)}"
                    self._report(place, place.word(str(operand)), message)

    def _tool(self, step: ToolStep, place: _Place, bound: _Bound) -> Shape:
        shapes = {name: self._read(value, place, bound) for name, value in step.arguments.items()}
        if step.tool not in self._tools:
            self._unknown("tool", step.tool, place)
            return Shape()
        tool = self._tools[step.tool] or {}
        if (parameters := tool.get("parameters")) is not None:
            arguments = {name: _before_run(value) for name, value in step.arguments.items()}
            faults = try_arguments(arguments, parameters)[1][: MAX_PROBLEMS + 1]
            faults += _mismatches(shapes, parameters)
            # A misspelt argument is one slip, though it also leaves the right one missing.
            meant = {(nearest(f.path[0], f.known),) for f in faults if f.known and not f.path[1:]}
            for fault in faults:
                if not (fault.path in meant and fault.path[0] not in arguments):
                    column = place.argument(fault.path[0]) if fault.path else place.subject()
                    self._report(place, column, f"{step.tool}: {fault}")
        return Shape(tool.get("returns"), tool.get("returns"))

    def _read(self, value: Json, place: _Place, bound: _Bound) -> Shape:
        """Checks the placeholders in `value`, and gives its shape."""
        shape = Shape()
        for placeholder in dict.fromkeys(_placeholders_in(value)):
            try:
                shape = self._shape(placeholder, bound)
            except BadValueError as error:
                self._report(place, place.placeholder(placeholder), str(error))
        return shape if sole_placeholder(value) else Shape()

    def _shape(self, placeholder: Placeholder, bound: _Bound) -> Shape:
        if placeholder.name not in bound:
            raise BadValueError(self._unbound(placeholder.name, bound))
        shape = bound[placeholder.name]
        try:
            for part in placeholder.parts:
                shape = shape.part(part)
        except BadValueError as error:
            raise BadValueError(f"{placeholder}: {error}") from None
        return shape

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
            for step in walk(self._program.instructions)
            if isinstance(step, AskStep | ToolStep | CallStep)
            for name in re.findall(r"(?:[-=–—]>|→)\s*\{?(\w+)", step.source)
        }

    def _unbraced(self, value: Json, place: _Place, bound: _Bound) -> bool:
        """Reports a variable's bare name where only its value makes sense."""
        if not isinstance(value, str) or value.split(".")[0] not in bound:
            return False
        message = f"{value!r} is only text here; for the variable, write {{{value}}}"
        self._report(place, place.word(value), message)
        return True

    def _unknown(self, what: str, name: str, place: _Place) -> None:
        known, others = (
            (self._tools, self._agents) if what == "tool" else (self._agents, self._tools)
        )
        message = unknown(what, name, known)
        if name in others:
            other, word = ("an agent", "call") if what == "tool" else ("a tool", "tool")
            message = f"unknown {what} {name!r}; that is {other}, so write '{word} {name}'"
        self._report(place, place.subject(), message)

    def _report(self, place: _Place, column: int, message: str) -> None:
        self.problems.append(Problem(place.line, column, message))
        if len(self.problems) > MAX_PROBLEMS:
            raise _EnoughProblemsError


def _targets(instruction: Instruction) -> list[str]:
    names = (getattr(instruction, field, None) for field in ("item", "target", "error_target"))
    return [name for name in names if name]


def _common(one: _Bound, other: _Bound) -> dict[str, Shape]:
    """Of what either path has bound, that which both can read."""
    return {
        name: one[name] if one[name] == other[name] else Shape()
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


def _mismatches(shapes: Mapping[str, Shape], parameters: Json) -> Iterator[Fault]:
    """Arguments whose variables hold a type that cannot become the one needed."""
    for name, shape in shapes.items():
        wanted = Shape(properties(parameters).get(name), parameters)
        if not shape.may_become(wanted):
            needed, given = (TYPE_NAMES[str(one.kind())] for one in (wanted, shape))
            yield Fault((name,), f"must be {needed}, not {given}")
