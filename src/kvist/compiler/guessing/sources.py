"""The look-up that a program leaves out, where it guesses at a value that a tool would give."""

import re
from collections.abc import Iterator, Mapping

from kvist.compiler import wording
from kvist.compiler.guessing import arguments
from kvist.compiler.tool_kinds import changes_things, returned_type
from kvist.compiler.usage import constants, variables_needed
from kvist.language.conversions import as_number
from kvist.language.evaluation import ORDERINGS
from kvist.language.instructions import AskStep, CallStep, IfBlock, Instruction, ToolStep
from kvist.language.placeholders import placeholders
from kvist.language.schema import properties
from kvist.values import Json

_MEASURES = "number", "integer", "object"
_CONTACTS = {"phone": r"\d", "email": "@"}  # and what each must hold


def missing(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The tools of which the program should call one before all else, if there are any."""
    called = {step.tool for step in steps if isinstance(step, ToolStep)}
    unused = [n for n in context["tools"] if n not in called and not changes_things(n, context)]
    measures = [name for name in unused if returned_type(name, context) in _MEASURES]
    for step in arguments.filled_in(steps):
        guessed = arguments.made_up_figures(step, request, context)
        for name in [*guessed, *_contacts_by_name(step)]:
            if giving := [tool for tool in unused if _gives(tool, name, context)]:
                return giving
        if any(type(step.arguments[name]) in (int, float) for name in guessed):
            return measures
    for variable in _measured(steps):
        taking = [tool for tool in measures if _takes_text(tool, variable, context)]
        if taking or f"{{{variable}}}" in constants(steps):
            return taking or measures
    return []


def _contacts_by_name(step: ToolStep) -> Iterator[str]:
    """`phone`, if the call has a person's name where it needs their number."""
    for name, value in step.arguments.items():
        meant = wording.words(step.tool if name in ("to", "recipient") else name)
        for kind, sign in _CONTACTS.items():
            is_literal = isinstance(value, str) and not placeholders(value)
            if kind in meant and is_literal and not re.search(sign, value):
                yield kind


def _gives(tool: str, field: str, context: Mapping[str, Json]) -> bool:
    about = context["tools"][tool]
    given = " ".join([tool, about["description"], *properties(about["returns"] or {})])
    return bool(wording.topics(field) & wording.topics(given))


def _takes_text(tool: str, variable: str, context: Mapping[str, Json]) -> bool:
    parameters = properties(context["tools"][tool]["parameters"] or {})
    return any(
        wording.singulars(name) & wording.singulars(variable)
        for name, schema in parameters.items()
        if isinstance(schema, dict) and schema.get("type") == "string"
    )


def _measured(steps: list[Instruction]) -> Iterator[str]:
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
