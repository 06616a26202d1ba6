"""Folding the start and the end of a turn."""

from kvist.core.budget import Budget, Meter
from kvist.core.directives import Job
from kvist.core.entries import ProgramBranch, Resume, TurnEnd, TurnStart
from kvist.core.fold import agents, programs
from kvist.core.state import AgentStack, Root, ScriptStack, State, Turn

_NO_LIMIT = Budget(calls=None)


def start(state: State, entry: TurnStart) -> None:
    assert not state.open_turn, "a turn is already open"
    turn = Turn(entry, Meter(entry.budget))
    state.turns.append(turn)
    if entry.usage:
        state.usage += entry.usage
        turn.meter.add(entry.usage, entry.seconds)
    for stack in state.active.values():  # those that were sent a message while no turn was open
        stack.meters = (turn.meter,)
        state.stir(stack)
    if entry.program is not None:
        programs.begin(state, str(entry.seq), entry.program, state.scope, (turn.meter,))
    works: list[Job | ProgramBranch] = [*entry.jobs, *entry.branches]
    several = len(works) > 1
    for number, work in enumerate(works, 1):
        label = f"{entry.seq}.{number}" if several else str(entry.seq)
        root = Root(Meter(_NO_LIMIT) if several else turn.meter)
        meters = (turn.meter, root.meter) if several else (turn.meter,)
        if isinstance(work, Job):
            turn.roots[agents.assign(state, work, label, meters).id] = root
        else:
            turn.roots[f"program#{label}"] = root
            programs.begin(state, label, work.program, dict(work.scope), meters, root)
    if entry.program is None and not turn.roots:
        turn.roots = {id: Root(turn.meter) for id in state.active}


def resume(state: State, entry: Resume) -> None:
    turn = state.turns[-1]
    turn.halt = None
    if entry.budget:
        turn.meter.budget = turn.new_budget = entry.budget
    for stack in state.active.values():
        state.stir(stack)
        if entry.budget:
            stack.meters = (turn.meter,)
        if isinstance(stack, AgentStack) and stack.failure:
            if stack.failure.cause != "overflow":  # that one is never sent again unchanged
                stack.failure = None
            stack.failures = 0


def end(state: State, entry: TurnEnd) -> None:
    assert state.open_turn, "no turn is open"
    state.open_turn.end = entry
    working = [stack for stack in state.active.values() if isinstance(stack, AgentStack)]
    for script in [stack for stack in state.active.values() if isinstance(stack, ScriptStack)]:
        del state.stacks[script.id]  # it holds all that its calls returned
    for work in (state.active, state.stirred, state.in_flight, state.timers, state.asked):
        work.clear()
    for stack in working:
        agents.abandon(stack, entry)
        if stack.inbox:
            state.activate(stack)
