"""What each entry does to the state. `apply` takes in one, so the state is a fold of the log.

The fold only records. It evaluates no expression and consults no tool or agent, so a log folds to
the same state without the app that wrote it, and under every later version of the deciders.

This file has turns and calls. `agents` has conversations, and `programs` has positions and scopes.
`previews` has what a previewed turn adds, `looks` what its compiler saw, and `trust` who wrote
what. A call goes through the phases of `state.Phase`: usually new, running and settled.

It may import the rest of `core`, except `decide`. Start with `apply`.
"""

from typing import assert_never

from msgspec.structs import replace

from kvist.core import entries as e
from kvist.core.budget import Budget, Meter
from kvist.core.directives import Ask, Delegate, Finish, Job, RunProgram, RunScript, Until, Wait
from kvist.core.fold import agents, looks, previews, programs, trust
from kvist.core.messages import ToolUse, show_call
from kvist.core.questions import split_verdict
from kvist.core.state import (
    AgentStack,
    Call,
    Delegation,
    Outcome,
    ProgramStack,
    Root,
    ScriptStack,
    Stack,
    State,
    Turn,
    owner_of,
)
from kvist.language.instructions import PythonStep
from kvist.scripts.requests import Answer
from kvist.values import from_json_text

_NO_LIMIT = Budget(calls=None)
_EDITED = "The person changed this call before it ran, to "


def apply(state: State, entry: e.AnyEntry) -> None:
    assert entry.seq == state.length + 1, f"it is numbered {entry.seq}"
    for file in entry.files:
        state.files[file.file] = (*state.files.get(file.file, ()), file)
    if not state.preview and isinstance(entry, e.TurnStart) and entry.preview:
        previews.begin(state, entry)
    if state.preview:
        previews.apply(state, state.preview, entry, _record)
    else:
        _record(state, entry)
    state.length, state.time = entry.seq, entry.time


def _record(state: State, entry: e.AnyEntry) -> None:
    if stack := state.active.get(entry.stack):
        state.ready[stack.id] = stack
        if state.trust.turns:
            stack.taint = trust.expose(state, state.taint_of(stack))

    match entry:  # the entries of a tool loop come first, since there are most of them
        case e.AskOracle():
            agents.ask_oracle(state, entry)
        case e.OracleResponse():
            agents.take_response(state, entry)
        case e.ToolCall():
            _start_tool(state, entry)
        case e.ToolResult():
            _take_result(state, entry)
        case e.Interrupted(slot=None) | e.OracleFailure():
            agents.take_failure(state, entry)
        case e.Interrupted():
            _interrupt(state, entry)
        case e.Intercept():
            _intercept(state, entry)
        case e.Wake():
            _wake(state, entry)
        case e.Eval():
            state.eval = entry
        case e.AskHuman():
            _ask_human(state, entry)
        case e.Edit():
            state.edits.append(entry)
        case e.HumanResponse():
            _take_answer(state, entry)
        case e.AgentCall():
            _call_agent(state, entry)
        case e.AgentResult():
            _take_agent_result(state, entry)

        case e.TaskDefinition():
            agents.define_task(state, entry)
        case e.Config():
            agents.log_config(state, entry)
        case e.Configure() | e.OutsideInput():
            agents.steer_from_outside(state, entry)
        case e.MemoryScope():
            state.memory = entry.scope
        case e.Metadata():
            state.metadata = entry.values | state.metadata
        case e.ChatHistory():
            agents.load_history(state, entry)
        case e.Recall():
            agents.recall(state, entry)
        case e.Summary():
            agents.condense(state, entry)
        case e.Correction():
            agents.correct(state, entry)
        case e.TaskResult():
            agents.end_task(state, entry)

        case e.ScopeChange():
            programs.change_scope(state, entry)
        case e.Say() if isinstance(stack, ScriptStack):
            programs.say(state, stack, entry)
        case e.Say() | e.Assign() | e.Choice() | e.Each() | e.Pass() | e.Stop():
            programs.execute(state, entry)

        case e.ScriptStart():
            _start_script(state, entry)
        case e.Reading():
            programs.take_reading(state, entry)
        case e.ScriptEnd():
            _end_script(state, entry)

        case e.TurnStart():
            _start_turn(state, entry)
        case e.Queued():
            state.queue[entry.seq] = entry
            if entry.key:
                state.message_keys[entry.key] = entry.seq
        case e.Halt():
            state.turns[-1].halt = entry
        case e.Resume():
            _resume_turn(state, entry)
        case e.TurnEnd():
            _end_turn(state, entry)
        case e.Look():
            looks.take_look(state, entry)
        case e.Trial():
            looks.take_trial(state, entry)
        case e.Hold() | e.Reuse() | e.Apply() | e.Recheck() | e.Mend():
            raise AssertionError("the turn has no preview")
        case _:
            assert_never(entry)
    if isinstance(stack := state.stacks.get(entry.stack), AgentStack):
        agents.mark_branch_point(stack, entry.seq)


