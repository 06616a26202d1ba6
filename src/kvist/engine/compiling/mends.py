"""Slips in a program that small models make often, mended without asking again."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from kvist.engine.compiling.cues import cues_in
from kvist.engine.compiling.relevance import looks_up, strays
from kvist.engine.compiling.usage import literal_text, variables_needed, variables_read
from kvist.engine.compiling.wording import has_effect, stems, task_for
from kvist.language.lowering.functions import identifier
from kvist.language.placeholders import escape
from kvist.language.program import (
    AskStep,
    CallStep,
    EachBlock,
    IfBlock,
    Instruction,
    Program,
    RepeatBlock,
    SayStep,
    SetStep,
    ToolStep,
    walk,
)
from kvist.values import Json


def mended(program: Program, request: str, context: Mapping[str, Json]) -> Program:
    program = _without_strays(_without_repeats(program), request, context)
    program = _with_agents_briefed(program, request)
    return _with_results_shown(_with_wanted_shown(program, request, context), context)


def _rewritten(
    steps: list[Instruction], rewrite: Callable[[Instruction], list[Instruction]]
) -> list[Instruction]:
    """With what `rewrite` gives in place of each instruction that is not a block."""
    result: list[Instruction] = []
    for step in steps:
        match step:
            case IfBlock(_, body, otherwise):
                yes, no = _rewritten(body, rewrite), _rewritten(otherwise, rewrite)
                result.append(replace(step, body=yes, otherwise=no))
            case EachBlock(body=body) | RepeatBlock(body=body):
                result.append(replace(step, body=_rewritten(body, rewrite)))
            case _:
                result += rewrite(step)
    return result


def _without_repeats(program: Program) -> Program:
    """`print(f(1))` and then `g(f(1))` mean one look-up, and so do `if f(1) ... elif f(1)`."""
    steps = [*program.instructions]
    needed = variables_needed(walk(steps))
    for place, first in enumerate(steps):
        if not isinstance(first, ToolStep) or has_effect(first.tool):
            continue
        match later := _next_action(steps[place + 1 :]):
            case IfBlock(_, body, otherwise):
                candidates = [_next_action(body), _next_action(otherwise)]
            case ToolStep(target=target) if first.target not in needed:
                candidates = [later] if target in needed or not first.target else []
            case _:
                continue
        for again in candidates:
            if isinstance(again, ToolStep) and replace(first, target=again.target) == again:
                if not again.target or first.target in variables_needed([first]):
                    continue
                steps[place] = first = replace(first, target=first.target or again.target)
                alias = SetStep(again.target, f"{{{first.target}}}")
                same: list[Instruction] = [] if first.target == again.target else [alias]
                steps[place + 1 :] = _rewritten(steps[place + 1 :], partial(_swapped, again, same))
    return Program(steps)


def _next_action(steps: list[Instruction]) -> Instruction | None:
    return next((step for step in steps if not isinstance(step, SayStep)), None)


def _swapped(old: Instruction, new: list[Instruction], step: Instruction) -> list[Instruction]:
    return new if step is old else [step]


def _without_strays(program: Program, request: str, context: Mapping[str, Json]) -> Program:
    """Without the look-ups that were added only because they were listed, and what shows them."""
    unwanted = strays(list(walk(program.instructions)), request, context)
    names = {step.target for step in unwanted}

    def kept(step: Instruction) -> list[Instruction]:
        shows_it = isinstance(step, SayStep) and set() < variables_read(Program([step])) <= names
        return [] if shows_it or step in unwanted else [step]

    pruned = Program(_rewritten(program.instructions, kept))
    has_hollow = any(getattr(step, "body", None) == [] for step in walk(pruned.instructions))
    is_still_read = variables_read(pruned) & names
    return program if has_hollow or is_still_read or not pruned.instructions else pruned


def _with_wanted_shown(program: Program, request: str, context: Mapping[str, Json]) -> Program:
    """Show a look-up whose result is dropped, and a draft that the person is to see or judge."""
    steps = list(walk(program.instructions))
    cues = cues_in(request, context.get("agents") or ())
    said = variables_read(Program([s for s in steps if isinstance(s, SayStep | AskStep)]))
    drafts = [step for step in steps if isinstance(step, CallStep) and step.target]
    must_be_seen = cues.shows or cues.needs_consent
    name = identifier("result", {*variables_read(program), *(context.get("scope") or ())})

    def shown(step: Instruction) -> list[Instruction]:
        match step:
            case CallStep(target=str(target)) if must_be_seen and step is drafts[-1]:
                return [step, SayStep(f"{{{target}}}")]
            case ToolStep(tool, target=None) if looks_up(tool, context):
                return [replace(step, target=name), SayStep(f"{{{name}}}")]
        return [step]

    is_collected = any(isinstance(step, EachBlock) and step.target for step in steps)
    return program if said or is_collected else Program(_rewritten(program.instructions, shown))


def _with_agents_briefed(program: Program, request: str) -> Program:
    """Put the task that the request gives an agent before a prompt that has no word of it."""
    steps = list(walk(program.instructions))
    agents = [step.agent for step in steps if isinstance(step, CallStep)]
    shared = literal_text(step for step in steps if isinstance(step, SetStep))

    def briefed(step: Instruction) -> list[Instruction]:
        if isinstance(step, CallStep) and agents.count(step.agent) == 1:
            task = task_for(step.agent, request)
            if stems(task) and not stems(task) & stems(f"{literal_text([step])} {shared}"):
                return [replace(step, text=f"{escape(task[0].upper() + task[1:])}:\n{step.text}")]
        return [step]

    return Program(_rewritten(program.instructions, briefed))


def _with_results_shown(program: Program, context: Mapping[str, Json]) -> Program:
    """Of a program that is only a row of look-ups, every result is wanted."""
    steps = program.instructions
    if variables_read(program) or not all(
        isinstance(step, ToolStep) and not has_effect(step.tool) for step in steps
    ):
        return _with_last_result_shown(program, context)
    shown = (_with_last_result_shown(Program([step]), context) for step in steps)
    return Program([step for part in shown for step in part.instructions])


def _with_last_result_shown(program: Program, context: Mapping[str, Json]) -> Program:
    """An agent's last answer is always shown, and a tool's if the program is otherwise silent."""
    *start, last = program.instructions
    match last:
        case CallStep():
            pass
        case ToolStep(tool) if not any(isinstance(step, SayStep) for step in walk(start)):
            if context["tools"][tool].get("returns") == {"type": "null"}:
                return program
        case _:
            return program
    taken = {*variables_read(program), *(context.get("scope") or ())}
    name = last.target or identifier("result", taken)
    return Program([*start, replace(last, target=name), SayStep(f"{{{name}}}", line=last.line)])
