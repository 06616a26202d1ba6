"""Whether a program asks, tests and repeats where the request's wording says that it should."""

import re
from collections.abc import Iterator, Mapping

from kvist.compiler.cues import Cues, cues_in
from kvist.compiler.tool_kinds import changes_things, looks_up, returned_type
from kvist.compiler.usage import literal_text
from kvist.compiler.wording import is_english
from kvist.language.instructions import (
    AskStep,
    CallStep,
    DoneStep,
    EachBlock,
    IfBlock,
    Instruction,
    RepeatBlock,
    ToolStep,
    walk,
)
from kvist.values import Json

_ASKS_UNASKED = "the script must not use input(); take the values from the request"
_YES_OR_NO = re.compile(r"\b(?:y|n|yes|no|ok\w*|go|sure|approve\w*|confirm\w*|agree\w*)\b", re.I)
_MUST_ASK = "the script must ask the user, with input()"


def faults(steps: list[Instruction], cues: Cues, context: Mapping[str, Json]) -> Iterator[str]:
    if cues.surely_asks and not any(isinstance(step, AskStep) for step in steps):
        yield _MUST_ASK
    if cues.needs_consent and not _waits_for_consent(steps, context):
        yield "the script must first ask for a yes with input(), and test the answer with if"
    for loop in steps:
        is_endless = isinstance(loop, RepeatBlock) and loop.count is None and not loop.until
        if is_endless and not any(isinstance(step, DoneStep) for step in walk([loop])):
            yield "the while loop must have a way to end"


def doubts(steps: list[Instruction], cues: Cues, context: Mapping[str, Json]) -> Iterator[str]:
    kinds = set(map(type, steps))
    if cues.asks and AskStep not in kinds:
        yield _MUST_ASK
    if cues.has_condition and not kinds & {IfBlock, RepeatBlock}:
        yield "the script must test the condition, with if"
    if cues.repeats and RepeatBlock not in kinds:
        yield "the script must repeat, with while"
    loops = [step for step in steps if isinstance(step, RepeatBlock)]
    if len(loops) == 1 and not any(isinstance(one, ToolStep | CallStep) for one in walk(loops)):
        for step in steps[: steps.index(loops[0])]:
            if isinstance(step, CallStep):
                yield f"the script must call {step.agent} inside the while loop"
    records = {
        f"{{{step.target}}}": step.tool
        for step in steps
        if isinstance(step, ToolStep) and returned_type(step.tool, context) == "object"
    }
    for step in steps:
        if isinstance(step, EachBlock) and (tool := records.get(str(step.items))):
            yield f"{tool} gives a dict; loop over one of its fields"


def unasked_questions(code: str, request: str, context: Mapping[str, Json]) -> Iterator[str]:
    """A doubt that can be told also of code which gives no program."""
    is_invited = cues_in(request, context["agents"]).asks
    if re.search(r"\binput\(", code) and is_english(request) and not is_invited:
        yield _ASKS_UNASKED


def _waits_for_consent(steps: list[Instruction], context: Mapping[str, Json]) -> bool:
    """Whether an answer is tested, and the last thing that may be a change depends on a test."""
    tools = [step for step in steps if isinstance(step, ToolStep)]
    effects = [step for step in tools if changes_things(step.tool, context)]
    effects = effects or [step for step in tools if not looks_up(step.tool, context)]
    guarded: list[Instruction] = []
    for place, step in enumerate(steps):
        if isinstance(step, IfBlock | RepeatBlock):
            inside = list(walk([step]))
            can_stop = any(isinstance(one, DoneStep | RepeatBlock) for one in inside)
            guarded += steps[place:] if can_stop else inside
    tested = literal_text(step for step in steps if isinstance(step, IfBlock | RepeatBlock))
    has_answer = any(isinstance(step, AskStep) for step in steps) and _YES_OR_NO.search(tested)
    is_guarded = not effects or any(step is effects[-1] for step in guarded)
    return bool(has_answer) and is_guarded