# Calls, which go the same way for programs, scripts and models


def _start_tool(state: State, entry: e.ToolCall) -> None:
    stack, call = _call_of(state, entry)
    if entry.change and not call.attempts:
        _begin_change(state, stack, entry)
    assert call.phase in ("new", "cleared", "doubt"), f"the call is {call.phase}"
    call.tool, call.arguments, call.key = entry.tool, entry.arguments, entry.key
    call.before = call.phase, call.since
    call.phase, call.since = "running", entry.seq
    call.attempts += 1
    call.idempotent = entry.idempotent
    call.untrusted, call.chosen = call.untrusted or entry.untrusted, entry.chosen
    state.in_flight[entry.seq] = entry
    if entry.exclusive:
        state.exclusive = entry.seq


def _intercept(state: State, entry: e.Intercept) -> None:
    _, call = _call_of(state, entry)
    assert call.phase == "new", f"the call is {call.phase}"
    call.tool, call.intercept = entry.tool, entry
    call.arguments = entry.asked if entry.arguments is None else entry.arguments


def _begin_change(state: State, stack: Stack, entry: e.ToolCall) -> None:
    """The call has its defaults and the approver's edits, and its caller asked for neither."""
    assert state.preview
    step = state.preview.steps.get(entry.change) or state.preview.spent[entry.change]
    stack.calls[entry.slot].allowed = True
    if isinstance(stack, ScriptStack) and stack.requests[entry.slot] is entry:
        stack.requests[entry.slot] = replace(entry, arguments=step.hold.arguments)
    if step.change.edited:
        trust.take_edit(state, step.hold.shown or step.hold.arguments, entry.arguments)
        agents.take_edit(stack, entry.slot, _EDITED + show_call(entry.tool, entry.arguments))


