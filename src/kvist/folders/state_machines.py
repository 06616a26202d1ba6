"""Run a config's state machine with hand-overs.

The engine knows nothing of state machines. Each state is an agent of its own, and each of its tools
is wrapped. After the tool has run, the wrapper checks the transitions, and hands the conversation
over to the next state's agent. The hand-over commits with the tool's result, so a crash cannot
separate them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache, partial
from types import MappingProxyType
from typing import Any

from kvist.core.directives import Fail
from kvist.errors import OutcomeUnknownError, describe
from kvist.folders.contents import COMPARISONS, StateMachine, Transition
from kvist.threads import call
from kvist.tools.context import Context
from kvist.tools.definition import Tool, Toolset
from kvist.tools.shared_state import COMMON, SharedState
from kvist.values import Json


def states_of(machine: StateMachine) -> list[str]:
    targets = (transition.target for transition in machine.transitions)
    return list(dict.fromkeys([machine.initial, *targets]))


def agent_name(owner: str, machine: StateMachine, state: str) -> str:
    return owner if state == machine.initial else f"{owner}:{state}"


def with_transitions(tool: Tool, owner: str, machine: StateMachine, state: str) -> Tool:
    """Wrap `tool` so that each call then checks the transitions out of `state`."""
    moves = [move for move in machine.transitions if move.source in (state, "*")]
    moves.sort(key=lambda move: -move.priority)
    if not moves:
        return tool
    targets = {move.target: agent_name(owner, machine, move.target) for move in moves}
    same = {field.name: getattr(tool, field.name) for field in fields(Tool)}
    return _TransitionTool(**same, inner=tool, moves=moves, targets=targets)


class TransitionToolset(Toolset):
    """Wraps an MCP server's tools, which are not known until the server has listed them."""

    def __init__(self, inner: Toolset, wrap: Callable[[Tool], Tool]) -> None:
        self.name, self._inner, self._wrap = inner.name, inner, cache(wrap)

    def tools(self) -> list[Tool]:
        return [self._wrap(tool) for tool in self._inner.tools()]

    def close(self) -> None:
        self._inner.close()


@dataclass(frozen=True, eq=False, kw_only=True)
class _TransitionTool(Tool):
    inner: Tool
    moves: list[Transition]
    targets: dict[str, str]

    @property
    def _injected(self) -> dict[str, type]:
        # Taking shared state makes calls run one at a time, so it is taken only if need be.
        patterns = any(move.kind == "state_pattern" for move in self.moves)
        own = {"the context": Context, **({"the state": SharedState} if patterns else {})}
        return self.inner._injected | own

    def _bind(
        self, arguments: dict[str, Json], injected: Mapping[str, Any] = MappingProxyType({})
    ) -> Callable[[], Any]:
        ready = self.inner._bind(arguments, {name: injected[name] for name in self.inner._injected})
        return partial(self._run, ready, injected)

    async def _run(self, ready: Callable[[], Any], injected: Mapping[str, Any]) -> Any:
        context, state = injected["the context"], injected.get("the state")
        try:
            result = await call(ready)
        except Exception as error:
            if self.retries or isinstance(error, OutcomeUnknownError):
                raise  # the call may not be over
            # A failed tool triggers transitions too. Returning `Fail` commits the hand-over, so the
            # tool's own changes must be dropped first, as they would be for an exception.
            context._changes.clear()
            for given in injected.values():
                if isinstance(given, SharedState):
                    given._discard()
            result = Fail(describe(error))
        common = state[COMMON] if state else {}
        move = next((move for move in self.moves if _fires(move, self.name, context, common)), None)
        if move and self.targets[move.target] != context.agent:
            context.hand_over(self.targets[move.target])
        return result


def _fires(move: Transition, tool: str, context: Context, common: Mapping[str, Any]) -> bool:
    match move.kind:
        case "tool_call":
            return tool == str(move.trigger).removeprefix("builtins.")
        case "step_count":
            return bool(context._stack_length + 1 >= move.trigger)  # with this call's result
    return all(_meets(common.get(key), wanted) for key, wanted in move.trigger.items())


def _meets(value: Json, wanted: Json) -> bool:
    if not (isinstance(wanted, dict) and wanted and wanted.keys() <= COMPARISONS.keys()):
        return bool(value == wanted)
    try:
        return all(COMPARISONS[name](value, bound) for name, bound in wanted.items())
    except TypeError:  # such as a key that is not set yet
        return False
