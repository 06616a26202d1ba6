"""What happens when everyone waits for a key, and no one is left to set it."""

from kvist.core.directives import Until
from kvist.core.entries import ToolResult, TurnEnd
from kvist.core.state import AgentStack, Stack, State


def decide_deadlock(state: State) -> ToolResult | TurnEnd:
    """If a sibling has failed, the wait fails first, so that their caller gets to hear of it."""
    waits = []
    for stack in state.active.values():
        for slot, call in stack.calls.items():
            if call.phase == "waiting" and isinstance(until := call.then, Until):
                if failure := _sibling_failure(stack):
                    error = f"no one is left to set {until.key!r}; another agent failed: {failure}"
                    return ToolResult(stack=stack.id, slot=slot, tool=call.tool, error=error)
                who = stack.agent if isinstance(stack, AgentStack) else "the program"
                waits.append(f"{who} waits for {until.key!r} in {until.namespace!r}")
    error = f"deadlock: everyone is waiting, and no one is left to act: {'; '.join(waits[:20])}"
    return TurnEnd(status="failed", error=error)


def _sibling_failure(stack: Stack) -> str | None:
    if not isinstance(stack, AgentStack) or not stack.caller or stack.let_off:
        return None
    caller, _ = stack.caller
    delegations = [call.delegation for call in caller.calls.values() if call.delegation]
    results = [result for each in delegations for result in each.results.values() if result]
    return next((result.error for result in results if result.error), None)
