"""Folding the life of a call, which is the same for programs and for models."""

from kvist.core.conversation import ToolUse
from kvist.core.directives import Ask, Delegate, Finish, RunScript, Until, Wait
from kvist.core.entries import (
    AgentCall,
    AgentResult,
    AskHuman,
    Handover,
    HumanResponse,
    Interrupted,
    ScriptEnd,
    ScriptStart,
    StateWrite,
    ToolCall,
    ToolResult,
    Wake,
)
from kvist.core.fold import agents, programs, scripts
from kvist.core.questions import split_verdict
from kvist.core.state import (
    AgentStack,
    Call,
    Delegation,
    Outcome,
    ProgramStack,
    ScriptStack,
    Stack,
    State,
    owner_of,
)
from kvist.language.program import PythonStep
from kvist.scripts.requests import Answer
from kvist.values import from_json_text


def start_tool(state: State, entry: ToolCall) -> None:
    _, call = _call_of(state, entry)
    assert call.phase in ("new", "cleared", "doubt"), f"the call is {call.phase}"
    call.tool, call.arguments, call.key = entry.tool, entry.arguments, entry.key
    call.phase, call.since = "running", entry.seq
    call.attempts += 1
    state.in_flight[entry.seq] = entry
    if entry.exclusive:
        state.exclusive = entry.seq


def take_result(state: State, entry: ToolResult) -> None:
    stack, call = _call_of(state, entry)
    _land(state, call)
    state.spend_time(stack, entry.time, entry.seconds)
    for change in entry.changes:
        if isinstance(change, StateWrite):
            namespace = state.shared.setdefault(change.namespace, {})
            namespace.update(change.values)
            for key in change.removed:
                del namespace[key]
        elif isinstance(change, Handover):
            state.agent_stack(owner_of(stack).id).successor = change.agent
        else:
            agents.steer(state, change)
    match entry.then:
        case None:
            if isinstance(stack, AgentStack) and call.phase == "waiting" and entry.error:
                stack.let_off = True
            _settle(state, stack, entry.slot, Outcome(entry.value, entry.error), entry.base)
        case ToolUse():
            _hop(call, entry.then)
        case Wait(seconds):
            call.phase, call.then = "waiting", entry.then
            state.timers[entry.stack, entry.slot] = entry.time + seconds
        case Until():
            call.phase, call.then = "waiting", entry.then
        case Ask() | RunScript():
            call.phase, call.then = "directed", entry.then
        case Delegate(jobs, listed, then):
            call.phase, call.delegation = "waiting", Delegation(list(jobs), listed, then)
        case Finish(answer, error):
            if isinstance(owner := owner_of(stack), AgentStack):
                owner.finish = owner.finish or entry.then
            _settle(state, stack, entry.slot, Outcome(answer, error))


def interrupt(state: State, entry: Interrupted) -> None:
    assert entry.slot is not None
    stack = state.active[entry.stack]
    call = stack.calls[entry.slot]
    _land(state, call)
    state.spend_time(stack, entry.time, entry.seconds)
    call.phase = "doubt" if call.attempts else "new"
    call.interruption = entry


def wake(state: State, entry: Wake) -> None:
    del state.timers[entry.stack, entry.slot]
    stack, call = _call_of(state, entry)
    assert isinstance(call.then, Wait)
    if call.then.then:
        _hop(call, call.then.then)
    else:
        _settle(state, stack, entry.slot, Outcome(f"Waited {call.then.seconds:g} seconds."))


def ask_human(state: State, entry: AskHuman) -> None:
    _, call = _call_of(state, entry)
    if entry.tool:
        call.tool, call.arguments = entry.tool, entry.arguments
    call.phase = "waiting"
    state.asked[f"q{entry.seq}"] = entry


