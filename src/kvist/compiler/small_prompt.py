"""What a small model is told: worked examples first, so that it can reuse its reading of them."""

from collections.abc import Mapping

from kvist.compiler import prompt
from kvist.compiler.cues import Cues, cues_in
from kvist.compiler.examples import COMPUTING_EXAMPLES, EXAMPLES
from kvist.core.messages import Message
from kvist.scripts.functions import Function, Parameter, functions_of
from kvist.scripts.stubs import TYPES
from kvist.values import Json

INSTRUCTIONS = """\
Turn each request into a short Python script that does every step of it, and nothing else.
Use input(), print(), the listed functions and Python's standard library. \
Print what the user wants to know.
If the listed functions cannot do the job, reply impossible("what is missing")."""

BARE_INSTRUCTIONS = "Write a Python script that does what the request asks."

_TRAINED_DESCRIPTION = 300  # characters


def opening(request: str, context: Mapping[str, Json]) -> list[Message]:
    """The examples, and then the real functions and request."""
    messages: list[Message] = []
    cues = cues_in(request, context["agents"])
    for example in COMPUTING_EXAMPLES if cues.computes else EXAMPLES:
        messages.append(_task(example.signatures, example.request, cues_in(example.request)))
        messages.append(Message("assistant", example.script))
    # An earlier request that this one does not speak of would only be copied.
    earlier = prompt.earlier_turns(context["history"][-1:]) if cues.refers_back else []
    listed = [*_listed(context, None), *earlier]
    listed.insert(len(context["tools"]) + len(context["agents"]) or 1, prompt.today())
    return [*messages, _task(listed, request, cues)]


def bare(request: str, context: Mapping[str, Json]) -> Message:
    """All that a trained model is told. A change to this form calls for new training."""
    lines = ["Functions:", *_listed(context, _TRAINED_DESCRIPTION), "", f"Request: {request}"]
    return Message("user", "\n".join(lines))


def _listed(context: Mapping[str, Json], longest: int | None) -> list[str]:
    functions = functions_of(context)
    listed = [_signature(name, one, longest) for name, one in functions.items()] or ["(none)"]
    return [*listed, *filter(None, [prompt.variables({**context, "types": {}})])]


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


def _signature(name: str, function: Function, longest: int | None) -> str:
    def one_line(description: object) -> str:
        return " ".join(str(description).split())[:longest]

    parameters = ", ".join(map(_parameter, function.parameters, function.parameters.values()))
    returns = _type(function.returns, brief=True)
    notes = ["An AI agent." if function.is_agent else "", one_line(function.description)]
    notes += [
        f"{key}: {one_line(parameter.schema['description'])}"
        for key, parameter in function.parameters.items()
        if isinstance(parameter.schema, dict) and parameter.schema.get("description")
    ]
    if fields := _fields(function.returns):
        notes.append(f"Fields: {', '.join(fields)}")
    comment = " ".join(filter(None, notes))
    return f"{name}({parameters}){returns and f' -> {returns}'}{comment and f'  # {comment}'}"


def _parameter(name: str, parameter: Parameter) -> str:
    written = f"{name}: {kind}" if (kind := _type(parameter.schema)) else name
    return written if parameter.required else f"{written} = {parameter.default!r}"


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
            return TYPES.get(kind, "")
    return ""


def _fields(schema: Json) -> list[str]:
    match schema:
        case {"properties": dict(fields)} | {"items": {"properties": dict(fields)}}:
            return list(fields)
    return []