def _take_result(state: State, entry: e.ToolResult) -> None:
    stack, call = _call_of(state, entry)
    if call.phase == "waiting" and (question := state.doubt_about(entry.stack, entry.slot)):
        _close_question(state, question, "the tool's own result came after all")
        call.phase = "running"
    _end_attempt(state, call)
    state.spend_time(stack, entry.time, entry.seconds)
    trust.take_result(state, stack, call, entry)
    if entry.canned:
        state.canned.add(entry.canned)
    if entry.note:
        agents.take_note(stack, entry.slot, entry.note)
    for change in entry.changes:
        if isinstance(change, e.StateWrite):
            namespace = state.shared.setdefault(change.namespace, {})
            namespace.update(change.values)
            for key in change.removed:
                del namespace[key]
            trust.write_state(state, stack, call, change)
        elif isinstance(change, e.Handover):
            state.agent_stack(owner_of(stack).id).successor = change.agent
        else:
            is_message = isinstance(change, e.OutsideInput)
            agents.steer(state, change, call.taint or (stack.taint if is_message else ""))
    match entry.then:
        case None:
            if isinstance(stack, AgentStack) and call.phase == "waiting" and entry.error:
                stack.let_off = True
            _settle(state, stack, entry.slot, Outcome(entry.value, entry.error), entry.base)
        case ToolUse():
            _redirect(call, entry.then)
        case Wait(seconds):
            call.phase, call.then = "waiting", entry.then
            state.timers[entry.stack, entry.slot] = entry.time + (0 if state.eval else seconds)
        case Until():
            call.phase, call.then = "waiting", entry.then
        case Ask() | RunScript():
            call.phase, call.then = "directed", entry.then
        case RunProgram(program, scope):
            call.phase, call.then = "waiting", entry.then
            root = call.program = Root(state.turns[-1].meter, caller=stack)
            taint = trust.run_program(state, call, entry.then, entry.seq)
            root.taint = taint or call.taint or stack.taint
            label = str(entry.seq)
            programs.begin(state, label, program, dict(scope), stack.meters, root, root.taint, {})
        case Delegate(jobs, listed, then):
            call.phase, call.delegation = "waiting", Delegation(list(jobs), listed, then)
        case Finish(answer, error):
            if isinstance(owner := owner_of(stack), AgentStack):
                owner.finish = owner.finish or entry.then
            _settle(state, stack, entry.slot, Outcome(answer, error))


def _interrupt(state: State, entry: e.Interrupted) -> None:
    assert entry.slot is not None
    stack = state.active[entry.stack]
    call = stack.calls[entry.slot]
    _end_attempt(state, call)
    state.spend_time(stack, entry.time, entry.seconds)
    if entry.cause == "unstarted":
        call.phase, call.since = call.before
        call.attempts -= 1
        return
    call.phase = "doubt" if call.attempts else "new"
    call.interruption = entry


def _wake(state: State, entry: e.Wake) -> None:
    del state.timers[entry.stack, entry.slot]
    stack, call = _call_of(state, entry)
    assert isinstance(call.then, Wait)
    if call.then.then:
        _redirect(call, call.then.then)
    else:
        _settle(state, stack, entry.slot, Outcome(f"Waited {call.then.seconds:g} seconds."))


def _ask_human(state: State, entry: e.AskHuman) -> None:
    _, call = _call_of(state, entry)
    if entry.tool:
        call.tool, call.arguments = entry.tool, entry.arguments
    call.phase = "waiting"
    state.asked[f"q{entry.seq}"] = entry


def _close_question(state: State, id: str, answer: str) -> e.AskHuman:
    question = state.asked.pop(id)
    state.answers[id] = answer
    if seq := state.cut_off_at(question):  # it has had that id too: see `core.doubts`
        state.answers[f"q{seq}"] = answer
    return question


def _take_answer(state: State, entry: e.HumanResponse) -> None:
    question = _close_question(state, entry.question, entry.text)
    stack, call = _call_of(state, question)
    agents.take_answer(stack, question, entry.text)
    for edit in state.take_edits(entry):
        assert question.form == "approve" and edit.arguments is not None
        if entry.text == "yes":  # a fork may have replaced it
            trust.take_edit(state, call.arguments, edit.arguments)
            call.arguments = edit.arguments
            agents.take_edit(stack, question.slot, _EDITED + show_call(call.tool, edit.arguments))
    if question.form == "ask":
        trust.from_person(state, entry.text)
        if isinstance(call.then, Ask) and (use := call.then.then):
            _redirect(call, ToolUse(use.name, {**use.arguments, "answer": entry.text}))
        else:
            _settle(state, stack, question.slot, Outcome(entry.text))
        return
    match split_verdict(entry.text):
        case "yes" | "retry", _:
            call.phase, call.since, call.allowed = "cleared", entry.seq, True
        case "result", text:
            value = from_json_text(text, "the result")
            trust.take_told_result(state, call, value, entry.seq)
            _settle(state, stack, question.slot, Outcome(value))
        case "error", reason:
            _settle(state, stack, question.slot, Outcome(error=reason))
        case _, reason:
            trust.from_person(state, reason, but=call.arguments)  # it may name what it refuses
            refusal = f"the person refused the call of {call.tool}" + (reason and f": {reason}")
            _settle(state, stack, question.slot, Outcome(error=refusal))


