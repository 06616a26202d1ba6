"""Whether the values that a program gives its tools come from the request."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kvist.compiler import wording
from kvist.compiler.usage import constants
from kvist.language.instructions import Instruction, SetStep, ToolStep
from kvist.language.schema import listed, properties
from kvist.values import Json

_SERIES = re.compile(r"\w+(?:, \w+)*,? and \w+")
# An e-mail address, or a phone number. A date may well be spelt otherwise in the request.
_CODE = re.compile(r"[\w.+-]+@[\w.-]+|(?!\d{4}-\d\d|\d\d?-\d\d?-)\+?\d[\d ()-]{6,}")
_PLURAL = re.compile(r"\b(?:them|em|both|each)\b", re.IGNORECASE)


def faults(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> Iterator[str]:
    for step in filled_in(steps):
        for name in made_up_figures(step, request, context):
            yield f"the request does not give {name}={step.arguments[name]!r}"


def doubts(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> Iterator[str]:
    for step in filled_in(steps):
        for name in made_up_names(step, request, context):
            yield f"the request does not give {name}={step.arguments[name]!r}"
    for value in _lumped(steps, request):
        yield f"the script must loop over {re.split(r',? and |, ', value)}, with for"


def filled_in(steps: list[Instruction]) -> Iterator[ToolStep]:
    """The calls of tools, with constants in place of their variables."""
    known = constants(steps)
    for step in steps:
        if isinstance(step, ToolStep):
            given = {name: known.get(str(value), value) for name, value in step.arguments.items()}
            yield replace(step, arguments=given)


def made_up_figures(step: ToolStep, request: str, context: Mapping[str, Json]) -> list[str]:
    """The required parameters whose numbers, codes or addresses the request does not give."""

    def is_made_up(value: Json) -> bool:
        if type(value) in (int, float):
            return not wording.gives_number(request, value)
        is_code = isinstance(value, str) and _CODE.fullmatch(value)
        return bool(is_code) and _plain(value) not in _plain(request)

    required = listed(context["tools"][step.tool].get("parameters") or {}, "required")
    return [name for name in required if is_made_up(step.arguments.get(name))]


def _plain(text: str) -> str:
    return "".join(wording.words(text))


def made_up_names(step: ToolStep, request: str, context: Mapping[str, Json]) -> list[str]:
    """The arguments of one plain word, or none, that neither the request nor the tool has."""
    source = f"{request} {properties(context['tools'][step.tool].get('parameters') or {})}"
    source += f" {context['tools'][step.tool].get('description')}"
    known = wording.stems(source) | set(wording.words(source))
    return [
        name
        for name, value in step.arguments.items()
        if isinstance(value, str) and re.fullmatch(r"[A-Z]?[a-z_-]*", value)
        if not known & (wording.stems(value) | set(wording.words(value)))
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
