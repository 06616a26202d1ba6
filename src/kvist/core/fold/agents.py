"""Folds an agent's entries: its tasks, its conversation, its config and its branches."""

from copy import copy

from msgspec.structs import asdict, astuple, replace

from kvist.core.budget import ONE_CALL, Meter
from kvist.core.context import Conversation, Setup
from kvist.core.directives import Finish, Job
from kvist.core.entries import (
    AskHuman,
    AskOracle,
    ChatHistory,
    Config,
    Configure,
    Correction,
    Interrupted,
    OracleFailure,
    OracleResponse,
    OutsideInput,
    Recall,
    Summary,
    TaskDefinition,
    TaskResult,
    TurnEnd,
)
from kvist.core.fold import trust
from kvist.core.messages import Message, ToolUse
from kvist.core.questions import split_verdict
from kvist.core.rewrites import rewritten
from kvist.core.state import (
    AgentStack,
    BranchPoint,
    Call,
    Outcome,
    ScriptStack,
    Stack,
    State,
    owner_of,
)
from kvist.values import as_text

_CUT_OFF = OracleFailure(error="the model's reply was cut off before its end", cause="fault")
_ENOUGH_NOTES = 2000  # characters; a script may make thousands of calls
_DEEDS = {"ask": "answered", "no": "refused", "error": "said that it failed"}


def assign(state: State, job: Job, label: str, meters: tuple[Meter, ...]) -> AgentStack:
    """Give a job to its agent's main stack, or to a new one."""
    stack = _main_stack(state, job.agent) if job.main else None
    stack = stack or AgentStack(f"{job.agent}#{label}", job.agent)
    stack.job, stack.meters, stack.tasks = job, meters, 0
    if job.of:
        _rewind(state, stack, job)
    state.activate(stack)
    return stack


def define_task(state: State, entry: TaskDefinition) -> None:
    stack = state.agent_stack(entry.stack)
    stack.agent = entry.agent
    if stack.job:
        _read_inbox(stack)
    else:  # woken by a message, which is the prompt
        del stack.inbox[0]
        earlier = stack.last_job or Job(entry.agent)
        stack.job = Job(entry.agent, parameters=earlier.lasting_parameters(), under=earlier.setting)
    stack.working_on, stack.job = stack.job, None
    stack.tasks += 1
    stack.corrections, stack.called = 0, ()
    stack.conversation.add_request(entry.prompt)
    if entry.untrusted:
        stack.taint = stack.taint or trust.expose(state, trust.TEMPLATE)
    if entry.budget and not state.turns[-1].new_budget:
        stack.meters += (Meter(entry.budget),)


def load_history(state: State, entry: ChatHistory) -> None:
    stack = _main_stack(state, entry.agent)
    assert not (state.open_turn or stack.conversation.messages), "the conversation has begun"
    for message in entry.messages:
        stack.conversation.add(message)
        for use in message.calls:
            stack.conversation.call_ids.add(use.id)
    stack.taint = trust.take_history(state, entry) or stack.taint


def recall(state: State, entry: Recall) -> None:
    stack = state.agent_stack(entry.stack)
    job = stack.job or stack.working_on
    assert job
    job = replace(job, parameters=job.parameters | {"learnings": entry.text})
    stack.job, stack.working_on = (job, None) if stack.job else (None, job)
    if entry.untrusted:
        taint = trust.from_stranger(state, entry.text, trust.MEMORY, entry.seq)
        stack.taint = stack.taint or taint
    else:
        trust.from_person(state, entry.text)


def log_config(state: State, entry: Config) -> None:
    fields = asdict(entry)
    changed = {name: fields[name] for name in Setup.__struct_fields__ if fields[name] is not None}
    state.setups[entry.agent] = replace(state.setups.get(entry.agent, Setup()), **changed)
    if entry.takes_over:
        _hand_over(state.agent_stack(entry.stack), entry.agent)


def steer_from_outside(state: State, entry: Configure | OutsideInput) -> None:
    if isinstance(entry, OutsideInput):
        trust.from_person(state, entry.text)
    else:
        trust.from_person(state, [entry.instructions, None if entry.untrusted else entry.task])
    steer(state, entry, "")


