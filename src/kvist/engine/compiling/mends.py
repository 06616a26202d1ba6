"""Two omissions that small models make often, and that can be filled in without asking again."""

from collections.abc import Mapping
from dataclasses import replace

from kvist.engine.compiling.usage import literal_text, variables_read
from kvist.engine.compiling.wording import stems, task_for
from kvist.language.lowering.functions import identifier
from kvist.language.placeholders import escape
from kvist.language.program import (
    CallStep,
    EachBlock,
    IfBlock,
    Instruction,
    Program,
    RepeatBlock,
    SayStep,
    SetStep,
    ToolStep,
    walk,
)
from kvist.values import Json


def with_agents_briefed(program: Program, request: str) -> Program:
    """Put the task that the request gives an agent before a prompt that has no word of it."""
    steps = list(walk(program.instructions))
    agents = [step.agent for step in steps if isinstance(step, CallStep)]
    shared = literal_text(step for step in steps if isinstance(step, SetStep))

    def briefed(step: Instruction) -> Instruction:
        match step:
            case CallStep(agent, text) if agents.count(agent) == 1:
                task = task_for(agent, request)
                if stems(task) and not stems(task) & stems(f"{literal_text([step])} {shared}"):
                    return replace(step, text=f"{escape(task[0].upper() + task[1:])}:\n{text}")
            case IfBlock(_, body, otherwise):
                return replace(
                    step, body=[*map(briefed, body)], otherwise=[*map(briefed, otherwise)]
                )
            case EachBlock(body=body) | RepeatBlock(body=body):
                return replace(step, body=[*map(briefed, body)])
        return step

    return Program([*map(briefed, program.instructions)])


def with_result_shown(program: Program, context: Mapping[str, Json]) -> Program:
    """An agent's last answer is always shown, and a tool's if the program is otherwise silent."""
    *start, last = program.instructions
    match last:
        case CallStep():
            pass
        case ToolStep(tool) if not any(isinstance(step, SayStep) for step in walk(start)):
            if context["tools"][tool].get("returns") == {"type": "null"}:
                return program
        case _:
            return program
    taken = {*variables_read(program), *(context.get("scope") or ())}
    name = last.target or identifier("result", taken)
    return Program([*start, replace(last, target=name), SayStep(f"{{{name}}}", line=last.line)])
