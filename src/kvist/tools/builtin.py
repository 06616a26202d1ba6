"""The tools that a string in `tools=` can name."""

from collections.abc import Callable
from typing import Any

from kvist.core.directives import Ask, Finish
from kvist.tools.clock import now
from kvist.tools.definition import tool
from kvist.tools.files import FILE_TOOLS
from kvist.tools.shell import bash


@tool(idempotent=True)
def ask_user(question: str, choices: list[str] | None = None) -> Ask:
    """Ask the person a question, and get their answer."""
    return Ask(question, choices)


@tool(idempotent=True)
def finish(result: Any = "", success: bool = True) -> Finish:
    """End the task with its result, or with success=false and the reason why it failed."""
    return Finish(result) if success else Finish(error=str(result) or "the agent gave up")


BUILTIN_TOOLS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (*FILE_TOOLS, bash, now, ask_user, finish)
}
