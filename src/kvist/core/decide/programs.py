"""The decider for programs: what the instruction at a stack's position does."""

from collections import ChainMap

from kvist.core.catalog import Catalog
from kvist.core.decide.calls import decide_call, loop_limit
from kvist.core.directives import Job
from kvist.core.entries import (
    AgentCall,
    AnyEntry,
    AskHuman,
    Assign,
    Choice,
    Each,
    Halt,
    Pass,
    Say,
    ScriptStart,
    Stop,
)
from kvist.core.state import Call, ProgramStack, State
from kvist.errors import BadValueError
from kvist.language import program as p
from kvist.language.evaluation import Scope, count_of, evaluate, fill, holds, items_of

MAX_OPEN_PASSES = 256
# A count is its own limit, but it may have come from a model or a typing slip.
_COUNTED_SCALE = 100


def decide_program(state: State, stack: ProgramStack, catalog: Catalog) -> AnyEntry | None:
    if stack.calls:
        return decide_call(state, stack, 0, stack.calls[0], catalog)
    try:
        return _interpret(state, stack, catalog)
    except BadValueError as error:
        return Stop(stack=stack.id, error=str(error))


def _interpret(state: State, stack: ProgramStack, catalog: Catalog) -> AnyEntry | None:
    step, id = stack.node.instruction, stack.id
    scope = ChainMap(stack.scope, {"state": catalog.program_state(state)})
    match step:
        case p.SayStep():
            return Say(stack=id, text=fill(step.text, scope))
        case p.SetStep():
            return Assign(stack=id, name=step.target, value=evaluate(step.value, scope))
        case p.AskStep():
            return AskHuman(stack=id, form="ask", text=fill(step.text, scope))
        case p.ToolStep():
            arguments = {name: evaluate(value, scope) for name, value in step.arguments.items()}
            return decide_call(state, stack, 0, Call(step.tool, arguments), catalog)
        case p.CallStep():
            return AgentCall(stack=id, job=Job(step.agent, fill(step.text, scope)))
        case p.PythonStep():
            return ScriptStart(stack=id)
        case p.IfBlock():
            return Choice(stack=id, line=step.line, enter=holds(step.condition, scope))
        case p.RepeatBlock():
            return _repeat(state, stack, step, scope)
        case p.EachBlock():
            if not (loop := stack.loop):
                return Each(stack=id, items=items_of(step.items, scope))
            room = MAX_OPEN_PASSES if step.parallel else 1
            if not stack.stopped and loop.started < min(len(loop.items), loop.finished + room):
                return Pass(stack=id, index=loop.started)
            return None
    return Stop(stack=id)


def _repeat(state: State, stack: ProgramStack, block: p.RepeatBlock, scope: Scope) -> Choice | Halt:
    if stack.position > 0:
        count = None if block.count is None else count_of(block.count, scope)
        return Choice(stack=stack.id, line=block.line, enter=count != 0, count=count)
    made, wanted = stack.repeats[block.line]
    if made == wanted or (block.until and holds(block.until, scope)):
        return Choice(stack=stack.id, line=block.line, enter=False)
    scale = 1 if wanted is None else _COUNTED_SCALE
    halt = loop_limit(state, stack, made, f"line {block.line}: repeat", scale)
    return halt or Choice(stack=stack.id, line=block.line, enter=True)
