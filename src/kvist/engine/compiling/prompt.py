"""What the model is told. The fixed part comes first, so that a model can reuse its reading."""

import re
from collections.abc import Iterable, Mapping

from kvist.core.conversation import Message
from kvist.engine.compiling.examples import APPS, App
from kvist.language.lowering.functions import Function, Parameter
from kvist.values import Json

MAX_DESCRIPTION = 300

INSTRUCTIONS = """\
Turn each request into a short Python script that does every step of it, and nothing else.
Use input(), print(), the listed functions, variables, f-strings, if, for and while. \
No imports, def, arithmetic or methods. Print what the user wants to know.
If the listed functions cannot do the job, reply impossible("what is missing")."""

_HEADING = "A new app. Its only functions:\n"

_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}


def opening(
    request: str, functions: Mapping[str, Function], scope: Iterable[str], failed: str = ""
) -> list[Message]:
    """The examples, and then the real functions and request.

    If the `failed` code calls a function of the examples, that function's app is left out.
    """
    copied = _copied_app(failed, functions)
    messages: list[Message] = []
    for app in APPS:
        heading = f"{_HEADING}{app.functions}\n\n"
        for example, code in app.scripts.items() if app is not copied else ():
            messages += Message("user", f"{heading}Request: {example}"), Message("assistant", code)
            heading = ""
    listed = "\n".join(map(_signature, functions, functions.values())) or "(none)"
    parts = [_HEADING + listed]
    if variables := ", ".join(name for name in scope if name.isidentifier()):
        parts.append(f"Variables that are already set: {variables}")
    parts.append(f"Request: {request}")
    return [*messages, Message("user", "\n\n".join(parts))]


def _copied_app(code: str, functions: Mapping[str, Function]) -> App | None:
    """Only the first, since each other set of examples is a long prompt to read anew."""
    called = [name for name in re.findall(r"\b(\w{1,100})\(", code) if name not in functions]
    return next((app for name in called for app in APPS if name in app.names), None)


def repair(code: str, faults: Iterable[str]) -> list[Message]:
    listed = "".join(f"- {fault}\n" for fault in faults)
    complaint = f"That script is wrong:\n{listed}Write the corrected script."
    return [Message("assistant", code), Message("user", complaint)]


def _signature(name: str, function: Function) -> str:
    parameters = ", ".join(map(_parameter, function.parameters, function.parameters.values()))
    returns = _type(function.returns, brief=True)
    notes = ["An AI agent." if function.is_agent else "", _line(function.description)]
    notes += [
        f"{key}: {_line(parameter.schema['description'])}"
        for key, parameter in function.parameters.items()
        if isinstance(parameter.schema, dict) and parameter.schema.get("description")
    ]
    if fields := _fields(function.returns):
        notes.append(f"Fields: {', '.join(fields)}")
    comment = " ".join(filter(None, notes))
    return f"{name}({parameters}){returns and f' -> {returns}'}{comment and f'  # {comment}'}"


def _parameter(name: str, parameter: Parameter) -> str:
    written = f"{name}: {kind}" if (kind := _type(parameter.schema)) else name
    return written if parameter.required else f"{written} = {default_of(parameter)!r}"


def default_of(parameter: Parameter) -> Json:
    return parameter.schema.get("default") if isinstance(parameter.schema, dict) else None


def _type(schema: Json, brief: bool = False) -> str:
    """A `brief` type leaves out the fields of a dict."""
    match schema:
        case {"enum": list(choices)}:
            return f"Literal{choices!r}"
        case {"anyOf": list(choices)}:
            return " | ".join(_type(choice, brief) or "dict" for choice in choices)
        case {"type": "array", "items": items} if item := _type(items, brief):
            return f"list[{item}]"
        case {"properties": dict(fields)} if fields and not brief:
            typed = (f"{key!r}: {_type(part) or 'Any'}" for key, part in fields.items())
            return f"{{{', '.join(typed)}}}"
        case {"type": str(kind)}:
            return _TYPES.get(kind, "")
    return ""


def _fields(schema: Json) -> list[str]:
    match schema:
        case {"properties": dict(fields)} | {"items": {"properties": dict(fields)}}:
            return list(fields)
    return []


def _line(description: str) -> str:
    return " ".join(description.split())[:MAX_DESCRIPTION]
