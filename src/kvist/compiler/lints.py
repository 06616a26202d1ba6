"""Results that a program drops, though it passes its check.

Each finding is worded for the model, and is also what the person reads if it is never mended.
"""

from collections.abc import Iterator, Mapping

from kvist.compiler.tool_kinds import changes_things, looks_up
from kvist.compiler.usage import variables_read
from kvist.compiler.wording import only_reads
from kvist.language.instructions import AskStep, CallStep, EachBlock, ToolStep, walk
from kvist.language.program import Program
from kvist.values import Json


def faults(program: Program) -> Iterator[str]:
    """What makes the program wrong."""
    for step in _unused(program):
        if not isinstance(step, ToolStep):
            yield f"the variable {step.target} must be used or printed"
    for one in walk(program.instructions):
        if isinstance(one, ToolStep) and not one.target and only_reads(one.tool):
            yield f"the result of {one.tool} must be used or printed"


def doubts(program: Program, context: Mapping[str, Json]) -> Iterator[str]:
    """What often comes with a wrong program, and sometimes with a right one."""
    for step in _unused(program):
        if isinstance(step, ToolStep) and not changes_things(step.tool, context):
            yield f"the variable {step.target} must be used or printed"
    for one in walk(program.instructions):
        if isinstance(one, CallStep) and not one.target:
            yield f"the answer of {one.agent} must be used or printed"
        elif isinstance(one, ToolStep) and not one.target and looks_up(one.tool, context):
            yield f"the result of {one.tool} must be used or printed"


def _unused(program: Program) -> list[AskStep | CallStep | ToolStep]:
    used = variables_read(program)
    steps = list(walk(program.instructions))
    collected = [
        step
        for block in steps
        if isinstance(block, EachBlock) and block.target
        for step in walk(block.body[-1:])
    ]
    return [
        step
        for step in steps
        if isinstance(step, AskStep | CallStep | ToolStep)
        if step.target and step.target not in used
        if step not in collected and not getattr(step, "error_target", None)
    ]
