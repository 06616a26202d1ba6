"""The prompt that the embedded model's adapter was trained on. Any change calls for new training.

The instructions hold what stays the same for an app, so that their reading can be kept on disk.
"""

from collections.abc import Mapping
from datetime import datetime

from kvist.compiler.shapes import filled_in
from kvist.scripts.functions import Function, Parameter, functions_of
from kvist.scripts.stubs import TYPES
from kvist.values import Json

_MAX_DESCRIPTION, _MAX_EARLIER, _MAX_ERROR = 300, 1500, 300  # characters

# A reply may start with a line that names the functions that it will call, or one that it lacks.
PLAN, MISSING = "# use", "# missing"


def instructions(context: Mapping[str, Json]) -> str:
    shapes = context.get("shapes") or {}
    lines = [
        _signature(name, function, shapes.get(function.name))
        for name, function in functions_of(context).items()
    ]
    task = "Write a short Python script that does what the request asks, with these functions."
    return "\n".join([task, "", *(lines or ["(none)"])])


def message(request: str, context: Mapping[str, Json]) -> str:
    lines = [f"Today is {datetime.now():%A %Y-%m-%d}."]
    if names := [name for name in context["scope"] if name.isidentifier()]:
        lines.append(f"Variables: {', '.join(names)}")
    for turn in context["history"][-1:]:
        lines += [f"Earlier request: {turn['request'][:_MAX_EARLIER]}"]
        lines += [turn["program"][:_MAX_EARLIER], ""]
    for path, head in (context.get("files") or {}).items():
        lines += [f"{path}:", head, ""]
    lines.append(f"Request: {request}")
    for failure in context["failed"][-1:]:
        lines.append(f"A first script failed at {failure['error'][:_MAX_ERROR]}")
    return "\n".join(lines)


def _signature(name: str, function: Function, seen: Json) -> str:
    parameters = ", ".join(map(_parameter, function.parameters, function.parameters.values()))
    returns = _type(filled_in(function.returns, seen))
    notes = ["An AI agent." if function.is_agent else "", _one_line(function.description)]
    notes += [
        f"{key}: {_one_line(parameter.schema['description'])}"
        for key, parameter in function.parameters.items()
        if isinstance(parameter.schema, dict) and parameter.schema.get("description")
    ]
    arrow = "" if returns in ("", "None") else f" -> {returns}"
    comment = " ".join(filter(None, notes))
    return f"def {name}({parameters}){arrow}{comment and f'  # {comment}'}"


def _one_line(description: object) -> str:
    return " ".join(str(description).split())[:_MAX_DESCRIPTION]


def _parameter(name: str, parameter: Parameter) -> str:
    written = f"{name}: {kind}" if (kind := _type(parameter.schema)) else name
    return written if parameter.required else f"{written} = {parameter.default!r}"


def _type(schema: Json) -> str:
    match schema:
        case {"enum": list(choices)}:
            return f"Literal{choices!r}"
        case {"anyOf": list(choices)}:
            return " | ".join(_type(one) or "dict" for one in choices if one != {"type": "null"})
        case {"type": "array", "items": items} if item := _type(items):
            return f"list[{item}]"
        case {"properties": dict(fields)} if fields:
            typed = (f"{key!r}: {_type(part) or 'Any'}" for key, part in fields.items())
            return f"{{{', '.join(typed)}}}"
        case {"additionalProperties": values} if value := _type(values):
            return f"dict[str, {value}]"
        case {"looks_like": str(form)}:
            return repr(form)
        case {"type": str(kind)}:
            return TYPES.get(kind, "")
    return ""
