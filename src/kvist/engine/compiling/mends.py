"""Slips that small models make often, and that can be mended without asking again."""

import ast
import builtins
from collections.abc import Mapping
from dataclasses import replace

from kvist.engine.compiling.prompt import default_of
from kvist.engine.compiling.usage import literal_text, variables_read
from kvist.engine.compiling.wording import has_effect, stems, task_for, words
from kvist.language.lowering.functions import Function, functions_of, identifier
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


def with_calls_mended(code: str, context: Mapping[str, Json]) -> str:
    functions, script = functions_of(context), script_of(code)
    if (before := _written(script)) is None:
        return code
    # An agent gives an answer. A call whose result is dropped was meant to have an effect.
    dropped = {node.value for node in nodes(script) if isinstance(node, ast.Expr)}
    for call in [node for node in nodes(script) if isinstance(node, ast.Call)]:
        if function := functions.get(identifier(ast.unparse(call.func))):
            _omit_nones(call, function)
        elif call not in dropped:
            _delegate(call, functions)
    after = _written(script)
    return after if after and after != before else code


def _written(script: list[ast.stmt]) -> str | None:
    try:
        return "\n".join(map(ast.unparse, script))
    except ValueError:  # an f-string or an integer that this Python cannot write
        return None


def _omit_nones(call: ast.Call, function: Function) -> None:
    """A signature shows `= None` for an optional parameter, though its schema may allow no null."""
    optional = [
        name
        for name, parameter in function.parameters.items()
        if not parameter.required and default_of(parameter) is None
    ]
    call.keywords = [
        keyword
        for keyword in call.keywords
        if not (keyword.arg in optional and getattr(keyword.value, "value", ...) is None)
    ]


def _delegate(call: ast.Call, functions: Mapping[str, Function]) -> None:
    """Give a made-up `x = translator(...)` to the one agent that is described as translating."""
    if not isinstance(call.func, ast.Name) or hasattr(builtins, name := call.func.id):
        return
    wanted = stems(name) - {"get", "text"}
    able = [
        agent
        for agent, function in functions.items()
        if function.is_agent and wanted and wanted <= stems(function.description)
    ]
    if len(able) == 1:
        call.func.id = able[0]
        call.args.insert(0, ast.Constant(" ".join(words(name)).capitalize() + ":"))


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


def with_results_shown(program: Program, context: Mapping[str, Json]) -> Program:
    """Of a program that is only a row of look-ups, every result is wanted."""
    steps = program.instructions
    if variables_read(program) or not all(
        isinstance(step, ToolStep) and not has_effect(step.tool) for step in steps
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
            if context["tools"][tool].get("returns") == {"type": "null"}:
                return program
        case _:
            return program
    taken = {*variables_read(program), *(context.get("scope") or ())}
    name = last.target or identifier("result", taken)
    return Program([*start, replace(last, target=name), SayStep(f"{{{name}}}", line=last.line)])
