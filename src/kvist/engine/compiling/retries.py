"""What the model is asked, given its attempts so far."""

from collections.abc import Mapping
from typing import NamedTuple

from kvist.core.conversation import Message
from kvist.engine.compiling import prompt
from kvist.engine.compiling.attempts import Attempt
from kvist.engine.compiling.cues import cues_in
from kvist.engine.compiling.guessing.grammars import grammar
from kvist.engine.compiling.guessing.narrowing import narrowed
from kvist.engine.compiling.guessing.shape import ASKS_UNASKED
from kvist.language.lowering.functions import functions_of
from kvist.values import Json


class Prompt(NamedTuple):
    messages: list[Message]
    grammar: str = ""


def mending(attempts: list[Attempt], request: str, context: Mapping[str, Json]) -> Prompt:
    """A capable model mends the script that it is shown. Between repairs, it starts again."""
    messages = prompt.opening(request, functions_of(context), context["scope"])
    if len(attempts) % 2 and (last := attempts[-1]).code:
        messages += prompt.repair(last.code, last.findings)
    return Prompt(messages)


def afresh(attempts: list[Attempt], request: str, context: Mapping[str, Json]) -> Prompt:
    """A small model copies a script that it is shown. It does better with less to go wrong on."""
    last = next((one for one in reversed(attempts) if one.notes), attempts[0])
    offer = narrowed(last.program, last.notes, request, context, last.look_ups)
    cues = cues_in(request, context["agents"])
    return Prompt(
        prompt.opening(request, offer, context["scope"], last.notes),
        grammar(
            [name for name, one in offer.items() if one.name in last.look_ups],
            asks_first=cues.asks and not (cues.needs_consent or cues.repeats),
            may_ask=not any(ASKS_UNASKED in one.faults + one.doubts for one in attempts),
        ),
    )
