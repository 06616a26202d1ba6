"""A state machine, as agents that hand a conversation over to each other after a tool has run."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from kvist.folders.contents import StateMachine, Transition
from kvist.threads import call
from kvist.tools.context import Context, SharedState
from kvist.tools.definition import Tool
from kvist.tools.shared_state import COMMON
from kvist.values import Json

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
    "$ne": operator.ne,
}


def states_of(machine: StateMachine) -> list[str]:
    targets = (transition.target for transition in machine.transitions)
    return list(dict.fromkeys([machine.initial, *targets]))


def agent_name(owner: str, machine: StateMachine, state: str) -> str:
    return owner if state == machine.initial else f"{owner}:{state}"


def watched(tool: Tool, owner: str, machine: StateMachine, state: str) -> Tool:
    """`tool`, followed by a look at the transitions that lead out of `state`."""
    moves = [move for move in machine.transitions if move.source in (state, "*")]
    moves.sort(key=lambda move: -move.priority)
    if not moves:
        return tool

    async def run(_context: Context, _state: SharedState | None, /, **arguments: Json) -> Any:
        injected = {
            n: _context if kind is Context else _state for n, kind in tool._injected.items()
        }
        result = await call(tool._bind(arguments, injected))
        common = _state[COMMON] if _state else {}
        move = next((move for move in moves if _fires(move, tool.name, _context, common)), None)
        if move and move.target != state:
            _context.hand_over(agent_name(owner, machine, move.target))
        return result

    async def with_state(_context: Context, _state: SharedState, **arguments: Json) -> Any:
        return await run(_context, _state, **arguments)

    async def without_state(_context: Context, **arguments: Json) -> Any:
        return await run(_context, None, **arguments)

    # Taking shared state makes calls run one at a time, so only a tool that needs it does.
    patterns = any(move.kind == "state_pattern" for move in moves)
    needs_state = patterns or SharedState in tool._injected.values()
    plain = Tool(
        tool.name, tool.description, tool.parameters, with_state if needs_state else without_state
    )
    options = ("approve", "idempotent", "timeout", "retries", "hidden")
    return replace(plain, **{option: getattr(tool, option) for option in options})


def _fires(move: Transition, tool: str, context: Context, common: Mapping[str, Any]) -> bool:
    match move.kind:
        case "tool_call":
            return tool == str(move.trigger).removeprefix("builtins.")
        case "step_count":
            return bool(context._stack_length + 1 >= move.trigger)  # with this call's result
    return all(_meets(common.get(key), wanted) for key, wanted in move.trigger.items())


def _meets(value: Json, wanted: Json) -> bool:
    if not (isinstance(wanted, dict) and wanted and wanted.keys() <= _OPERATORS.keys()):
        return bool(value == wanted)
    try:
        return all(_OPERATORS[name](value, bound) for name, bound in wanted.items())
    except TypeError:  # such as a key that is not set yet
        return False
