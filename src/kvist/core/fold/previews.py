"""Folds a previewed turn: what is held, approved and made, and the way back to an earlier point.

`core.previews` explains the passes. The log only grows, so a pass is undone in the state alone: it
goes back to how it was before the turn, and takes in again the entries that still count. For that,
`Preview.timeline` has the turn as the rest of the fold knows it, with each `Hold` and `Reuse`
spelt out as the entries that it stands for.
"""

from collections.abc import Callable
from copy import copy
from typing import TypeAlias

from msgspec.structs import replace

from kvist.core import entries as e
from kvist.core.budget import Meter
from kvist.core.changes import ChangeStatus
from kvist.core.directives import Wait
from kvist.core.fold import agents
from kvist.core.messages import Message, show_call
from kvist.core.questions import CANCELLED_IN_FLIGHT, split_verdict
from kvist.core.reuse import change_key, key_of, model_key, place_of, question_key, summary_for
from kvist.core.state import AgentStack, Exchange, Pass, Preview, State, Step
from kvist.scripts.requests import HELD, STAND_IN, STRUCK_OUT

Record: TypeAlias = Callable[[State, e.AnyEntry], None]

_WAITING_WEIGHT = 10  # of a timer or a repeated change, in a loop that may wait for a held change
_MODEL = -1  # the slot of a model call
_STRUCK = "the person refused the call of {}: it was struck out of the plan"
_REFUSED_CALLS = 50


def begin(state: State, start: e.TurnStart) -> None:
    shared = {name: dict(values) for name, values in state.shared.items()}
    before = State(
        scope=dict(state.scope),
        shared=shared,
        setups=dict(state.setups),
        changes=dict(state.changes),
        active=dict(state.active),
    )
    preview = state.preview = Preview(before, checkpoint=start.seq)
    preview.saved = {id: agents.copied(state.agent_stack(id)) for id in state.active}


def apply(state: State, preview: Preview, entry: e.AnyEntry, record: Record) -> None:
    def keep(*entries: e.AnyEntry) -> None:
        for one in entries:
            record(state, one)
            preview.timeline.append(one)

    match entry:
        case e.Hold():
            _hold(state, preview, entry, keep)
        case e.Reuse():
            _reuse(state, preview, entry, keep)
        case e.Say() if entry.of:
            _show(state, preview, entry)
        case e.AskHuman(form="plan"):
            _propose(state, preview, entry, record)
        case e.HumanResponse() if entry.question == preview.question:
            _take_verdict(state, preview, entry)
        case e.Apply():
            assert preview.current.held_after, "nothing is held"
            _rewind(state, preview, preview.current.held_after, record)
            preview.stage = "apply"
        case e.Recheck():
            _recheck(state, preview, entry, record)
        case e.Halt(mendable=True):
            preview.failures.append((state.turns[-1].start.program or "", entry.reason))
            _rewind(state, preview, preview.checkpoint, record)
            record(state, entry)
        case e.Mend():
            _mend(state, preview, entry, record)
        case e.Eval():
            record(state, entry)
        case e.TurnEnd():
            _end(state, preview, entry, record)
        case e.Halt() | e.Edit() | e.Metadata() | e.Queued() | e.Look() | e.Trial():
            record(state, entry)
        case _:
            _follow(state, preview, entry, keep, record)


# What a pass does


def _hold(state: State, preview: Preview, hold: e.Hold, keep: Callable[..., None]) -> None:
    place = {"seq": hold.seq, "time": hold.time, "stack": hold.stack}
    call = e.ToolCall(slot=hold.slot, tool=hold.tool, arguments=hold.arguments, line=hold.line)
    result = e.ToolResult(slot=hold.slot, tool=hold.tool, base="" if hold.struck else HELD)
    if hold.use == "printed":
        result = replace(result, value=STRUCK_OUT if hold.struck else STAND_IN, base=HELD)
    if hold.struck:
        _set_status(_spend(preview, hold.struck), "struck")
        preview.checkpoint = hold.seq
        if hold.use == "needed":
            result = replace(result, error=_STRUCK.format(hold.tool))
        else:
            result = replace(result, note=_STRUCK.format(show_call(hold.tool, hold.arguments)))
        keep(replace(call, **place), replace(result, **place))
        return

    assert not preview.running, "a change is still running"
    current = preview.current
    current.held_after = current.held_after or hold.seq - 1
    current.holds.append(hold)
    current.is_unsure |= hold.exclusive or (hold.use == "printed" and hold.line > 0)
    if _is_repeat(current, change_key(hold)):
        _note_waiting(current)
    current.repeats[change_key(hold)] += 1
    # So that a loop of one change, again and again, gets plans that double in length.
    if current.repeats[change_key(hold)] <= preview.repeats[change_key(hold)]:
        _note_progress(current)
    keep(replace(call, **place))
    if hold.use == "needed":
        del state.in_flight[hold.seq]
        state.active[hold.stack].calls[hold.slot].phase = "held"
    else:
        keep(replace(result, **place))


