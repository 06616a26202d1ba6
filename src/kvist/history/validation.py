"""Checks that an imported entry may come where it stands. The fold takes that on trust."""

from msgspec.structs import replace

from kvist.core import entries as e
from kvist.core.directives import RunProgram, Until
from kvist.core.state import AgentStack, ProgramStack, ScriptStack, Stack, State
from kvist.language import instructions as p

_LONGEST_DELAY = 3600  # seconds before a model call; a resumed run sits them out

_CALLS = (
    e.ToolCall,
    e.ToolResult,
    e.Intercept,
    e.AskHuman,
    e.AgentCall,
    e.AgentResult,
    e.Interrupted,
    e.Wake,
    e.ScriptStart,
    e.Hold,
)
_STEPS: dict[type, tuple[type, ...]] = {
    p.SayStep: (e.Say,),
    p.SetStep: (e.Assign,),
    p.IfBlock: (e.Choice,),
    p.RepeatBlock: (e.Choice,),
    p.EachBlock: (e.Each, e.Pass),
    p.AskStep: (e.AskHuman,),
    p.ToolStep: _CALLS,
    p.PythonStep: (e.ScriptStart,),
    p.CallStep: _CALLS,
}


def is_due(state: State, entry: e.AnyEntry) -> bool:
    stack = state.active.get(entry.stack) if state.open_turn else None
    match entry:
        case e.AskHuman(form="plan"):
            return bool(state.preview and entry.changes and not state.preview.question)
        case e.TurnStart(queued=queued):
            return not queued or queued == next(iter(state.queue), 0)
        case e.Look() | e.Trial():
            return not entry.stack
        case e.Say(of=of) if of:
            return bool(state.preview)
        case e.Reuse(of=of):
            found = state.preview and state.preview.exchanges.get(of)
            if not (found and stack):
                return False
            slot = {"slot": entry.slot} if hasattr(found.intent, "slot") else {}
            return is_due(state, replace(found.intent, stack=entry.stack, **slot))
        case e.ChatHistory():
            from kvist.history.chats import could_be_loaded  # few logs have one

            return could_be_loaded(state, entry)
        case e.TaskDefinition():
            return isinstance(stack, AgentStack) and not stack.working_on
        case e.AskOracle(skip=skip, clip=clip, delay=delay):
            return _is_between_calls(stack) and min(skip, clip) >= 0 and delay <= _LONGEST_DELAY
        case e.Correction() | e.TaskResult() | e.Summary():
            return _is_between_calls(stack)
        case e.Stop():
            return isinstance(stack, ProgramStack) and not (stack.calls or stack.loop)
        case e.Say() | e.Reading() | e.ScriptEnd() if isinstance(stack, ScriptStack):
            return not stack.calls
        case e.Reading() | e.ScriptEnd():
            return False
        case e.Say() | e.Assign() | e.Choice() | e.Each() | e.Pass():
            return isinstance(stack, ProgramStack) and _is_next_step(stack, entry)
    if not isinstance(entry, _CALLS) or entry.slot is None:
        return True
    if isinstance(stack, ProgramStack) and not _is_next_step(stack, entry):
        return False
    call = stack.calls.get(entry.slot) if stack else None
    match call.phase if call else "new":
        case "running":
            return isinstance(entry, e.ToolResult | e.Interrupted)
        case "directed":
            return isinstance(entry, e.AskHuman | e.ScriptStart)
        case "waiting" if call and isinstance(call.then, Until | RunProgram):
            return isinstance(entry, e.ToolResult)
        case "waiting" if call and call.delegation:
            return isinstance(entry, e.AgentCall | e.AgentResult)
        case "waiting":
            return isinstance(entry, e.Wake)
    return bool(stack) and not (call and call.phase in ("settled", "held"))


def _is_between_calls(stack: Stack | None) -> bool:
    if not isinstance(stack, AgentStack):
        return False
    return bool(stack.working_on) and not (stack.asking or stack.calls)


def _is_next_step(stack: ProgramStack, entry: e.AnyEntry) -> bool:
    step = stack.node.instruction
    if not isinstance(entry, _STEPS.get(type(step), ())):
        return False
    match entry:
        case e.Choice(line=line):
            return line == step.line
        case e.Each():
            return not stack.loop
        case e.Pass(index=index):
            return stack.loop is not None and index == stack.loop.started
    return True