def steer(state: State, entry: Configure | OutsideInput, taint: str) -> None:
    if isinstance(entry, OutsideInput):
        stack = _addressee(state, entry)
        stack.taint = stack.taint or taint
        stack.inbox.append(entry.text)
        if entry.sender:
            stack.conversation.relayed |= {entry.text}
        if stack.id not in state.active and state.open_turn:
            stack.meters = (state.open_turn.meter,)
        state.activate(stack)
        return
    changed = {name: value for name, value in asdict(entry).items() if value is not None}
    if entry.instructions is None:
        del changed["templated"]
    else:
        state.trust.agents[entry.agent] = taint
    if entry.model is None:
        del changed["lent"]
    state.changes[entry.agent] = replace(state.changes.get(entry.agent, entry), **changed)
    if entry.task is not None:
        _change_task(state, entry.agent, entry.task, taint or trust.TEMPLATE * entry.untrusted)


def condense(state: State, entry: Summary) -> None:
    stack = state.agent_stack(entry.stack)
    _read_inbox(stack)
    messages, skip = stack.conversation.messages, entry.skip
    assert 0 <= skip <= len(messages) and entry.page > 0, "it is out of range"
    assert all(one.role != "tool" for one in messages[skip : skip + 1]), "it splits a round"
    assert all(-1 <= line.of < len(messages) for line in entry.lines), "a line is out of range"
    assert all(line.text or messages[line.of].role == "user" for line in entry.lines)
    stack.conversation.condense(entry)


def ask_oracle(state: State, entry: AskOracle) -> None:
    stack = state.agent_stack(entry.stack)
    assert not stack.asking and not stack.calls, "the agent is not ready for a model call"
    setup = state.setups[stack.agent]
    if setup is not stack.setup:
        stack.refused = stack.refused if setup.has_model_of(stack.setup) else 0
        stack.setup, stack.room = setup, setup.room()
    if state.trust.turns and not stack.taint:
        taint = trust.TEMPLATE if entry.untrusted else state.trust.agents.get(stack.agent, "")
        stack.taint = trust.expose(state, taint)
    _read_inbox(stack)
    stack.conversation.trim(entry.skip, entry.clip, entry.notice)
    stack.asking, stack.failure, stack.finish, stack.called = entry.seq, None, None, ()
    stack.fallback, stack.outage = entry.fallback, stack.outage if entry.fallback else None
    state.in_flight[entry.seq] = entry
    _count_asked(stack, 1)
    last, stack.rewritten = stack.rewritten, None
    if entry.rewrite:  # last of all, since it refers to the request as it would have been
        stack.rewritten = rewritten(stack.request(), last, entry.rewrite)


def take_response(state: State, entry: OracleResponse) -> None:
    stack = _stop_asking(state, entry)
    failures, stack.failures, stack.replied = stack.failures, 0, entry.seq
    if stack.setup.model:
        state.usage += entry.usage or ONE_CALL
        for meter in stack.meters:
            meter.charge(entry.usage)
    if entry.stop == "cut_off":
        stack.failure = _CUT_OFF
        if stack.setup.fallbacks:  # or another model's outage would be retried without end
            stack.failures = failures + (stack.fallback == stack.setup.fallbacks)
    elif entry.stop == "refused":
        stack.finish = Finish(error=f"the model refused: {entry.text or 'it gave no reason'}")
    else:
        uses = tuple(map(_well_formed, entry.calls))
        stack.conversation.add(Message("assistant", entry.text, uses, extras=entry.extras))
        for slot, use in enumerate(entry.calls):
            stack.conversation.call_ids.add(use.id)
            stack.calls[slot] = Call(use.name, use.arguments)
        if not uses and entry.stop == "complete":
            stack.finish = Finish(entry.text)


def take_failure(state: State, entry: OracleFailure | Interrupted) -> None:
    stack = _stop_asking(state, entry)
    if isinstance(entry, OracleFailure) and entry.usage:
        state.usage += entry.usage
        for meter in stack.meters:
            meter.charge(entry.usage)
    else:
        _count_asked(stack, -1)
    if isinstance(entry, OracleFailure):
        stack.failure = entry
        if entry.cause == "overflow":
            stack.refused = stack.conversation.weight
        else:
            stack.failures += stack.fallback == stack.setup.fallbacks
            stack.outage = entry if entry.cause == "outage" else stack.outage


