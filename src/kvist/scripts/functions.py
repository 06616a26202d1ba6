"""Tools and agents as Python functions, whatever characters their own names hold."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kvist.errors import BadValueError
from kvist.language.schema import branches, listed, properties, types
from kvist.values import Json, as_text

_T = TypeVar("_T")

_BUILT_IN = {"print", "input", "exit", "quit", "str", "int", "float", "len", "range", "impossible"}

# The names of the tools that `open()` may use, and how many arguments each needs at most.
_FILE_TOOLS = {
    "read": (re.compile(r"(?:\w+_)?(?:read|load)_(?:text_)?file"), 1),
    "write": (re.compile(r"(?:\w+_)?(?:write|save)_(?:text_)?file"), 2),
    "list": (re.compile(r"(?:\w+_)?list_(?:files|dir|directory|folder)"), 1),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    schema: Json
    required: bool

    @property
    def default(self) -> Json:
        return self.schema.get("default") if isinstance(self.schema, dict) else None

    @property
    def is_left_out_if_none(self) -> bool:
        """A signature shows `= None` for an optional one, though its schema may allow no null."""
        kinds = [kind for part in branches(self.schema, self.schema) for kind in types(part)]
        return not self.required and self.default is None and "null" not in kinds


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

    @property
    def takes_globs(self) -> bool:
        """Whether it is like the built-in `list_files`, which can look into subfolders."""
        return "pattern" in self.parameters and "**" in self.description

    def arguments(self, args: Sequence[_T], kwargs: Mapping[str, _T]) -> dict[str, _T]:
        """A tool's arguments, by the names that its schema has."""
        if len(args) > len(self.parameters):
            signature = f"{identifier(self.name)}({', '.join(self.parameters)})"
            raise BadValueError(f"too many arguments for {signature}")
        named = {p.name: value for p, value in zip(self.parameters.values(), args, strict=False)}
        for key, value in kwargs.items():
            name = self.parameters[key].name if key in self.parameters else key
            if name in named:
                raise BadValueError(f"the argument {key} is given twice")
            named[name] = value
        for one in self.parameters.values():
            if one.name in named and _is_none(named[one.name]) and one.is_left_out_if_none:
                del named[one.name]
        return named


def _is_none(value: object) -> bool:
    """As a value, or as code."""
    return value is None or (isinstance(value, ast.Constant) and value.value is None)


def prompt_lines(args: Sequence[_T], kwargs: Mapping[str, _T]) -> list[tuple[str, _T]]:
    """An agent reads text, so each argument is a line of its prompt, with or without a label."""
    labelled = [("" if k in ("prompt", "task", "text") else f"{k}: ", v) for k, v in kwargs.items()]
    return [line for line in [*(("", value) for value in args), *labelled] if line[1] != ""]


def prompt_of(args: Sequence[Json], kwargs: Mapping[str, Json]) -> str:
    return "\n".join(label + as_text(value) for label, value in prompt_lines(args, kwargs))


def functions_of(context: Mapping[str, Json]) -> dict[str, Function]:
    """The tools and agents of a compiler's context, by their Python names."""
    functions: dict[str, Function] = {}

    def add(function: Function) -> None:
        functions[identifier(function.name, _BUILT_IN | functions.keys())] = function

    for name, tool in (context.get("tools") or {}).items():
        parameters = _parameters(tool.get("parameters") or {})
        add(Function(name, tool.get("description") or "", parameters, tool.get("returns")))
    for name, description in (context.get("agents") or {}).items():
        returns = (context.get("outputs") or {}).get(name, {"type": "string"})
        add(Function(name, description or "", _AGENT_PARAMETERS, returns, is_agent=True))
    return functions


def file_tools(functions: Mapping[str, Function]) -> dict[str, str | None]:
    """For `read`, `write` and `list`, the one function that is named for that and takes a path."""

    def only(pattern: re.Pattern[str], count: int) -> str | None:
        names = [
            name
            for name, function in functions.items()
            if pattern.fullmatch(name)
            and sum(p.required for p in function.parameters.values()) <= count
            and count <= len(function.parameters)
            and re.search("path|name|folder|dir|^file$", next(iter(function.parameters)))
        ]
        return names[0] if len(names) == 1 else None

    return {verb: only(*wanted) for verb, wanted in _FILE_TOOLS.items()}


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
