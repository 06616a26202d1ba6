"""Repairs for the mistakes that small models make most, which save asking again.

`redirect_to_agents` works on the Python, before lowering. `repair_program` works on line syntax.
"""

import ast
import builtins
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from kvist.compiler.analysis import (
    changes_things,
    literal_text,
    looks_up,
    records,
    variables_needed,
    variables_read,
)
from kvist.compiler.heuristics.relevance import Relevance
from kvist.compiler.keywords import intent_of, stems, task_for, topics, words
from kvist.language import instructions as p
from kvist.language.checker import StaticType
from kvist.language.placeholders import escape
from kvist.language.program import Program
from kvist.language.schema import properties
from kvist.scripts.functions import Function, functions_of, identifier
from kvist.scripts.syntax import bindings, dotted, nodes, tree_of
from kvist.values import Json

_Steps = list[p.Instruction]

_ON_PURPOSE = re.compile(r"\b(?:again|twice|another|retry|second|two|both|times)\b", re.IGNORECASE)


def repair_program(program: Program, request: str, context: Mapping[str, Json]) -> Program:
    steps = _pick_fields(_remove_dead_code(program.instructions, context), context)
    if not _ON_PURPOSE.search(request):
        steps = _merge_repeated_calls(steps, context)
    steps = _add_agent_tasks(_remove_extra_lookups(steps, request, context), request)
    return Program(_show_wanted(steps, request, context))


def _map_steps(steps: _Steps, rewrite: Callable[[p.Instruction], _Steps]) -> _Steps:
    """Replace each instruction that is not a block with what `rewrite` returns for it."""
    result: _Steps = []
    for step in steps:
        match step:
            case p.IfBlock(_, body, otherwise):
                yes, no = _map_steps(body, rewrite), _map_steps(otherwise, rewrite)
                result.append(replace(step, body=yes, otherwise=no))
            case p.EachBlock(body=body) | p.RepeatBlock(body=body):
                result.append(replace(step, body=_map_steps(body, rewrite)))
            case _:
                result += rewrite(step)
    return result


def _remove_dead_code(steps: _Steps, context: Mapping[str, Json]) -> _Steps:
    """Remove the values and look-ups that nothing reads, where other results are read."""
    read = variables_read(steps)

    def is_dead(step: p.Instruction) -> bool:
        is_idle = isinstance(step, p.ToolStep) and looks_up(step.tool, context)
        target = step.target if isinstance(step, p.SetStep | p.ToolStep) else None
        return (is_idle or isinstance(step, p.SetStep)) and bool(target) and target not in read

    kept = [*(step for step in steps[:-1] if not is_dead(step)), steps[-1]]
    has_call = any(isinstance(step, p.ToolStep | p.CallStep) for step in p.walk(kept))
    if len(kept) == len(steps) or not (read and has_call):
        return steps
    return _remove_dead_code(kept, context)


def _pick_fields(program: _Steps, context: Mapping[str, Json]) -> _Steps:
    """Pass `{order.id}` where a whole `{order}` is given for a parameter called `id`."""
    makers = records(p.walk(program), context)

    def picked(step: p.Instruction) -> _Steps:
        if not isinstance(step, p.ToolStep):
            return [step]
        given = dict(step.arguments)
        for name, schema in properties(context["tools"][step.tool]["parameters"] or {}).items():
            maker = context["tools"].get(makers.get(str(given.get(name))))
            if maker and StaticType(schema).kind() != "object":
                described = re.findall(r"\w+", maker["description"].partition("fields")[2])
                if name in {*properties(maker["returns"]), *described}:
                    given[name] = f"{given[name][:-1]}.{name}}}"
        return [replace(step, arguments=given)]

    return _map_steps(program, picked)


def _merge_repeated_calls(program: _Steps, context: Mapping[str, Json]) -> _Steps:
    """`print(f(1))` and then `g(f(1))` mean one look-up, and so do `if f(1) ... elif f(1)`."""
    steps = [*program]
    needed = variables_needed(p.walk(steps))
    for place, first in enumerate(steps):
        if not isinstance(first, p.ToolStep) or changes_things(first.tool, context):
            continue
        if not (first.arguments or looks_up(first.tool, context)):  # such as a roll of a die
            continue
        match later := _next_action(steps[place + 1 :]):
            case p.IfBlock(_, body, otherwise):
                candidates = [_next_action(body), _next_action(otherwise)]
            case p.ToolStep(target=target) if first.target not in needed:
                candidates = [later] if target in needed or not first.target else []
            case _:
                continue
        for again in candidates:
            if isinstance(again, p.ToolStep) and replace(first, target=again.target) == again:
                if not again.target or first.target in variables_needed([first]):
                    continue
                steps[place] = first = replace(first, target=first.target or again.target)
                alias = p.SetStep(again.target, f"{{{first.target}}}")
                same: _Steps = [] if first.target == again.target else [alias]
                steps[place + 1 :] = _map_steps(steps[place + 1 :], partial(_swapped, again, same))
    return program if _has_empty_block(steps) else steps