def _reuse(state: State, preview: Preview, entry: e.Reuse, keep: Callable[..., None]) -> None:
    exchange = _take(preview, preview.exchanges[entry.of], entry.seq)
    if isinstance(exchange.intent, e.Reading):
        preview.current.has_looked = True
    fields = {"seq": entry.seq, "time": entry.time, "stack": entry.stack, "slot": entry.slot}
    fields |= {"line": entry.line, "question": f"q{entry.seq}", "seconds": 0.0}
    meter, usage = state.turns[-1].meter, state.usage
    spent = copy(meter)
    if summary := summary_for(exchange, state.active[entry.stack]):
        keep(replace(summary, seq=entry.seq, time=entry.time, stack=entry.stack))
    for one in exchange.intent, *exchange.replies:
        keep(replace(one, **{name: fields[name] for name in fields if hasattr(one, name)}))
    state.usage = usage
    _restore(meter, spent)


def _show(state: State, preview: Preview, entry: e.Say) -> None:
    if preview.current.held_after and entry.of > preview.checkpoint:  # only as part of a preview
        preview.current.shown = entry.of
        return
    held = preview.unsaid.pop(entry.of)
    preview.exchanges[held.seq] = Exchange(key_of("say", held.text), held, (), held.seq, True)
    state.turns[-1].said = entry.text


def _follow(
    state: State, preview: Preview, entry: e.AnyEntry, keep: Callable[..., None], record: Record
) -> None:
    """Any entry that a turn without a preview has too."""
    asked = state.asked[entry.question] if isinstance(entry, e.HumanResponse) else entry
    slot = getattr(asked, "slot", None)
    place = entry.stack, _MODEL if slot is None else slot
    if isinstance(entry, e.ToolCall) and entry.change and place not in preview.running:
        preview.running[place] = _spend(preview, entry.change)
    edits = (
        state.edits[-entry.edits :] if isinstance(entry, e.HumanResponse) and entry.edits else []
    )
    preview.timeline += edits
    keep(entry)

    if step := preview.running.get(place):
        _follow_change(state, preview, entry, step, place)
    elif isinstance(entry, e.Say) and entry.held:
        if earlier := preview.unused.get(key_of("say", entry.text)):  # it was shown in that pass
            _take(preview, earlier[0], entry.seq)
        else:
            preview.unsaid[entry.seq] = entry
    elif isinstance(entry, e.Wake) and not preview.current.held_after:
        preview.checkpoint = entry.seq
    else:
        _note_exchange(state, preview, entry, place, edits)
        _note_read(preview.current, entry)

    is_timer = isinstance(entry, e.ToolResult) and isinstance(entry.then, Wait)
    if is_timer and not step and preview.is_holding and not preview.running:
        preview.current.held_after = preview.current.held_after or entry.seq
        _note_waiting(preview.current)
        record(state, e.Wake(seq=entry.seq, time=entry.time, stack=place[0], slot=place[1]))


def _follow_change(
    state: State, preview: Preview, entry: e.AnyEntry, step: Step, place: tuple[str, int]
) -> None:
    """No rewind goes back past an entry about a change that is being made."""
    preview.checkpoint = entry.seq
    match entry:
        case e.ToolCall():
            _set_status(step, "unknown")
            return
        case e.Interrupted() if not state.active[entry.stack].calls[place[1]].attempts:
            _set_status(step, "approved")
            return
        case e.ToolResult(error=None) | e.ToolResult(withheld=True):
            _set_status(step, "made")
        case e.ToolResult():
            _set_status(step, "unknown" if entry.error == CANCELLED_IN_FLIGHT else "failed")
        case e.HumanResponse() if (word := split_verdict(entry.text)[0]) != "retry":
            _set_status(step, "made" if word == "result" else "failed")
        case _:
            return
    del preview.running[place]
    if not preview.running:
        state.mark_all_ready()  # any of them may have waited to hold a change


