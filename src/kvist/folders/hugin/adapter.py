"""A Hugin tool as a Kvist tool: it is called as Hugin would call it."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

from kvist.errors import BadValueError
from kvist.folders.contents import ConfigFile, Folder, HuginTool
from kvist.folders.hugin.content import converted
from kvist.folders.hugin.responses import ANSWERED, answered, outcome_of
from kvist.folders.hugin.stack import Session
from kvist.folders.hugin.waits import POLL, poll
from kvist.tools.context import Context
from kvist.tools.definition import Tool
from kvist.tools.shared_state import SharedState
from kvist.values import Json, to_json

_REASON = {"type": "string", "description": "Why you are calling this tool"}


@dataclass(frozen=True, eq=False, kw_only=True)
class _LenientTool(Tool):
    """Its schema is advice to the model. `prepare` alone decides what the function gets."""

    prepare: Callable[[dict[str, Json]], dict[str, Json]]

    def _bind(
        self, arguments: dict[str, Json], injected: Mapping[str, object] = MappingProxyType({})
    ) -> Callable[[], Any]:
        return partial(self.function, self.prepare(to_json(arguments, "the arguments")), **injected)


def adapted(tool: HuginTool, shown: str, folder: Folder, config: ConfigFile) -> Tool:
    wanted = _supplied_names(tool)

    def run(arguments: dict[str, Json], context: Context, state: SharedState | None) -> Any:
        session = Session(context, state, folder, config)
        supplied = {"stack": session._caller.stack, "branch": session._line.branch}
        returned = tool.function(**arguments | {name: supplied[name] for name in wanted})
        return outcome_of(returned, tool, session)

    # Tools that take shared state run one at a time, so only one that can reach it takes it.
    function = run if "stack" in wanted else partial(run, state=None)
    return _LenientTool(
        shown, tool.description, _schema(tool), function, prepare=partial(_keywords, tool)
    )


def helper_tools(folder: Folder, config: ConfigFile) -> list[Tool]:
    """The hidden tools that carry on a call after a question or a wait."""

    def polling(context: Context, state: SharedState, **arguments: Json) -> Any:
        return poll(Session(context, state, folder, config), **arguments)

    helpers: dict[str, Callable[..., Any]] = {ANSWERED: partial(answered, folder), POLL: polling}
    return [
        Tool(name, "", {"type": "object"}, function, idempotent=True, hidden=True)
        for name, function in helpers.items()
    ]


def _supplied_names(tool: HuginTool) -> set[str]:
    parameters = inspect.signature(tool.function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    named = {name for name in ("stack", "branch") if takes_any or name in parameters}
    return named - ({"branch"} & tool.parameters.keys())


def _schema(tool: HuginTool) -> dict[str, Json]:
    properties = {name: declared.schema for name, declared in tool.parameters.items()}
    required = [name for name, declared in tool.parameters.items() if declared.required]
    if tool.options.get("include_reason"):
        properties["reason"], required = _REASON, list(dict.fromkeys([*required, "reason"]))
    return {"type": "object", "properties": properties, "required": required}


def _keywords(tool: HuginTool, arguments: dict[str, Json]) -> dict[str, Json]:
    for name, declared in tool.parameters.items():
        if name in arguments:
            arguments[name] = converted(arguments[name], declared.schema)
        elif name == "reason":  # Hugin neither asks for it nor fills it in
            continue
        elif declared.required:
            raise BadValueError(f"the required argument {name!r} is missing")
        else:
            arguments[name] = copy.deepcopy(declared.default)
    if tool.options.get("include_reason"):
        arguments.pop("reason", None)
    return arguments
