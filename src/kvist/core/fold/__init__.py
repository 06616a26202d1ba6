"""State is a fold: `apply` moves it over one entry.

The fold only records. It evaluates no expression and consults no tool or agent, so a log folds to
the same state without the app that wrote it, and under every later version of the deciders.
"""

from typing import assert_never

from kvist.core import entries as e
from kvist.core.fold import agents, branches, calls, programs, scripts, turns
from kvist.core.state import AgentStack, ScriptStack, State


def apply(state: State, entry: e.AnyEntry) -> None:
    assert entry.seq == state.length + 1, f"it is numbered {entry.seq}"
    if stack := state.active.get(entry.stack):
        state.stirred[stack.id] = stack

    match entry:  # the entries of a tool loop come first, since there are most of them
        case e.AskOracle():
            agents.ask_oracle(state, entry)
        case e.OracleResponse():
            agents.take_response(state, entry)
        case e.ToolCall():
            calls.start_tool(state, entry)
        case e.ToolResult():
            calls.take_result(state, entry)
        case e.Interrupted(slot=None) | e.OracleFailure():
            agents.take_failure(state, entry)
        case e.Interrupted():
            calls.interrupt(state, entry)
        case e.Wake():
            calls.wake(state, entry)
        case e.AskHuman():
            calls.ask_human(state, entry)
        case e.HumanResponse():
            calls.take_answer(state, entry)
        case e.AgentCall():
            calls.call_agent(state, entry)
        case e.AgentResult():
            calls.take_agent_result(state, entry)

        case e.TaskDefinition():
            agents.define_task(state, entry)
        case e.Config():
            agents.log_config(state, entry)
        case e.Configure() | e.OutsideInput():
            agents.steer(state, entry)
        case e.MemoryScope():
            state.memory = entry.scope
        case e.Recall():
            agents.recall(state, entry)
        case e.Correction():
            agents.correct(state, entry)
        case e.TaskResult():
            agents.end_task(state, entry)

        case e.ScopeChange():
            programs.change_scope(state, entry)
        case e.Say() if isinstance(stack, ScriptStack):
            scripts.say(state, stack, entry)
        case e.Say() | e.Assign() | e.Choice() | e.Each() | e.Pass() | e.Stop():
            programs.execute(state, entry)

        case e.ScriptStart():
            calls.start_script(state, entry)
        case e.Reading():
            scripts.take_reading(state, entry)
        case e.ScriptEnd():
            calls.end_script(state, entry)

        case e.TurnStart():
            turns.start(state, entry)
        case e.Halt():
            state.turns[-1].halt = entry
        case e.Resume():
            turns.resume(state, entry)
        case e.TurnEnd():
            turns.end(state, entry)
        case _:
            assert_never(entry)
    if isinstance(stack := state.stacks.get(entry.stack), AgentStack):
        branches.mark(stack, entry.seq)
    state.length, state.time = entry.seq, entry.time