def _note_exchange(
    state: State, preview: Preview, entry: e.AnyEntry, place: tuple[str, int], edits: list[e.Edit]
) -> None:
    """Keep what a later pass may reuse."""
    prompt = summary = None
    match entry:
        case e.AskOracle():
            stack = state.agent_stack(entry.stack)
            messages = stack.conversation.messages
            key, prompt = model_key(stack.agent, messages), (stack.setup, messages, len(messages))
            summary = stack.conversation.summary
        case e.AskHuman(form="ask" | "approve"):
            key = question_key(entry)
        case e.Reading():
            key = key_of(entry.what)
        case e.ToolCall():
            key = key_of("tool", entry.tool, entry.arguments)
        case e.OracleResponse() | e.HumanResponse() | e.ToolResult():
            exchange = preview.awaited.pop(place, None)
            if exchange and getattr(entry, "stop", "") != "cut_off":
                exchange.replies, exchange.is_whole = (*edits, entry), True
            return
        case e.AskHuman():  # a call in doubt
            preview.awaited.pop(place, None)
            return
        case _:
            return
    is_whole, where = isinstance(entry, e.Reading), place_of(state.active[entry.stack])
    exchange = Exchange(key, entry, where, entry.seq, is_whole, prompt, summary=summary)
    preview.exchanges[entry.seq] = exchange
    if not is_whole:
        preview.awaited[place] = exchange


def _take(preview: Preview, exchange: Exchange, seq: int) -> Exchange:
    preview.unused[exchange.key].remove(exchange)
    exchange.used_at = seq
    return exchange


# Loops that wait for a held change. The preview would never see it, and so never end.


def _note_read(current: Pass, entry: e.AnyEntry) -> None:
    match entry:
        case e.ToolCall() if _is_repeat(current, key_of(entry.tool, entry.arguments)):
            current.has_looked = True
            current.idle += bool(current.held_after)
        case e.Reading():
            current.has_looked = True
        case e.ToolResult(then=None) if current.held_after:
            current.is_provisional = current.is_unsure = True


def _is_repeat(current: Pass, call: bytes) -> bool:
    if call in current.seen:
        return True
    current.seen.add(call)
    _note_progress(current)
    return False


def _note_progress(current: Pass) -> None:
    current.idle, current.useful = 0, len(current.holds)


def _note_waiting(current: Pass) -> None:
    current.idle += _WAITING_WEIGHT * current.has_looked
    current.has_looked = False


# Plans


def _propose(state: State, preview: Preview, entry: e.AskHuman, record: Record) -> None:
    holds = preview.current.holds[: len(entry.changes)]
    pairs = zip(holds, entry.changes, strict=True)
    preview.steps = {hold.seq: Step(hold, change) for hold, change in pairs}
    preview.unspent = {}
    for step in preview.steps.values():
        preview.unspent.setdefault(change_key(step.hold), []).append(step)
    _rewind(state, preview, preview.checkpoint, record)
    preview.question, preview.approved_at, preview.stage = f"q{entry.seq}", 0, "check"
    state.asked[preview.question] = entry


def _take_verdict(state: State, preview: Preview, entry: e.HumanResponse) -> None:
    del state.asked[entry.question]
    state.answers[entry.question], preview.question = entry.text, ""
    edits = {edit.change: edit for edit in state.take_edits(entry)}
    word, reason = split_verdict(entry.text)
    if word != "yes":
        preview.refusal = reason
        return
    preview.approved_at = entry.seq
    for step in preview.steps.values():
        change = step.change
        if not (edit := edits.get(change.number)):
            _set_status(step, "struck" if change.status == "struck" else "approved")
        elif (new := edit.arguments) is None:
            _set_status(step, "struck")
        else:
            old = change.arguments
            labels = {k: text for k, text in change.labels.items() if new.get(k) == old[k]}
            step.change = replace(
                change, arguments=new, status="approved", edited=True, labels=labels, diff=""
            )
    state.mark_all_ready()


def _spend(preview: Preview, seq: int) -> Step:
    step = preview.steps[seq]
    preview.unspent[change_key(step.hold)].remove(step)
    preview.spent[seq] = step
    preview.repeats[change_key(step.hold)] += 1
    return step


def _set_status(step: Step, status: ChangeStatus) -> None:
    step.change = replace(step.change, status=status)


def _recheck(state: State, preview: Preview, entry: e.Recheck, record: Record) -> None:
    if entry.lapsed:
        preview.approved_at = 0
        for place, step in list(preview.running.items()):
            if step.change.status == "approved":  # it never started
                del preview.running[place]
                _set_status(step, "not made")
    _rewind(state, preview, preview.checkpoint, record)
    preview.stage = "check"


