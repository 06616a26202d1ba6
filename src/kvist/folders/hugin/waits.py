"""Hugin's `Waiting` as Kvist's timers. A condition is polled by a hidden tool."""

import inspect
from collections.abc import Callable
from typing import Any

from kvist.core.directives import Directive, Finish, Wait
from kvist.core.messages import ToolUse
from kvist.errors import BadValueError, unknown
from kvist.folders.contents import Folder
from kvist.folders.hugin.content import storable
from kvist.folders.hugin.declarations import CONDITION_MARK
from kvist.folders.hugin.interactions import Waiting
from kvist.folders.hugin.stack import Session
from kvist.values import Json

POLL = "hugin_poll"
TICK_SECONDS = 0.05
_LONGEST_PAUSE = 5.0  # every poll is in the log, so they come further and further apart


def begin_wait(waiting: Waiting, content: Json, session: Session) -> Directive:
    condition = waiting.condition
    evaluator = condition.evaluator if condition else ""
    parameters = storable(condition and condition.parameters) or {}
    after = storable(
        {"tool": waiting.next_tool, "arguments": waiting.next_tool_args or {}, "content": content}
    )
    then = _afterwards(**after)
    match evaluator:
        case "" | "all_branches_complete":  # a call that starts branches returns when they end
            return then
        case "wait_for_ticks":
            seconds = _number(parameters, "ticks") * TICK_SECONDS
        case "wait_for_seconds":
            seconds = _number(parameters, "seconds")
        case _:
            _evaluator(evaluator, session._folder)
            return ToolUse(POLL, {"after": after, "evaluator": evaluator, "parameters": parameters})
    return Wait(seconds, then if isinstance(then, ToolUse) else ToolUse(POLL, {"after": after}))


def poll(
    session: Session,
    after: Json,
    evaluator: str = "",
    parameters: Json = None,
    pause: float = TICK_SECONDS,
) -> Directive:
    stack, branch = session._caller.stack, session._line.branch
    if not (evaluator and _evaluator(evaluator, session._folder)(stack, branch, **parameters)):
        return _afterwards(**after)
    again = {"after": after, "evaluator": evaluator, "parameters": parameters}
    return Wait(pause, ToolUse(POLL, again | {"pause": min(pause * 1.25, _LONGEST_PAUSE)}))


def _afterwards(tool: str | None, arguments: Json, content: Json) -> ToolUse | Finish:
    """With no next tool Hugin's agent stays idle, and to Kvist an idle agent has finished."""
    return ToolUse(tool, arguments) if tool else Finish(content)


def _number(parameters: dict[str, Json], name: str) -> float:
    given = parameters.get(name)
    try:
        return max(float(given), 0)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise BadValueError(f"wait_for_{name} needs a number of {name}, not {given!r}") from None


def _evaluator(name: str, folder: Folder) -> Callable[..., Any]:
    """It is in a tool's module, or in one that such a module imports."""
    own = [_names_around(tool.function) for tool in folder.hugin_tools.values()]
    imported = [_names_around(value) for names in own for value in list(names.values())]
    registered = {
        value.__name__: value
        for names in {id(names): names for names in (*imported, *own)}.values()
        for value in list(names.values())
        if inspect.isfunction(value) and hasattr(value, CONDITION_MARK)
    }
    if name not in registered:
        built_in = ["wait_for_ticks", "wait_for_seconds", "all_branches_complete"]
        raise BadValueError(unknown("condition", str(name), [*registered, *built_in]))
    return registered[name]


def _names_around(value: object) -> dict[str, Any]:
    if inspect.isfunction(value):
        return getattr(inspect.unwrap(value), "__globals__", {})
    return vars(value) if inspect.ismodule(value) else {}
