"""The decider for scripts: each thing that a script asks for becomes an entry, in order."""

from kvist.core.catalog import Catalog, Plan
from kvist.core.decide.calls import decide_call, refusal
from kvist.core.directives import Job, Wait
from kvist.core.entries import (
    AgentCall,
    AnyEntry,
    AskHuman,
    Halt,
    Reading,
    Say,
    ScriptEnd,
    ToolCall,
    ToolResult,
)
from kvist.core.questions import YES_OR_NO
from kvist.core.state import Call, ScriptStack, State
from kvist.errors import BadValueError
from kvist.scripts.requests import Progress, Request
from kvist.values import as_text

_SLEEP = "time.sleep"
_REQUESTS_A_PASS = 200  # so 20,000 calls, questions and readings under the usual budget


def decide_script(state: State, stack: ScriptStack, catalog: Catalog) -> AnyEntry | None:
    # First of all, so that nothing is done for a script that has parted from its log.
    if not (progress := catalog.progress(state, stack)):
        return None
    for slot, call in stack.calls.items():
        if entry := decide_call(state, stack, slot, call, catalog):
            return entry
    return next_request(state, stack, progress, catalog)


def next_request(
    state: State, stack: ScriptStack, progress: Progress, catalog: Catalog
) -> AnyEntry | None:
    id, slot = stack.id, len(stack.requests)
    if slot == len(progress.requests):
        if not (end := progress.ending):
            return None
        values, removed = ({}, ()) if stack.captured else (end.values, end.removed)
        return ScriptEnd(stack=id, values=values, removed=removed, error=end.error, line=end.line)
    kind, line, name, value, limit, fault = progress.requests[slot]
    if kind == "say":
        return Say(stack=id, text=value, line=line, captured=stack.captured)
    if len(stack.calls) >= limit:
        return None
    made = len(stack.answers) + len(stack.calls)
    if made >= state.turns[-1].meter.budget._passes * _REQUESTS_A_PASS:
        reason = (
            f"line {line}: the script stopped after {made:,} calls; a budget of more allows more"
        )
        return Halt(stack=id, status="limit", reason=reason)
    match kind:
        case "clock" | "random":
            return Reading(stack=id, what=kind, line=line)
        case "ask" | "confirm":
            choices = YES_OR_NO if kind == "confirm" else ()
            return AskHuman(stack=id, slot=slot, form="ask", text=value, choices=choices, line=line)
        case "agent":
            return AgentCall(stack=id, slot=slot, job=Job(name, value), line=line)
        case "sleep":
            return ToolResult(stack=id, slot=slot, tool=_SLEEP, then=Wait(value), line=line)
    call = Call(name, value, line=line)
    return (
        refusal(stack, slot, call, fault)
        if fault
        else decide_call(state, stack, slot, call, catalog)
    )


def is_logged(
    state: State, stack: ScriptStack, request: Request, entry: AnyEntry, catalog: Catalog
) -> bool:
    """Whether `entry` is how this request began."""
    kind, _, name, value, *_ = request
    match entry:
        case Say():
            return (kind, value) == ("say", entry.text)
        case Reading():
            return kind == entry.what
        case AskHuman(tool=None):
            return (kind, value) == ("confirm" if entry.choices else "ask", entry.text)
        case AgentCall(job=job) if kind == "tool":  # an agent that is among the tools
            return as_text(value.get("prompt")) == job.prompt
        case AgentCall(job=job):
            return (kind, name, value) == ("agent", job.agent, job.prompt)
        case ToolResult():
            return entry.tool == (_SLEEP if kind == "sleep" else name)
        case ToolCall() | AskHuman() if (kind, name) == ("tool", entry.tool):
            try:  # the log has the arguments as they were fitted to the schema
                plan = value == entry.arguments or catalog.plan(state, stack, name, value)
            except BadValueError:
                return False
            return plan is True or (isinstance(plan, Plan) and plan.arguments == entry.arguments)
    return False
