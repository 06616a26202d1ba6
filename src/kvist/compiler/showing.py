"""A result that a script ends with is meant to be seen, as in a notebook."""

from collections.abc import Mapping
from dataclasses import replace

from kvist.compiler.tool_kinds import changes_things, returned_type
from kvist.compiler.usage import variables_read
from kvist.language.instructions import CallStep, SayStep, ToolStep, walk
from kvist.language.program import Program
from kvist.scripts.functions import identifier
from kvist.values import Json


def with_results_shown(program: Program, context: Mapping[str, Json]) -> Program:
    """Of a program that is only a row of look-ups, every result is wanted."""
    steps = program.instructions
    if variables_read(program) or not all(
        isinstance(step, ToolStep) and not changes_things(step.tool, context) for step in steps
    ):
        return _with_last_result_shown(program, context)
    shown = (_with_last_result_shown(Program([step]), context) for step in steps)
    return Program([step for part in shown for step in part.instructions])


def _with_last_result_shown(program: Program, context: Mapping[str, Json]) -> Program:
    """An agent's last answer is always shown, and a tool's if the program is otherwise silent."""
    *start, last = program.instructions
    match last:
        case CallStep():
            pass
        case ToolStep(tool) if not any(isinstance(step, SayStep) for step in walk(start)):
            if returned_type(tool, context) == "null":
                return program
        case _:
            return program
    taken = {*variables_read(program), *context["scope"]}
    name = last.target or identifier("result", taken)
    return Program([*start, replace(last, target=name), SayStep(f"{{{name}}}", line=last.line)])