def _call_agent(state: State, entry: e.AgentCall) -> None:
    stack, call = _call_of(state, entry)
    call.phase, call.delegation = "waiting", call.delegation or Delegation([entry.job])
    del call.delegation.queued[0]
    child = agents.assign(state, entry.job, str(entry.seq), stack.meters)
    child.caller, child.taint = (stack, entry.slot), child.taint or call.taint or stack.taint
    call.delegation.results[child.id] = None


def _take_agent_result(state: State, entry: e.AgentResult) -> None:
    stack, call = _call_of(state, entry)
    delegation = call.delegation
    assert delegation
    child, _ = delegation.returned.pop(0)
    call.taint = call.taint or child.taint
    outcome = delegation.results[child.id] = Outcome(entry.value, entry.error)
    results = [result for result in delegation.results.values() if result]
    if delegation.queued or len(results) < len(delegation.results):
        return
    if delegation.then:
        _redirect(call, delegation.then)
        return
    if delegation.listed:
        outcome = Outcome([{"result": v} if e is None else {"error": e} for v, e in results])
    _settle(state, stack, entry.slot, outcome)


def _start_script(state: State, entry: e.ScriptStart) -> None:
    stack, call = _call_of(state, entry)
    assert not isinstance(stack, ScriptStack), "a script cannot run another"
    call.phase, captured = "waiting", isinstance(call.then, RunScript)
    source = call.then if isinstance(stack, AgentStack) or captured else stack.node.instruction
    assert isinstance(source, RunScript | PythonStep)
    # A copy, so that the script starts from the same scope whenever it runs again.
    scope = {} if isinstance(stack, AgentStack) or captured else dict(stack.scope)
    id = f"script#{entry.seq}"
    script = ScriptStack(id, source.code, scope, entry, stack, captured, stack.meters)
    script.taint = call.taint or stack.taint
    state.activate(script)


def _end_script(state: State, entry: e.ScriptEnd) -> None:
    stack = state.script_stack(entry.stack)
    del state.active[stack.id], state.stacks[stack.id], state.ready[stack.id]
    state.mark_ready(stack.caller)
    stack.caller.calls[stack.start.slot].taint = stack.taint
    if isinstance(stack.caller, AgentStack) or stack.captured:
        _settle(state, stack.caller, stack.start.slot, programs.output_of(stack, entry))
    else:
        programs.end_script(state, stack.caller, entry)


def _call_of(
    state: State,
    entry: e.ToolCall
    | e.ToolResult
    | e.Intercept
    | e.Wake
    | e.AskHuman
    | e.AgentCall
    | e.AgentResult
    | e.ScriptStart,
) -> tuple[Stack, Call]:
    """A model's calls are known from its reply, and any other from its first entry."""
    stack = state.active[entry.stack]
    if isinstance(stack, ProgramStack) and not stack.calls:
        stack.calls[0] = Call("", {})
    elif isinstance(stack, ScriptStack) and entry.slot == len(stack.requests):
        stack.calls[entry.slot] = Call("", {}, line=getattr(entry, "line", 0))
        stack.requests.append(entry)
    return stack, stack.calls[entry.slot]


def _end_attempt(state: State, call: Call) -> None:
    """The tool is no longer running."""
    if state.in_flight.pop(call.since, None) and call.since == state.exclusive:
        state.mark_all_ready()  # any of them may wait for shared state, or for a key


def _redirect(call: Call, use: ToolUse) -> None:
    """A tool has passed its call on to another tool."""
    call.tool, call.arguments, call.phase = use.name, use.arguments, "new"
    call.key, call.attempts, call.then, call.delegation = "", 0, None, None
    call.allowed, call.interruption, call.untrusted = False, None, False
    call.intercept = None
    call.hops += 1


