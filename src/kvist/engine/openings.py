"""The entries that a driver starts with: a new turn, or the taking over of an unfinished one.

Each raises, before anything is appended, if today's code cannot do the work.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from kvist.core.budget import Budget
from kvist.core.code import code_of
from kvist.core.conversation import ToolUse
from kvist.core.directives import Ask, Job, Wait
from kvist.core.entries import (
    AnyEntry,
    AskOracle,
    Interrupted,
    Resume,
    ToolCall,
    TurnEnd,
    TurnStart,
)
from kvist.core.state import AgentStack, ScriptStack, Stack, State
from kvist.engine.catalog import RuntimeCatalog
from kvist.errors import KvistError
from kvist.language.program import CallStep, Instruction, PythonStep, ToolStep, walk
from kvist.values import to_json


def make_way(state: State, session: str) -> list[AnyEntry]:
    """Before a new turn. One that has failed is given up; any other must end first."""
    turn = state.open_turn
    if not turn:
        return []
    if turn.halt and turn.halt.status == "failed":
        return [TurnEnd(status="failed", error=turn.halt.reason)]
    remedy = "answer its question and resume" if state.asked else "resume"
    raise KvistError(
        f"session {session!r} has an unfinished turn ({state.status}): {remedy} it, or cancel it"
    )


def take_over(
    state: State,
    catalog: RuntimeCatalog,
    inherited: int,
    budget: Budget | None,
    stepping: bool = False,
) -> list[AnyEntry]:
    """Before going on with what a stopped driver, or a fork's parent, left."""
    require_code(state, catalog)
    turn = state.open_turn
    if not turn:  # only messages wait
        agents = [stack.agent for stack in state.active.values() if isinstance(stack, AgentStack)]
        return [TurnStart(budget=budget or budget_of(catalog, agents))] if agents else []
    return [*_loose_ends(state, catalog, inherited, stepping), *resuming(state, budget)]


def require_code(state: State, catalog: RuntimeCatalog) -> None:
    """Raise if pending work needs a tool or an agent that is gone."""
    for stack in state.active.values():
        _require_code(state, stack, catalog)


def resuming(state: State, budget: Budget | None) -> list[AnyEntry]:
    """A failure is tried again. A limit holds until there is a new budget."""
    turn = state.open_turn
    is_lifted = turn and (budget or (turn.halt and turn.halt.status == "failed"))
    return [Resume(budget=budget)] if is_lifted else []


def budget_of(catalog: RuntimeCatalog, agents: list[str]) -> Budget:
    """A turn with one agent has that agent's budget."""
    return (catalog.budget(agents[0]) if len(agents) == 1 else None) or Budget()


def require_start(
    state: State, start: TurnStart, catalog: RuntimeCatalog, scope: dict[str, Any]
) -> None:
    for program in [start.program or "", *(branch.program for branch in start.branches)]:
        _require_agents(state, walk(code_of(program).program.instructions), catalog)
    for job in start.jobs:
        # Templates are tried out, under the scope that they will have by then.
        trial = replace(state, scope=to_json(scope, "the scope")) if scope else state
        if job.of:  # it inherits the parameters that its templates had
            catalog.setup_of(state, job.agent)
            continue
        catalog.setup(trial, job)
        catalog.prompt(trial, job)


def _require_agents(state: State, steps: Iterable[Instruction], catalog: RuntimeCatalog) -> None:
    for step in steps:
        if isinstance(step, CallStep):
            catalog.setup_of(state, step.agent)
        elif isinstance(step, PythonStep):
            _require_functions(state, step.code, catalog.context(), catalog)


def _require_functions(
    state: State, code: str, context: dict[str, Any], catalog: RuntimeCatalog
) -> None:
    """All that a script calls, since it runs again from the top."""
    from kvist.scripts.checker import functions_used, missing_functions  # most runs have no script
    from kvist.scripts.functions import functions_of

    functions = functions_of(context)
    for name in missing_functions(code, functions)[:1]:
        raise _gone(name)
    for function in functions_used(code, functions):
        if function.is_agent:
            catalog.setup_of(state, function.name)


def _loose_ends(
    state: State, catalog: RuntimeCatalog, inherited: int, stepping: bool
) -> Iterator[AnyEntry]:
    one_is_kept = False
    for seq, intent in state.in_flight.items():
        match intent:
            case ToolCall(stack=id, slot=slot):
                why = "it was running at the fork" if seq <= inherited else "its process stopped"
                yield Interrupted(stack=id, slot=slot, cause="stopped", detail=why)
            case AskOracle(stack=id):  # it is simply made again, unless the config has changed
                asker = state.agent_stack(id)
                assert asker.working_on
                if catalog.setup(state, asker.working_on) != asker.setup:
                    yield Interrupted(stack=id, cause="stopped", detail="the config has changed")
                elif stepping and one_is_kept:
                    yield Interrupted(stack=id, cause="stopped", detail="it waits for its step")
                else:
                    one_is_kept = True
    for stack in state.active.values():
        for slot, call in stack.calls.items():
            if call.phase == "cleared" and call.since <= inherited:
                why = "it was allowed before the fork"
                yield Interrupted(stack=stack.id, slot=slot, cause="forked", detail=why)


def _require_code(state: State, stack: Stack, catalog: RuntimeCatalog) -> None:
    needed = {call.tool for call in stack.calls.values() if call.phase != "settled"}
    for call in stack.calls.values():
        if isinstance(call.then, Wait | Ask) and isinstance(call.then.then, ToolUse):
            needed.add(call.then.then.name)
    if isinstance(stack, AgentStack):
        job = stack.job or stack.working_on or Job(stack.agent)
        catalog.setup_of(state, job.agent)
        if job.task:
            list(catalog.prompts.chain(job.task))
        # A name that the model made up, or that `configure` took away, is an error for the model.
        change = state.changes.get(stack.agent)
        offered = change.tools if change else None
        needed &= {spec.name for spec in stack.setup.tools} if offered is None else set(offered)
    elif isinstance(stack, ScriptStack):
        _require_functions(state, stack.code, catalog.script_context(state, stack), catalog)
    else:
        steps = list(stack.code.ahead(stack.position))
        _require_agents(state, steps, catalog)
        needed |= {step.tool for step in steps if isinstance(step, ToolStep)}
    if gone := sorted(needed - {""} - catalog.toolbox(state, stack).keys()):
        raise _gone(gone[0])


def _gone(tool: str) -> KvistError:
    return KvistError(
        f"the session's pending work needs the tool {tool!r}, which is gone: "
        "put it back, or cancel the turn"
    )
