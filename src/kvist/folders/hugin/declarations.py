"""How a Hugin tool declares itself, its response and what it waits for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

TOOL_MARK = "__hugin_tool__"
CONDITION_MARK = "__hugin_condition__"


@dataclass
class ToolResponse:
    """`next_tool` beats `response_interaction`, which beats showing `content` to the model."""

    is_error: bool = False
    content: Any = field(default_factory=dict)
    reason: str | None = None
    response_interaction: Any = None
    next_tool: str | None = None
    next_tool_args: dict[str, Any] | None = None
    include_in_context: bool = True


class Tool:
    @staticmethod
    def register(
        name: str,
        description: str,
        parameters: Any = None,
        is_interactive: bool = False,
        options: Any = None,
    ) -> Callable[[_Function], _Function]:
        """Mark a function as a tool of the folder that holds it."""
        declared = {
            "name": name,
            "description": description,
            "parameters": parameters,
            "is_interactive": is_interactive,
            "options": options,
        }
        return _marking(TOOL_MARK, declared)


@dataclass
class Condition:
    """The wait goes on while the function named `evaluator` returns true."""

    evaluator: str
    parameters: dict[str, Any] | None = None

    @staticmethod
    def register() -> Callable[[_Function], _Function]:
        """Mark `f(stack, branch, **parameters)` as an evaluator, under its own name."""
        return _marking(CONDITION_MARK, True)


def _marking(attribute: str, value: object) -> Callable[[_Function], _Function]:
    def mark(function: _Function) -> _Function:
        setattr(function, attribute, value)
        return function

    return mark