def _has_empty_block(steps: _Steps) -> bool:
    return any(getattr(step, "body", None) == [] for step in p.walk(steps))


def _next_action(steps: _Steps) -> p.Instruction | None:
    return next((step for step in steps if not isinstance(step, p.SayStep)), None)


def _swapped(old: p.Instruction, new: _Steps, step: p.Instruction) -> _Steps:
    return new if step is old else [step]


def _remove_extra_lookups(program: _Steps, request: str, context: Mapping[str, Json]) -> _Steps:
    """Remove the look-ups that were added only because they were listed, and what shows them."""
    unwanted = Relevance(list(p.walk(program)), request, context).extra_lookups()
    names = {step.target for step in unwanted}

    def kept(step: p.Instruction) -> _Steps:
        shows_it = isinstance(step, p.SayStep) and set() < variables_read([step]) <= names
        return [] if shows_it or step in unwanted else [step]

    pruned = _map_steps(program, kept)
    is_still_read = variables_read(pruned) & names
    return program if _has_empty_block(pruned) or is_still_read or not pruned else pruned


def _show_wanted(program: _Steps, request: str, context: Mapping[str, Json]) -> _Steps:
    """Show a look-up whose result is dropped, and a draft that the person is to see or judge."""
    steps = list(p.walk(program))
    intent = intent_of(request, context["agents"])
    said = variables_read([s for s in steps if isinstance(s, p.SayStep | p.AskStep)])
    drafts = [step for step in steps if isinstance(step, p.CallStep) and step.target]
    must_be_seen = intent.shows or intent.needs_consent
    name = identifier("result", {*variables_read(program), *context["scope"]})

    def shown(step: p.Instruction) -> _Steps:
        match step:
            case p.CallStep(target=str(target)) if must_be_seen and step is drafts[-1]:
                return [step, p.SayStep(f"{{{target}}}")]
            case p.ToolStep(tool, target=None) if looks_up(tool, context):
                return [replace(step, target=name), p.SayStep(f"{{{name}}}")]
        return [step]

    is_collected = any(isinstance(step, p.EachBlock) and step.target for step in steps)
    return program if said or is_collected else _map_steps(program, shown)


def _add_agent_tasks(program: _Steps, request: str) -> _Steps:
    """Start an agent's prompt with its task from the request, if the prompt leaves that out."""
    steps = list(p.walk(program))
    agents = [step.agent for step in steps if isinstance(step, p.CallStep)]
    shared = literal_text(step for step in steps if isinstance(step, p.SetStep))

    def briefed(step: p.Instruction) -> _Steps:
        if isinstance(step, p.CallStep) and agents.count(step.agent) == 1:
            task = task_for(step.agent, request)
            if stems(task) and not stems(task) & stems(f"{literal_text([step])} {shared}"):
                return [replace(step, text=f"{escape(task[0].upper() + task[1:])}:\n{step.text}")]
        return [step]

    return _map_steps(program, briefed)


def redirect_to_agents(code: str, request: str, context: Mapping[str, Json]) -> str:
    """Send a call of a made-up function, or of the wrong agent, to the agent that was meant."""
    tree = tree_of(code)
    try:
        before = ast.unparse(tree)
        _redirect(tree.body, request, functions_of(context))
        return code if (after := ast.unparse(tree)) == before else after
    except ValueError:  # an f-string or an integer that this Python cannot write
        return code


def _name_called(call: ast.Call) -> str:
    return identifier(dotted(call.func))


def _redirect(script: list[ast.stmt], request: str, functions: Mapping[str, Function]) -> None:
    known = {*functions, *(name for name, _ in bindings(script))}
    # An agent gives an answer. A call whose result is dropped was meant to have an effect.
    dropped = {node.value for node in nodes(script) if isinstance(node, ast.Expr)}
    calls = [node for node in nodes(script) if isinstance(node, ast.Call)]
    for call in calls:
        if _name_called(call) not in known and call not in dropped:
            _delegate(call, functions)
    agents = {name: function for name, function in functions.items() if function.is_agent}
    _call_the_fitting_agent([one for one in calls if _name_called(one) in agents], agents, request)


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


def _call_the_fitting_agent(
    calls: list[ast.Call], agents: Mapping[str, Function], request: str
) -> None:
    """A lone call goes to the one agent that the request gives a task, or whose skill opens it."""
    named = [name for name, agent in agents.items() if task_for(agent.name, request)]
    verb = topics(request.split()[0])
    fitting = named or [name for name, agent in agents.items() if verb & topics(agent.description)]
    if len(fitting) == len(calls) == 1:
        calls[0].func = ast.Name(fitting[0], ast.Load())
