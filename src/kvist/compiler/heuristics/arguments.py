"""Lints for arguments that a model made up, and for the look-up that would have given them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kvist.compiler import keywords
from kvist.compiler.analysis import changes_things, constants, returned_type, variables_needed
from kvist.language.conversions import as_number
from kvist.language.evaluation import ORDERINGS
from kvist.language.instructions import AskStep, CallStep, IfBlock, Instruction, SetStep, ToolStep
from kvist.language.placeholders import placeholders
from kvist.language.schema import listed, properties
from kvist.values import Json

_SERIES = re.compile(r"\w+(?:, \w+)*,? and \w+")
# An e-mail address, or a phone number. A date may well be spelt otherwise in the request.
_CODE = re.compile(r"[\w.+-]+@[\w.-]+|(?!\d{4}-\d\d|\d\d?-\d\d?-)\+?\d[\d ()-]{6,}")
_PLURAL = re.compile(r"\b(?:them|em|both|each)\b", re.IGNORECASE)

_MEASURES = "number", "integer", "object"
_CONTACTS = {"phone": r"\d", "email": "@"}  # and what each must hold


def errors(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> Iterator[str]:
    for step in _calls_with_constants(steps):
        for name in _made_up_figures(step, request, context):
            yield f"the request does not give {name}={step.arguments[name]!r}"


def warnings(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> Iterator[str]:
    for step in _calls_with_constants(steps):
        for name in made_up_names(step, request, context):
            yield f"the request does not give {name}={step.arguments[name]!r}"
    for value in _lists_as_one_value(steps, request):
        yield f"the script must loop over {re.split(r',? and |, ', value)}, with for"


def _calls_with_constants(steps: list[Instruction]) -> Iterator[ToolStep]:
    """The calls of tools, with constants in place of their variables."""
    known = constants(steps)
    for step in steps:
        if isinstance(step, ToolStep):
            given = {name: known.get(str(value), value) for name, value in step.arguments.items()}
            yield replace(step, arguments=given)


def _made_up_figures(step: ToolStep, request: str, context: Mapping[str, Json]) -> list[str]:
    """The required parameters whose numbers, codes or addresses the request does not give."""

    def is_made_up(value: Json) -> bool:
        if type(value) in (int, float):
            return not keywords.gives_number(request, value)
        is_code = isinstance(value, str) and _CODE.fullmatch(value)
        return bool(is_code) and _letters(value) not in _letters(request)

    required = listed(context["tools"][step.tool]["parameters"] or {}, "required")
    return [name for name in required if is_made_up(step.arguments.get(name))]


def _letters(text: str) -> str:
    return "".join(keywords.words(text))


def made_up_names(step: ToolStep, request: str, context: Mapping[str, Json]) -> list[str]:
    """The arguments of one plain word, or none, that neither the request nor the tool has."""
    source = f"{request} {properties(context['tools'][step.tool]['parameters'] or {})}"
    source += f" {context['tools'][step.tool]['description']}"
    known = keywords.stems(source) | set(keywords.words(source))
    return [
        name
        for name, value in step.arguments.items()
        if isinstance(value, str) and re.fullmatch(r"[A-Z]?[a-z_-]*", value)
        if not known & (keywords.stems(value) | set(keywords.words(value)))
    ]


def _lists_as_one_value(steps: list[Instruction], request: str) -> list[str]:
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


def missing_lookups(
    steps: list[Instruction], request: str, context: Mapping[str, Json]
) -> list[str]:
    """The tools of which the program should call one before all else, if there are any."""
    called = {step.tool for step in steps if isinstance(step, ToolStep)}
    unused = [n for n in context["tools"] if n not in called and not changes_things(n, context)]
    measures = [name for name in unused if returned_type(name, context) in _MEASURES]
    for step in _calls_with_constants(steps):
        guessed = _made_up_figures(step, request, context)
        for name in [*guessed, *_contacts_by_name(step)]:
            if giving := [tool for tool in unused if _gives(tool, name, context)]:
                return giving
        if any(type(step.arguments[name]) in (int, float) for name in guessed):
            return measures
    for variable in _texts_compared_as_numbers(steps):
        taking = [tool for tool in measures if _takes_text(tool, variable, context)]
        if taking or f"{{{variable}}}" in constants(steps):
            return taking or measures
    return []


def _contacts_by_name(step: ToolStep) -> Iterator[str]:
    """`phone`, if the call has a person's name where it needs their number."""
    for name, value in step.arguments.items():
        meant = keywords.words(step.tool if name in ("to", "recipient") else name)
        for kind, sign in _CONTACTS.items():
            is_literal = isinstance(value, str) and not placeholders(value)
            if kind in meant and is_literal and not re.search(sign, value):
                yield kind


def _gives(tool: str, field: str, context: Mapping[str, Json]) -> bool:
    about = context["tools"][tool]
    given = " ".join([tool, about["description"], *properties(about["returns"] or {})])
    return bool(keywords.topics(field) & keywords.topics(given))


def _takes_text(tool: str, variable: str, context: Mapping[str, Json]) -> bool:
    parameters = properties(context["tools"][tool]["parameters"] or {})
    return any(
        keywords.singulars(name) & keywords.singulars(variable)
        for name, schema in parameters.items()
        if isinstance(schema, dict) and schema.get("type") == "string"
    )


def _texts_compared_as_numbers(steps: list[Instruction]) -> Iterator[str]:
    """The texts that are compared with a number, and such answers, if no call is given them."""
    passed = variables_needed(step for step in steps if isinstance(step, ToolStep | CallStep))
    texts = {key for key, value in constants(steps).items() if as_number(value) is None}
    texts |= {f"{{{s.target}}}" for s in steps if isinstance(s, AskStep) and s.target not in passed}
    for step in steps:
        for all_of in step.condition.alternatives if isinstance(step, IfBlock) else ():
            for one in all_of:
                name = str(one.left)
                if one.comparator in ORDERINGS and name in texts:
                    yield name[1:-1]
