"""Folding the start and the end of a turn."""

from kvist.core.budget import Meter
from kvist.core.code import code_of
from kvist.core.entries import Resume, TurnEnd, TurnStart
from kvist.core.fold import agents, programs
from kvist.core.state import AgentStack, Outcome, ProgramStack, State, Turn


def start(state: State, entry: TurnStart) -> None:
    assert not state.open_turn, "a turn is already open"
    turn = Turn(entry, Meter(entry.budget))
    state.turns.append(turn)
    for stack in state.active.values():  # those that were sent a message while no turn was open
        stack.meters = (turn.meter,)
        state.stir(stack)
    if entry.program is not None:
        code = code_of(entry.program)
        stack = ProgramStack(f"program#{entry.seq}", code, code.start, state.scope, (turn.meter,))
        state.activate(stack)
        programs.go_to(state, stack, code.start)
    for number, job in enumerate(entry.jobs, 1):
        label = f"{entry.seq}.{number}" if len(entry.jobs) > 1 else str(entry.seq)
        turn.outcomes[agents.assign(state, job, label, (turn.meter,)).id] = Outcome()
    if entry.program is None and not entry.jobs:
        turn.outcomes = dict.fromkeys(state.active, Outcome())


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
    for work in (state.active, state.stirred, state.in_flight, state.timers, state.asked):
        work.clear()
    for stack in working:
        agents.abandon(stack, entry.status)
        if stack.inbox:
            state.activate(stack)
