"""The one way to call a tool, ask a person or call an agent."""

from msgspec.structs import replace

from kvist.core.catalog import Catalog, Plan
from kvist.core.directives import Ask, Job, RunScript, Until
from kvist.core.entries import (
    AgentCall,
    AgentResult,
    AnyEntry,
    AskHuman,
    Halt,
    ScriptStart,
    ToolCall,
    ToolResult,
)
from kvist.core.questions import DOUBT_CHOICES, YES_OR_NO, show_call
from kvist.core.state import AgentStack, Call, ScriptStack, Stack, State
from kvist.errors import BadValueError
from kvist.values import Json, as_text, from_json_text

# An idempotent tool that takes its process down would otherwise do so at every resume.
_UNASKED_ATTEMPTS = 10


def decide_call(
    state: State, stack: Stack, slot: int, call: Call, catalog: Catalog
) -> AnyEntry | None:
    match call.phase, call.then:
        case "new" | "cleared" | "doubt", _:
            return _attempt(state, stack, slot, call, catalog)
        case "directed", Ask(text, choices):
            return AskHuman(
                stack=stack.id,
                slot=slot,
                form="ask",
                text=text,
                choices=tuple(choices or ()),
                tool=call.tool,
                arguments=call.arguments,
                line=call.line,
            )
        case "directed", RunScript():
            return ScriptStart(stack=stack.id, slot=slot)
        case "waiting", Until(namespace, key) if key in state.shared.get(namespace, ()):
            value = state.shared[namespace][key]
            return ToolResult(stack=stack.id, slot=slot, tool=call.tool, value=value)
        case "waiting", Until() if isinstance(stack, AgentStack) and stack.inbox:
            note = "The key is not set yet, but a message came."
            return ToolResult(stack=stack.id, slot=slot, tool=call.tool, value=note)
        case "waiting", _ if delegation := call.delegation:
            if delegation.queued:
                return AgentCall(stack=stack.id, slot=slot, job=delegation.queued[0])
            for child, (value, error) in delegation.returned[:1]:
                return AgentResult(
                    stack=stack.id, slot=slot, agent=child.agent, value=value, error=error
                )
    return None


def loop_limit(state: State, stack: Stack, passes: int, what: str, scale: int = 1) -> Halt | None:
    if passes < state.turns[-1].meter.budget._passes * scale:
        return None
    reason = f"{what} stopped after {passes} passes; a budget of more calls allows more"
    return Halt(stack=stack.id, status="limit", reason=reason)


def refusal(stack: Stack, slot: int, call: Call, error: str) -> ToolResult:
    return ToolResult(stack=stack.id, slot=slot, tool=call.tool, error=error, line=call.line)


def _attempt(
    state: State, stack: Stack, slot: int, call: Call, catalog: Catalog
) -> AnyEntry | None:
    exclusive = catalog.takes_state(state, stack, call.tool)
    if exclusive and state.exclusive in state.in_flight:
        return None
    try:
        plan = catalog.plan(state, stack, call.tool, _as_object(call.arguments))
    except BadValueError as error:
        base = "TypeError" if isinstance(stack, ScriptStack) else ""
        return replace(refusal(stack, slot, call, str(error)), base=base)
    if isinstance(plan, Job):
        return AgentCall(stack=stack.id, slot=slot, job=plan, line=call.line)
    if plan.hidden and not call.hops:
        return refusal(stack, slot, call, f"there is no tool {call.tool!r}")
    if call.hops and (halt := loop_limit(state, stack, call.hops, "a chain of tool calls")):
        return halt
    if call.phase == "new" and plan.approve:
        return _question(stack, slot, call, plan)
    if call.phase == "doubt" and not _safe_to_repeat(call, plan):
        return _question(stack, slot, call, plan)
    for meter in stack.meters:
        if reason := meter.out_of_time():
            return Halt(stack=stack.id, status="limit", reason=reason)
    return ToolCall(
        stack=stack.id,
        slot=slot,
        tool=call.tool,
        arguments=plan.arguments,
        key=call.key,
        exclusive=exclusive,
        line=call.line,
    )


def _safe_to_repeat(call: Call, plan: Plan) -> bool:
    assert call.interruption
    retrying = call.interruption.cause in ("error", "timeout")  # the driver keeps to `retries`
    return plan.idempotent and (retrying or call.attempts < _UNASKED_ATTEMPTS)


def _question(stack: Stack, slot: int, call: Call, plan: Plan) -> AskHuman:
    shown = show_call(call.tool, plan.arguments)
    doubt = call.interruption if call.phase == "doubt" else None
    return AskHuman(
        stack=stack.id,
        slot=slot,
        form="doubt" if doubt else "approve",
        text=f"The outcome of {shown} is unknown: {doubt.detail}." if doubt else f"Allow {shown}?",
        choices=DOUBT_CHOICES if doubt else YES_OR_NO,
        tool=call.tool,
        arguments=plan.arguments,
        line=call.line,
    )


def _as_object(arguments: Json) -> Json:
    if isinstance(arguments, dict):
        return arguments
    sent = as_text(arguments)
    try:
        from_json_text(sent, "it")
        fault = "it is another kind of JSON value"
    except BadValueError as error:
        fault = str(error)
    raise BadValueError(f"the arguments must be one JSON object, but {fault}: {sent[:500]}")
