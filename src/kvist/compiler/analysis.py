"""Static analysis of a program: what it reads, what its tools do, and which results it drops.

The findings on dropped results apply to every model. They are worded for the model, and are also
what the person reads if no attempt fixes them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kvist.compiler.keywords import has_effect, only_reads
from kvist.language import instructions as p
from kvist.language.placeholders import pieces, placeholders
from kvist.language.program import Program
from kvist.values import Json, as_text

_LEADING_VERB = re.compile(r"(\w+) (?:an?|the) ")


def variables_read(steps: Sequence[p.Instruction]) -> set[str]:
    """The variables that these instructions read, also inside their blocks."""
    return _read_by(p.walk(steps))


def variables_needed(steps: Iterable[p.Instruction]) -> set[str]:
    """The variables that are read by anything but a `say`."""
    return _read_by(step for step in steps if not isinstance(step, p.SayStep))


def literal_text(steps: Iterable[p.Instruction]) -> str:
    """All the literal text in these instructions, without their placeholders."""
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


def returned_type(tool: str, context: Mapping[str, Json]) -> Json:
    return (context["tools"][tool].get("returns") or {}).get("type")


def records(steps: Iterable[p.Instruction], context: Mapping[str, Json]) -> dict[str, str]:
    """The placeholders that hold an object from a tool, each with that tool's name."""
    calls = (step for step in steps if isinstance(step, p.ToolStep))
    return {f"{{{c.target}}}": c.tool for c in calls if returned_type(c.tool, context) == "object"}


def changes_things(tool: str, context: Mapping[str, Json]) -> bool:
    """Whether a tool seems to have a side effect, by its name, description or `approve`."""
    about = context["tools"][tool]
    order = _LEADING_VERB.match(about["description"])
    says_so = bool(order and has_effect(order[1]) and not only_reads(tool))
    return has_effect(tool) or about["approve"] or says_so


def looks_up(tool: str, context: Mapping[str, Json]) -> bool:
    """Whether a tool surely only reads. For many tools, neither this nor the opposite is known."""
    gives_data = returned_type(tool, context) in ("object", "array")
    return not changes_things(tool, context) and (only_reads(tool) or gives_data)


def dropped_result_errors(program: Program) -> Iterator[str]:
    """Dropped results that make the program wrong."""
    for step in _unused_results(program):
        if not isinstance(step, p.ToolStep):
            yield f"the variable {step.target} must be used or printed"
    for one in p.walk(program.instructions):
        if isinstance(one, p.ToolStep) and not one.target and only_reads(one.tool):
            yield f"the result of {one.tool} must be used or printed"


def dropped_result_warnings(program: Program, context: Mapping[str, Json]) -> Iterator[str]:
    """Dropped results that are often a mistake, and sometimes meant."""
    for step in _unused_results(program):
        if isinstance(step, p.ToolStep) and not changes_things(step.tool, context):
            yield f"the variable {step.target} must be used or printed"
    for one in p.walk(program.instructions):
        if isinstance(one, p.CallStep) and not one.target:
            yield f"the answer of {one.agent} must be used or printed"
        elif isinstance(one, p.ToolStep) and not one.target and looks_up(one.tool, context):
            yield f"the result of {one.tool} must be used or printed"


def _unused_results(program: Program) -> list[p.AskStep | p.CallStep | p.ToolStep]:
    used = variables_read(program.instructions)
    steps = list(p.walk(program.instructions))
    collected = [
        step
        for block in steps
        if isinstance(block, p.EachBlock) and block.target
        for step in p.walk(block.body[-1:])
    ]
    return [
        step
        for step in steps
        if isinstance(step, p.AskStep | p.CallStep | p.ToolStep)
        if step.target and step.target not in used
        if step not in collected and not getattr(step, "error_target", None)
    ]
