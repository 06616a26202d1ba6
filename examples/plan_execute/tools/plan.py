import operator
from typing import Literal

from kvist import SharedState

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def save_plan(steps: list[str], state: SharedState) -> str:
    """Save the plan.

    Args:
        steps: What to do, in order and in words.
    """
    state["common"].update(plan=steps, steps_left=len(steps))
    return _what_is_next(state)


def do_step(a: float, operation: Literal["+", "-", "*", "/"], b: float, state: SharedState) -> str:
    """Work out the next step of the plan, and tick it off."""
    if not state["common"].get("steps_left"):
        raise ValueError("the plan has no step left")
    value = OPERATIONS[operation](a, b)
    state["common"]["steps_left"] -= 1
    return f"That makes {value:.15g}. {_what_is_next(state)}"


def _what_is_next(state: SharedState) -> str:
    plan, left = state["common"]["plan"], state["common"]["steps_left"]
    return f"Next step: {plan[-left]}" if left else "No step is left."
