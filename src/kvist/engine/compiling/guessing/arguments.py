"""Whether the values that a program gives its tools come from the request."""

import re
from collections.abc import Iterator, Mapping

from kvist.engine.compiling import wording
from kvist.language.program import Instruction, SetStep, ToolStep
from kvist.language.schema import listed, properties
from kvist.values import Json

_SERIES = re.compile(r"\w+(?:, \w+)*,? and \w+")
_PLURAL = re.compile(r"\b(?:them|em|both|each)\b", re.IGNORECASE)


def doubts(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, ToolStep):
            for name in _made_up_numbers(step, request, context):
                yield f"the request does not give {name}={step.arguments[name]}"
            for name in made_up_names(step, request, context):
                yield f"the request does not give {name}={step.arguments[name]!r}"
    for value in _lumped(steps, request):
        yield f"the script must loop over {re.split(r',? and |, ', value)}, with for"


def made_up_names(step: ToolStep, request: str, context: Mapping[str, Json]) -> list[str]:
    """The arguments of one plain word, or none, that neither the request nor the tool has."""
    source = f"{request} {properties(context['tools'][step.tool].get('parameters') or {})}"
    source += f" {context['tools'][step.tool].get('description')}"
    known = wording.stems(source) | set(wording.words(source))
    return [
        name
        for name, value in step.arguments.items()
        if isinstance(value, str) and re.fullmatch(r"[a-z_-]*", value)
        if not known & (wording.stems(value) | set(wording.words(value)))
    ]


def _made_up_numbers(step: ToolStep, request: str, context: Mapping[str, Json]) -> list[str]:
    """The required parameters whose numbers the request does not give."""
    required = listed(context["tools"][step.tool].get("parameters") or {}, "required")
    return [
        name
        for name, value in step.arguments.items()
        if name in required and type(value) in (int, float)
        if not wording.gives_number(request, value)
    ]


def _lumped(steps: list[Instruction], request: str) -> list[str]:
    """Values such as `milk and eggs`, of a request that speaks of them as several."""
    if not _PLURAL.search(request):
        return []
    values = [step.value for step in steps if isinstance(step, SetStep)]
    values += [
        value
        for step in steps
        if isinstance(step, ToolStep) and len(step.arguments) == 1
        for value in step.arguments.values()
    ]
    return [one for one in values if isinstance(one, str) and _SERIES.fullmatch(one)]