def take_answer(state: State, entry: HumanResponse) -> None:
    question = state.asked.pop(entry.question)
    state.answers[entry.question] = entry.text
    stack, call = _call_of(state, question)
    if question.form == "ask":
        if isinstance(call.then, Ask) and (use := call.then.then):
            _hop(call, ToolUse(use.name, {**use.arguments, "answer": entry.text}))
        else:
            _settle(state, stack, question.slot, Outcome(entry.text))
        return
    match split_verdict(entry.text):
        case "yes" | "retry", _:
            call.phase, call.since = "cleared", entry.seq
        case "result", value:
            _settle(state, stack, question.slot, Outcome(from_json_text(value, "the result")))
        case "error", reason:
            _settle(state, stack, question.slot, Outcome(error=reason))
        case _, reason:
            refusal = f"the person refused the call of {call.tool}" + (reason and f": {reason}")
            _settle(state, stack, question.slot, Outcome(error=refusal))


def call_agent(state: State, entry: AgentCall) -> None:
    stack, call = _call_of(state, entry)
    call.phase, call.delegation = "waiting", call.delegation or Delegation([entry.job])
    del call.delegation.queued[0]
    child = agents.assign(state, entry.job, str(entry.seq), stack.meters)
    child.caller = stack, entry.slot
    call.delegation.results[child.id] = None


def take_agent_result(state: State, entry: AgentResult) -> None:
    stack, call = _call_of(state, entry)
    delegation = call.delegation
    assert delegation
    child, _ = delegation.returned.pop(0)
    outcome = delegation.results[child.id] = Outcome(entry.value, entry.error)
    results = [result for result in delegation.results.values() if result]
    if delegation.queued or len(results) < len(delegation.results):
        return
    if delegation.then:
        _hop(call, delegation.then)
        return
    if delegation.listed:
        outcome = Outcome([{"result": v} if e is None else {"error": e} for v, e in results])
    _settle(state, stack, entry.slot, outcome)


def start_script(state: State, entry: ScriptStart) -> None:
    stack, call = _call_of(state, entry)
    assert not isinstance(stack, ScriptStack), "a script cannot run another"
    call.phase, captured = "waiting", isinstance(call.then, RunScript)
    source = call.then if isinstance(stack, AgentStack) or captured else stack.node.instruction
    assert isinstance(source, RunScript | PythonStep)
    # A copy, so that the script starts from the same scope whenever it runs again.
    scope = {} if isinstance(stack, AgentStack) or captured else dict(stack.scope)
    id = f"script#{entry.seq}"
    state.activate(ScriptStack(id, source.code, scope, entry, stack, captured, stack.meters))


def end_script(state: State, entry: ScriptEnd) -> None:
    stack = state.script_stack(entry.stack)
    del state.active[stack.id], state.stacks[stack.id], state.stirred[stack.id]
    state.stir(stack.caller)
    if isinstance(stack.caller, AgentStack) or stack.captured:
        _settle(state, stack.caller, stack.start.slot, scripts.output_of(stack, entry))
    else:
        programs.end_script(state, stack.caller, entry)


def _call_of(
    state: State,
    entry: ToolCall | ToolResult | Wake | AskHuman | AgentCall | AgentResult | ScriptStart,
) -> tuple[Stack, Call]:
    """A model's calls are known from its reply, and any other from its first entry."""
    stack = state.active[entry.stack]
    if isinstance(stack, ProgramStack) and not stack.calls:
        stack.calls[0] = Call("", {})
    elif isinstance(stack, ScriptStack) and entry.slot == len(stack.requests):
        stack.calls[entry.slot] = Call("", {}, line=getattr(entry, "line", 0))
        stack.requests.append(entry)
    return stack, stack.calls[entry.slot]


def _land(state: State, call: Call) -> None:
    if state.in_flight.pop(call.since, None) and call.since == state.exclusive:
        state.stir_all()  # any of them may be waiting for its turn at shared state, or for a key


def _hop(call: Call, use: ToolUse) -> None:
    call.tool, call.arguments, call.phase = use.name, use.arguments, "new"
    call.key, call.attempts, call.then, call.delegation = "", 0, None, None
    call.hops += 1


def _settle(state: State, stack: Stack, slot: int, outcome: Outcome, base: str = "") -> None:
    call = stack.calls[slot]
    call.phase, call.outcome, call.since = "settled", outcome, state.length + 1
    if isinstance(stack, AgentStack):
        agents.take_results(stack)
    elif isinstance(stack, ScriptStack):
        del stack.calls[slot]
        stack.answers[slot] = Answer(*outcome, base)
    else:
        programs.take_outcome(state, stack, outcome)
