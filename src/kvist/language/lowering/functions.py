"""Tools and agents as Python functions, whatever characters their own names hold."""

import keyword
import re
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass

from kvist.language.schema import listed, properties
from kvist.values import Json

_BUILT_IN = {"print", "input", "exit", "quit", "str", "int", "float", "len", "range", "impossible"}


@dataclass(frozen=True)
class Parameter:
    name: str
    schema: Json
    required: bool


# Both go into one prompt. With a single parameter, small models pass the text and omit the task.
_AGENT_PARAMETERS = {
    "task": Parameter("task", {"type": "string"}, required=True),
    "text": Parameter("text", {"type": "string", "default": ""}, required=False),
}


@dataclass(frozen=True)
class Function:
    """`name` is the tool's or agent's own. The keys of `parameters` are Python names."""

    name: str
    description: str
    parameters: dict[str, Parameter]
    returns: Json
    is_agent: bool = False


def functions_of(context: Mapping[str, Json]) -> dict[str, Function]:
    """The tools and agents of a compiler's context, by their Python names."""
    functions: dict[str, Function] = {}

    def add(function: Function) -> None:
        functions[identifier(function.name, _BUILT_IN | functions.keys())] = function

    for name, tool in (context.get("tools") or {}).items():
        parameters = _parameters(tool.get("parameters") or {})
        add(Function(name, tool.get("description") or "", parameters, tool.get("returns")))
    for name, description in (context.get("agents") or {}).items():
        add(Function(name, description or "", _AGENT_PARAMETERS, {"type": "string"}, is_agent=True))
    return functions


def _parameters(schema: Json) -> dict[str, Parameter]:
    parameters: dict[str, Parameter] = {}
    for name, part in properties(schema).items():
        required = name in listed(schema, "required")
        parameters[identifier(name, parameters)] = Parameter(name, part, required)
    return parameters


def identifier(name: str, taken: Container[str] = ()) -> str:
    """The Python name nearest to `name` that is not taken."""
    name = re.sub(r"\W", "_", unicodedata.normalize("NFKC", name))
    if not name.isidentifier():
        name = "_" + re.sub(r"\W", "_", name, flags=re.ASCII)
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name