def take_note(stack: Stack, slot: int, note: str) -> None:
    call = _models_call(stack, slot)
    if note not in call.note and len(call.note) < _ENOUGH_NOTES:
        call.note += f"\n\n{note}"


def take_edit(stack: Stack, slot: int, note: str) -> None:
    take_note(stack, slot, note)
    if note in (call := _models_call(stack, slot)).note:
        call.said += (("edited it", note),)


def take_answer(stack: Stack, question: AskHuman, text: str) -> None:
    """Note the person's words, so that they outlive the result that has them."""
    word, reason = ("ask", text) if question.form == "ask" else split_verdict(text)
    if word in _DEEDS and isinstance(owner_of(stack), AgentStack):
        _models_call(stack, question.slot).said += ((_DEEDS[word], reason),)


def _models_call(stack: Stack, slot: int) -> Call:
    """What happens inside a script goes with the call that ran the script."""
    if isinstance(stack, ScriptStack):
        return stack.caller.calls[stack.start.slot]
    return stack.calls[slot]


def _with_note(call: Call) -> Outcome:
    value, error = call.outcome
    if not call.note:
        return call.outcome
    return (
        Outcome(as_text(value) + call.note) if error is None else Outcome(error=error + call.note)
    )


def take_results(stack: AgentStack) -> None:
    """Once every call of a reply is settled, their results join the conversation in call order."""
    if all(call.phase == "settled" for call in stack.calls.values()):
        uses = stack.conversation.messages[-1].calls
        said = [call.said for call in stack.calls.values()]
        stack.conversation.add_results([_with_note(call) for call in stack.calls.values()], said)
        stack.called = (*(use.name for use in uses), *(c.tool for c in stack.calls.values()))
        for call in stack.calls.values():  # only now, since its other calls were written before
            stack.taint = stack.taint or call.taint
        stack.calls.clear()
        if stack.successor:
            _hand_over(stack, stack.successor)


def _hand_over(stack: AgentStack, agent: str) -> None:
    if stack.working_on:
        stack.agent, stack.successor, stack.called = agent, "", ()
        stack.working_on = replace(stack.working_on, agent=agent)


def correct(state: State, entry: Correction) -> None:
    stack = state.agent_stack(entry.stack)
    stack.conversation.add(Message("user", entry.text))
    stack.corrections += 1
    stack.finish = None


def end_task(state: State, entry: TaskResult) -> None:
    stack = state.agent_stack(entry.stack)
    answer = stack.finish.answer if stack.finish else entry.value
    stack.job, stack.working_on, stack.finish, stack.failure = entry.then, None, None, None
    if entry.then:
        return
    _come_to_rest(stack)
    if not stack.inbox:
        del state.active[stack.id], state.ready[stack.id]
    outcome, turn = Outcome(entry.value, entry.error), state.turns[-1]
    if stack.caller:
        (caller, slot), stack.caller = stack.caller, None
        delegation = caller.calls[slot].delegation
        assert delegation
        delegation.returned.append((stack, outcome))
        state.mark_ready(caller)
    elif root := turn.roots.get(stack.id):
        if root.outcome.error is None:  # the answer to a later message does not erase a failure
            root.outcome, root.agent, root.entry = outcome, stack.agent, entry.seq
            root.answer = answer
    elif entry.error is not None:
        turn.unheard.append(f"{stack.agent}, woken by a message: {entry.error}")


def abandon(stack: AgentStack, end: TurnEnd) -> None:
    """The turn has ended. Open calls get a result, so that the conversation can go on later."""
    for call in stack.calls.values():
        if call.phase != "settled":
            fate = "its outcome is unknown" if call.attempts else "it did not run"
            call.phase, call.since = "settled", end.seq
            call.outcome = Outcome(error=f"The call was cancelled (turn {end.status}); {fate}.")
    if stack.calls:
        take_results(stack)
    _come_to_rest(stack)
    if end.status == "cancelled":  # so that the messages wake no one
        _read_inbox(stack)
    stack.job = stack.working_on = stack.finish = stack.failure = stack.caller = None
    stack.asking = stack.failures = 0


def _come_to_rest(stack: AgentStack) -> None:
    stack.tasks = 0
    messages = stack.conversation.messages
    if not stack.setup.model and messages and messages[-1].role == "user":
        # A function is given all that follows its last answer, and must not get this again.
        stack.conversation.add(Message("assistant", "(no answer)"))


