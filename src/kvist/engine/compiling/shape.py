"""Whether a program asks, tests and repeats where the request's wording says that it should."""

import re
from collections.abc import Iterator, Mapping

from kvist.engine.compiling.cues import Cues, cues_in
from kvist.engine.compiling.wording import has_effect, is_english
from kvist.language.program import AskStep, EachBlock, IfBlock, Instruction, RepeatBlock, ToolStep
from kvist.values import Json

ASKS_UNASKED = "the script must not use input(); take the values from the request"
_MUST_ASK = "the script must ask the user, with input()"


def faults(steps: list[Instruction], cues: Cues) -> Iterator[str]:
    if cues.surely_asks and not any(isinstance(step, AskStep) for step in steps):
        yield _MUST_ASK
    if cues.needs_consent and not _waits_for_consent(steps):
        yield "the script must first ask for a yes with input(), and test the answer with if"


def doubts(steps: list[Instruction], cues: Cues, context: Mapping[str, Json]) -> Iterator[str]:
    kinds = set(map(type, steps))
    if cues.asks and AskStep not in kinds:
        yield _MUST_ASK
    if cues.has_condition and not kinds & {IfBlock, RepeatBlock}:
        yield "the script must test the condition, with if"
    if cues.repeats and RepeatBlock not in kinds:
        yield "the script must repeat, with while"
    records = {
        f"{{{step.target}}}": step.tool
        for step in steps
        if isinstance(step, ToolStep)
        if (context["tools"][step.tool].get("returns") or {}).get("type") == "object"
    }
    for step in steps:
        if isinstance(step, EachBlock) and (tool := records.get(str(step.items))):
            yield f"{tool} gives a dict; loop over one of its fields"


def unasked_questions(code: str, request: str, context: Mapping[str, Json]) -> Iterator[str]:
    """A doubt that can be told also of code which gives no program."""
    is_invited = cues_in(request, context.get("agents") or ()).asks
    if re.search(r"\binput\(", code) and is_english(request) and not is_invited:
        yield ASKS_UNASKED


def _waits_for_consent(steps: list[Instruction]) -> bool:
    """Whether an answer is tested, and not only after the last thing that the script changes."""
    tests = [n for n, step in enumerate(steps) if isinstance(step, IfBlock | RepeatBlock)]
    effects = [n for n, s in enumerate(steps) if isinstance(s, ToolStep) and has_effect(s.tool)]
    has_answer = any(isinstance(step, AskStep) for step in steps)
    return has_answer and bool(tests) and (not effects or tests[0] < effects[-1])
