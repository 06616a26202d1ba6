"""What the model is told. The fixed part comes first, so that a model can reuse its reading."""

from collections.abc import Iterable, Mapping

from kvist.core.conversation import Message
from kvist.engine.compiling.cues import Cues, cues_in
from kvist.engine.compiling.examples import EXAMPLES
from kvist.scripts.functions import Function, Parameter
from kvist.values import Json

MAX_DESCRIPTION = 300
FIXED_MESSAGES = 2 * len(EXAMPLES)

INSTRUCTIONS = """\
Turn each request into a short Python script that does every step of it, and nothing else.
Use input(), print(), the listed functions, variables, f-strings, if, for and while. \
No imports, def, arithmetic or methods. Print what the user wants to know.
If the listed functions cannot do the job, reply impossible("what is missing")."""

BARE_INSTRUCTIONS = "Write a Python script that does what the request asks."

_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}


def opening(request: str, functions: Mapping[str, Function], scope: Iterable[str]) -> list[Message]:
    """The examples, and then the real functions and request."""
    messages: list[Message] = []
    for example in EXAMPLES:
        messages.append(_task(example.signatures, example.request, cues_in(example.request)))
        messages.append(Message("assistant", example.script))
    agents = [function.name for function in functions.values() if function.is_agent]
    return [*messages, _task(_listed(functions, scope), request, cues_in(request, agents))]


def bare(request: str, functions: Mapping[str, Function], scope: Iterable[str]) -> Message:
    """All that a trained model is told. A change to this form calls for new training."""
    lines = ["Functions:", *_listed(functions, scope), "", f"Request: {request}"]
    return Message("user", "\n".join(lines))


def _listed(functions: Mapping[str, Function], scope: Iterable[str]) -> list[str]:
    listed = [*map(_signature, functions, functions.values())] or ["(none)"]
    if variables := ", ".join(name for name in scope if name.isidentifier()):
        listed.append(f"Variables that are already set: {variables}")
    return listed


def _task(listed: list[str], request: str, cues: Cues) -> Message:
    """A small model misses what the wording implies, so the last line spells it out."""
    likely = {
        "input": cues.asks,
        "while": cues.repeats,
        "for": cues.goes_through and not cues.repeats,
        "if": cues.has_condition,
    }
    lines = ["Functions:", *listed, "", f"Request: {request}"]
    if hint := ", ".join(word for word, is_likely in likely.items() if is_likely):
        lines.append(f"Likely needs: {hint}")
    return Message("user", "\n".join(lines))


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


def _line(description: object) -> str:
    return " ".join(str(description).split())[:MAX_DESCRIPTION]