def _main_stack(state: State, agent: str) -> AgentStack:
    if state.preview and agent not in state.preview.saved and agent not in state.active:
        older = state.agent_stack(agent) if agent in state.stacks else None
        state.preview.saved[agent] = older and copied(older)
    if agent not in state.stacks:
        state.stacks[agent] = AgentStack(agent, agent)
    return state.agent_stack(agent)


def copied(idle: AgentStack) -> AgentStack:
    twin = copy(idle)
    twin.conversation, twin.calls = idle.conversation.copied(), {}
    twin.inbox, twin.branch_points = idle.inbox.copy(), idle.branch_points.copy()
    return twin


def _addressee(state: State, message: OutsideInput) -> AgentStack:
    """For an agent's name: its main stack if that is at work, or else where it is, or began."""
    name = message.agent
    if message.sender and name not in state.active:
        for id in (*state.active, *state.turns[-1].roots):
            stack = state.stacks.get(id)
            if isinstance(stack, AgentStack) and stack.agent == name and id != message.sender:
                return stack
    return _main_stack(state, name)


def _change_task(state: State, agent: str, prompt: str, taint: str) -> None:
    working = state.working(agent)
    for stack in working or [_main_stack(state, agent)]:
        stack.taint = stack.taint or taint
    for stack in working:
        stack.conversation.replace_request(prompt)
    if not working:
        _main_stack(state, agent).conversation.add_request(prompt)


def _read_inbox(stack: AgentStack) -> None:
    if stack.inbox:
        stack.conversation.add_inbox(stack.inbox)
        stack.inbox.clear()


def _stop_asking(state: State, entry: OracleResponse | OracleFailure | Interrupted) -> AgentStack:
    stack = state.agent_stack(entry.stack)
    del state.in_flight[stack.asking]
    stack.asking = 0
    state.spend_time(stack, entry.time, entry.seconds)
    return stack


def _count_asked(stack: AgentStack, calls: int) -> None:
    if stack.setup.model:
        for meter in stack.meters:
            meter.asked += calls


def _well_formed(use: ToolUse) -> ToolUse:
    """Providers refuse a conversation with malformed arguments. The call's result quotes them."""
    return use if isinstance(use.arguments, dict) else replace(use, arguments={})


_BRANCHED = Outcome("No result: the conversation branched here, and this is one of the branches.")


def mark_branch_point(stack: AgentStack, seq: int) -> None:
    """A list of messages is only ever appended to, so its length tells what it was."""
    messages, calls = stack.conversation.messages, tuple(stack.calls.values())
    job = stack.working_on or stack.last_job
    inbox, words, summary = tuple(stack.inbox), stack.conversation.words, stack.conversation.summary
    stack.branch_points.append(
        BranchPoint(seq, messages, len(messages), calls, job, inbox, stack.taint, words, summary)
    )


def _rewind(state: State, stack: AgentStack, job: Job) -> None:
    """Start `stack` on a branch: with what `job.of` had seen by entry `job.at`, and no more."""
    source = state.agent_stack(job.of)
    conversation = Conversation(call_ids=source.conversation.call_ids.copy())
    taints = [stack.taint if stack.inbox else "", *trust.taints_in(state, job.parameters).values()]
    # From the end, since a snapshot has only the latest.
    if then := next((one for one in reversed(source.branch_points) if one.seq <= job.at), None):
        _, messages, length, calls, then_working_on, inbox, taint, words, summary = astuple(then)
        taints.append(taint)
        for number, message in enumerate(messages[:length]):
            conversation.add(message, words.get(number))
        if summary:
            conversation.condense(summary)
        if calls:
            known = [call.phase == "settled" and call.since <= job.at for call in calls]
            pairs = list(zip(calls, known, strict=True))
            taints += [call.taint for call, has in pairs if has]
            conversation.add_results(
                [_with_note(call) if has else _BRANCHED for call, has in pairs],
                [call.said if has else () for call, has in pairs],
            )
        if then_working_on:  # instructions may be a template of the task's parameters
            parameters = then_working_on.parameters | job.parameters
            under = then_working_on.setting if then_working_on.agent == job.agent else ""
            stack.job = replace(job, parameters=parameters, under=under)
        stack.inbox[:0] = inbox
    stack.conversation, stack.taint = conversation, max(taints)
