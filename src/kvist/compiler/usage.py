"""What a program reads, and the text that it spells out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from kvist.language import instructions as p
from kvist.language.placeholders import pieces, placeholders
from kvist.language.program import Program
from kvist.values import Json, as_text


def variables_read(program: Program) -> set[str]:
    return _read_by(p.walk(program.instructions))


def variables_needed(steps: Iterable[p.Instruction]) -> set[str]:
    """Those that are read for more than being said."""
    return _read_by(step for step in steps if not isinstance(step, p.SayStep))


def literal_text(steps: Iterable[p.Instruction]) -> str:
    """What these instructions spell out, without their placeholders."""
    parts = (piece for text in _texts(steps) for piece in pieces(text))
    return " ".join(part for part in parts if isinstance(part, str))


def constants(steps: Sequence[p.Instruction]) -> dict[str, Json]:
    """The values of the variables that are only ever set to one literal, by their placeholders."""
    bound = Counter(getattr(step, "target", None) for step in steps)
    return {
        f"{{{step.target}}}": step.value
        for step in steps
        if isinstance(step, p.SetStep) and bound[step.target] == 1 and not _read_by([step])
    }


def _read_by(steps: Iterable[p.Instruction]) -> set[str]:
    return {placeholder.name for text in _texts(steps) for placeholder in placeholders(text)}


def _texts(steps: Iterable[p.Instruction]) -> Iterator[str]:
    for step in steps:
        match step:
            case p.AskStep(text) | p.SayStep(text) | p.CallStep(_, text):
                yield text
            case p.ToolStep(_, value) | p.SetStep(_, value) | p.EachBlock(_, value):
                yield from _leaves(value)
            case p.IfBlock(condition):
                yield from _leaves(_operands(condition))
            case p.RepeatBlock(count, _, until):
                yield from _leaves([count, until and _operands(until)])


def _operands(condition: p.Condition) -> list[Json]:
    return [[one.left, one.right] for all_of in condition.alternatives for one in all_of]


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    elif value is not None:
        yield as_text(value)
