"""Slips that small models make often, and that can be mended without asking again."""

import ast
import builtins
from collections.abc import Mapping
from dataclasses import replace

from kvist.engine.compiling.usage import literal_text, variables_read
from kvist.engine.compiling.wording import stems, task_for, words
from kvist.language.lowering.functions import functions_of, identifier
from kvist.language.lowering.syntax import nodes, script_of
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


def with_skills_delegated(code: str, context: Mapping[str, Json]) -> str:
    """Give a made-up `x = translator(...)` to the one agent that is described as translating."""
    functions, script = functions_of(context), script_of(code)
    skills = {name: stems(one.description) for name, one in functions.items() if one.is_agent}
    # An agent gives an answer. A call whose result is dropped was meant to have an effect.
    dropped = {node.value for node in nodes(script) if isinstance(node, ast.Expr)}
    changed = False
    for call in list(nodes(script)):
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)) or call in dropped:
            continue
        name = call.func.id
        wanted = stems(name) - {"get", "text"}
        able = [agent for agent, described in skills.items() if wanted and wanted <= described]
        if len(able) == 1 and name not in functions and not hasattr(builtins, name):
            call.func.id, changed = able[0], True
            call.args.insert(0, ast.Constant(" ".join(words(name)).capitalize() + ":"))
    try:
        return "\n".join(map(ast.unparse, script)) if changed else code
    except ValueError:  # an f-string or an integer that this Python cannot write
        return code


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
