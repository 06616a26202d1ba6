"""Static analysis of a program: what it reads, what its tools do, and which results it drops.

A tool is judged by what it declares, and never by its name. The findings are worded for the model,
and are also what the person reads if no attempt fixes them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kvist.language import instructions as p
from kvist.language.placeholders import placeholders
from kvist.language.program import Program
from kvist.values import Json, as_text


def variables_read(steps: Sequence[p.Instruction]) -> set[str]:
    """The variables that these instructions read, also inside their blocks."""
    texts = _texts(p.walk(steps))
    return {placeholder.name for text in texts for placeholder in placeholders(text)}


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


def changes_things(tool: str, context: Mapping[str, Json]) -> bool:
    """Whether a tool is surely called for its effect: it needs approval, or returns nothing."""
    return bool(context["tools"][tool].get("approve")) or returned_type(tool, context) == "null"


def _looks_up(tool: str, context: Mapping[str, Json]) -> bool:
    """Whether a tool only reads, and has a result. For many tools, neither is known.

    `read_only` is not enough. A saved program and `finish` have it too, and declare no result.
    """
    about = context["tools"][tool]
    is_read = bool(about.get("read_only") and about.get("returns"))
    return is_read and not changes_things(tool, context)


def _gives_data(tool: str, context: Mapping[str, Json]) -> bool:
    """Text may be only a receipt: `write_state` is `read_only`, since a preview can undo it."""
    return _looks_up(tool, context) and returned_type(tool, context) != "string"


def dropped_result_errors(program: Program, context: Mapping[str, Json]) -> Iterator[str]:
    """Dropped results that make the program wrong."""
    for step in _unused_results(program):
        if not isinstance(step, p.ToolStep):
            yield f"the variable {step.target} must be used or printed"
    for one in p.walk(program.instructions):
        if isinstance(one, p.ToolStep) and not one.target and _gives_data(one.tool, context):
            yield f"the result of {one.tool} must be used or printed"


def dropped_result_warnings(program: Program, context: Mapping[str, Json]) -> Iterator[str]:
    """Dropped results that are often a mistake, and sometimes meant."""
    for step in _unused_results(program):
        if isinstance(step, p.ToolStep) and _looks_up(step.tool, context):
            yield f"the variable {step.target} must be used or printed"
    for one in p.walk(program.instructions):
        if isinstance(one, p.CallStep) and not one.target:
            yield f"the answer of {one.agent} must be used or printed"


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
