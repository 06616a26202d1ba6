"""A program, as frozen data.

Every string in a text or a value is kept as it is written in line syntax: `{name}` is a
placeholder and `{{name}}` a literal one. A value is JSON whose strings are such texts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from kvist.values import Json

MAX_NESTING = 100


Comparator: TypeAlias = Literal[
    "is", "is not", "contains", "does not contain", "<", ">", "<=", ">=", "is empty", "is not empty"
]


@dataclass(frozen=True)
class Comparison:
    left: Json
    comparator: Comparator
    right: Json = None


@dataclass(frozen=True)
class Condition:
    """Holds when all the comparisons of any one alternative do: `and` binds tighter than `or`.

    `line` and `source` are as in an instruction, since `until` has a line of its own.
    """

    alternatives: tuple[tuple[Comparison, ...], ...]
    line: int = field(default=0, kw_only=True, compare=False, repr=False)
    source: str = field(default="", kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Instruction:
    """One line of a program, or one block with the lines inside it.

    Get these from `Program.instructions`. To make them, write line syntax and compile it.

    Args:
        line: The number of the line on which its author wrote it, from 1, or 0 if that is unknown.
        source: That line as it was typed.

    Attributes:
        op: Its kind: `ask`, `tool`, `call`, `say`, `set`, `done`, `python`, `if`, `each` or
            `repeat`.
    """

    op: ClassVar[str]
    line: int = field(default=0, kw_only=True, compare=False, repr=False)
    source: str = field(default="", kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class AskStep(Instruction):
    op = "ask"
    text: str
    target: str | None = None


@dataclass(frozen=True)
class ToolStep(Instruction):
    op = "tool"
    tool: str
    arguments: dict[str, Json] = field(default_factory=dict)
    target: str | None = None
    error_target: str | None = None


@dataclass(frozen=True)
class CallStep(Instruction):
    op = "call"
    agent: str
    text: str
    target: str | None = None
    error_target: str | None = None


@dataclass(frozen=True)
class SayStep(Instruction):
    op = "say"
    text: str


@dataclass(frozen=True)
class SetStep(Instruction):
    op = "set"
    target: str
    value: Json


@dataclass(frozen=True)
class DoneStep(Instruction):
    op = "done"


@dataclass(frozen=True)
class PythonStep(Instruction):
    """A script. Line 1 of `code` follows `line`, and was typed `margin` columns in."""

    op = "python"
    code: str
    margin: int = field(default=0, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class IfBlock(Instruction):
    op = "if"
    condition: Condition
    body: list[Instruction]
    otherwise: list[Instruction] = field(default_factory=list)


@dataclass(frozen=True)
class EachBlock(Instruction):
    op = "each"
    item: str
    items: Json
    body: list[Instruction]
    parallel: bool = False
    target: str | None = None


@dataclass(frozen=True)
class RepeatBlock(Instruction):
    """`count` is a whole number, a placeholder for one, or None. `until` is None after `end`."""

    op = "repeat"
    count: int | str | None
    body: list[Instruction]
    until: Condition | None = None


def walk(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    """Every instruction in the order written, those inside blocks too."""
    for instruction in instructions:
        yield instruction
        if isinstance(instruction, IfBlock | EachBlock | RepeatBlock):
            yield from walk(instruction.body)
        if isinstance(instruction, IfBlock):
            yield from walk(instruction.otherwise)