def _mend(state: State, preview: Preview, entry: e.Mend, record: Record) -> None:
    if entry.program is None:
        preview.may_mend = False
    else:
        start = preview.timeline[0]
        assert isinstance(start, e.TurnStart)
        preview.timeline[0] = replace(start, program=entry.program, untrusted=entry.untrusted)
    _rewind(state, preview, preview.checkpoint, record)
    if entry.usage:
        state.usage += entry.usage
        state.turns[-1].meter.add(entry.usage, entry.seconds)


def _end(state: State, preview: Preview, entry: e.TurnEnd, record: Record) -> None:
    if preview.current.held_after:
        _rewind(state, preview, preview.checkpoint, record)
    turn = state.turns[-1]
    mains = [state.agent_stack(job.agent) for job in turn.start.jobs if job.main]
    talks = [(stack, stack.job) for stack in mains]
    turn.changes, turn.refusal = preview.changes(), preview.refusal
    for index, change in enumerate(turn.changes):
        if change.status in ("planned", "approved"):
            turn.changes[index] = replace(change, status="not made")
    state.preview = None
    record(state, entry)
    if preview.refusal is not None:  # so that the agent's next prompt can refer to the plan
        calls = [show_call(c.tool, c.arguments) for c in turn.changes if c.status == "not made"]
        proposal = f"[Proposed: {'; '.join(calls[:_REFUSED_CALLS])}. Not done, since {entry.error}]"
        for stack, unread in talks:
            if unread:
                stack.conversation.add_request(unread.prompt)
            words = (("refused the plan", preview.refusal),)
            stack.conversation.add(Message("assistant", proposal), words)


# Going back


def _rewind(state: State, preview: Preview, to: int, record: Record) -> None:
    """Undo all after entry `to`, but for what came from outside. What was spent stays spent."""
    turn, usage, length = state.turns.pop(), state.usage, state.length
    _back_to_start(state, preview)
    timeline, preview.timeline = preview.timeline, []
    for entry in timeline:
        if entry.seq <= to or _outlasts(state, entry):
            state.length, state.time = entry.seq - 1, entry.time
            record(state, entry)
            preview.timeline.append(entry)
    state.usage, state.length = usage, length
    _restore(state.turns[-1].meter, turn.meter)
    state.turns[-1].said = turn.said
    state.mark_all_ready()

    preview.current = Pass()
    preview.unsaid = {seq: say for seq, say in preview.unsaid.items() if seq <= to}
    preview.awaited = {at: one for at, one in preview.awaited.items() if one.used_at <= to}
    preview.unused = {}
    for exchange in preview.exchanges.values():
        if exchange.is_whole and not 0 < exchange.used_at <= to:
            exchange.used_at = 0
            preview.unused.setdefault(exchange.key, []).append(exchange)


def _back_to_start(state: State, preview: Preview) -> None:
    undone = e.TurnEnd(seq=state.length + 1, status="cancelled")
    for stack in state.active.values():
        if isinstance(stack, AgentStack):  # it stays, so that a branch can start from it
            agents.abandon(stack, undone)
        else:
            del state.stacks[stack.id]
    for work in (state.active, state.ready, state.in_flight, state.timers, state.asked):
        work.clear()
    before = preview.before
    state.scope, state.setups = dict(before.scope), dict(before.setups)
    state.shared = {name: dict(values) for name, values in before.shared.items()}
    state.changes = dict(before.changes)
    for id, saved in preview.saved.items():
        if saved:
            state.stacks[id] = agents.copied(saved)
        else:
            state.stacks.pop(id, None)
    for id in before.active:
        state.activate(state.stacks[id])


def _outlasts(state: State, entry: e.AnyEntry) -> bool:
    """Whether an entry steers the session, or settles something that the kept entries began."""
    stack = state.active.get(entry.stack)
    match entry:
        case e.ScopeChange() | e.Configure() | e.OutsideInput() | e.Resume():
            return True
        case e.OracleResponse() | e.OracleFailure() | e.Interrupted(slot=None):
            return isinstance(stack, AgentStack) and bool(stack.asking)
        case e.ToolResult(slot=slot) | e.Interrupted(slot=int(slot)):
            return bool(stack and slot in stack.calls and stack.calls[slot].phase == "running")
        case e.HumanResponse() | e.Edit():
            return entry.question in state.asked
        case e.Wake():
            return (entry.stack, entry.slot) in state.timers
    return False


def _restore(meter: Meter, spent: Meter) -> None:
    for name in Meter.__slots__:
        setattr(meter, name, getattr(spent, name))
