"""What follows from a state: `decide` gives the next entry, or None while all must wait.

An entry either comes from outside (a turn's start, a result, an answer, steering) or follows from
those before it. Some that follow are intents, which the driver commits and only then acts on:

    Say        ->  the text is shown
    AskOracle  ->  OracleResponse, or OracleFailure
    ToolCall   ->  ToolResult, or Interrupted, which leaves the call in doubt
    AskHuman   ->  HumanResponse, now or in a week

The driver also fills in what only it can know: the key of a ToolCall, the text of a Recall, a
Reading's value and a script's time zone. Nothing else happens, so a resumed run cannot tell that it
was ever stopped.

    a turn     TurnStart (a program | jobs) TurnEnd         with Halt Resume anywhere between
    a program  Say | Assign | Choice | Each Pass... | Stop | a call | a script, for each instruction
    a script   ScriptStart (Say | Reading | a call)... ScriptEnd
    a job      TaskDefinition ([Config] AskOracle OracleResponse (calls | Correction))... TaskResult
    a call     [AskHuman HumanResponse] ToolCall ToolResult, then whatever the tool directed
               | AskHuman HumanResponse
               | AgentCall (a job) AgentResult
"""

from kvist.core.catalog import Catalog
from kvist.core.decide.agents import decide_agent
from kvist.core.decide.deadlocks import decide_deadlock
from kvist.core.decide.programs import decide_program
from kvist.core.decide.scripts import decide_script
from kvist.core.entries import AnyEntry, Halt, ToolCall, TurnEnd
from kvist.core.state import AgentStack, ScriptStack, Stack, State, Turn
from kvist.errors import KvistError


def decide(state: State, catalog: Catalog) -> AnyEntry | None:
    """Stacks with nothing to decide leave `state.stirred`, so that idle ones cost nothing."""
    turn = state.open_turn
    if not turn:
        return None
    if turn.stopping or not state.active:
        return _decide_end(state, turn)
    while state.stirred and not turn.halt:
        stack = next(iter(state.stirred.values()))
        if entry := decide_stack(state, stack, catalog):
            return entry
        del state.stirred[stack.id]
    if turn.halt or state.in_flight or state.asked or state.timers or catalog.is_computing():
        return None
    return decide_deadlock(state)


def decide_stack(state: State, stack: Stack, catalog: Catalog) -> AnyEntry | None:
    try:
        if isinstance(stack, AgentStack):
            return decide_agent(state, stack, catalog)
        if isinstance(stack, ScriptStack):
            return decide_script(state, stack, catalog)
        return decide_program(state, stack, catalog)
    except KvistError as error:
        return Halt(stack=stack.id, status="failed", reason=str(error))


def _decide_end(state: State, turn: Turn) -> TurnEnd | None:
    if any(isinstance(intent, ToolCall) for intent in state.in_flight.values()):
        return None  # what a running tool did must not go unrecorded
    outcomes = [turn.stopping] if turn.stopping else [root.outcome for root in turn.roots.values()]
    errors = [outcome.error for outcome in outcomes if outcome.error is not None] + turn.unheard
    return TurnEnd(status="failed", error="\n".join(errors)) if errors else TurnEnd(status="done")