def _settle(state: State, stack: Stack, slot: int, outcome: Outcome, base: str = "") -> None:
    """The call has its final outcome. Hand that to whoever made it."""
    call = stack.calls[slot]
    call.phase, call.outcome, call.since = "settled", outcome, state.length + 1
    if isinstance(stack, AgentStack):
        agents.take_results(stack)
        return
    stack.taint = stack.taint or call.taint
    if isinstance(stack, ScriptStack):
        del stack.calls[slot]
        stack.answers[slot] = Answer(*outcome, base)
    else:
        programs.take_outcome(state, stack, outcome)


# Turns


def _start_turn(state: State, entry: e.TurnStart) -> None:
    assert not state.open_turn, "a turn is already open"
    turn = Turn(entry, Meter(entry.budget))
    state.turns.append(turn)
    state.queue.pop(entry.queued, None)
    trust.start_turn(state, entry)
    if entry.usage:
        state.usage += entry.usage
        turn.meter.add(entry.usage, entry.seconds)
    for stack in state.active.values():  # those that were sent a message while no turn was open
        stack.meters = (turn.meter,)
        state.mark_ready(stack)
    if entry.program is not None:
        state.scope.update(entry.parameters)
        state.listings.add(entry.program)
        taint = trust.take_program(state, entry.program, entry.untrusted, entry.seq)
        label, taints = str(entry.seq), state.trust.variables
        programs.begin(state, label, entry.program, state.scope, (turn.meter,), None, taint, taints)
    works: list[Job | e.ProgramBranch] = [*entry.jobs, *entry.branches]
    several = len(works) > 1
    for number, work in enumerate(works, 1):
        label = f"{entry.seq}.{number}" if several else str(entry.seq)
        root = Root(Meter(_NO_LIMIT) if several else turn.meter)
        meters = (turn.meter, root.meter) if several else (turn.meter,)
        if isinstance(work, Job):
            turn.roots[agents.assign(state, work, label, meters).id] = root
        else:
            turn.roots[f"program#{label}"] = root
            state.listings.add(work.program)
            taint = trust.take_program(state, work.program, work.untrusted, entry.seq)
            scope, taints = dict(work.scope), trust.taints_in(state, work.scope)
            programs.begin(state, label, work.program, scope, meters, root, taint, taints)
    if entry.program is None and not turn.roots:
        turn.roots = {id: Root(turn.meter) for id in state.active}


def _resume_turn(state: State, entry: e.Resume) -> None:
    turn = state.turns[-1]
    turn.halt = None
    if entry.budget:
        turn.meter.budget = turn.new_budget = entry.budget
    for stack in state.active.values():
        state.mark_ready(stack)
        if entry.budget:
            stack.meters = (turn.meter,)
        if isinstance(stack, AgentStack) and stack.failure:
            if stack.failure.cause != "overflow":  # that one is never sent again unchanged
                stack.failure = None
            stack.failures = 0


def _end_turn(state: State, entry: e.TurnEnd) -> None:
    assert state.open_turn, "no turn is open"
    turn = state.open_turn
    turn.end = entry
    if turn.refusal is not None:
        _take_refusal(state, turn)
    working = [stack for stack in state.active.values() if isinstance(stack, AgentStack)]
    for script in [stack for stack in state.active.values() if isinstance(stack, ScriptStack)]:
        del state.stacks[script.id]  # it holds all that its calls returned
    for work in (state.active, state.ready, state.in_flight, state.timers, state.asked):
        work.clear()
    for stack in working:
        agents.abandon(stack, entry)
        if stack.inbox:
            state.activate(stack)


def _take_refusal(state: State, turn: Turn) -> None:
    """The pass that made the plan is undone, but its agents are told what they proposed."""
    trust.from_person(state, turn.refusal, but=[change.arguments for change in turn.changes])
    if turn.start.seq in state.trust.turns:
        for stack in (state.agent_stack(job.agent) for job in turn.start.jobs if job.main):
            stack.taint = stack.taint or trust.PLAN
