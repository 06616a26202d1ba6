"""Slips in a program that small models make often, mended without asking again."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from kvist.compiler.cues import cues_in
from kvist.compiler.guessing.relevance import strays
from kvist.compiler.tool_kinds import changes_things, looks_up, returned_type
from kvist.compiler.usage import literal_text, variables_needed, variables_read
from kvist.compiler.wording import stems, task_for
from kvist.language.instructions import (
    AskStep,
    CallStep,
    EachBlock,
    IfBlock,
    Instruction,
    RepeatBlock,
    SayStep,
    SetStep,
    ToolStep,
    walk,
)
from kvist.language.placeholders import escape
from kvist.language.program import Program
from kvist.language.schema import properties
from kvist.language.shapes import Shape
from kvist.scripts.functions import identifier
from kvist.values import Json

_ON_PURPOSE = re.compile(r"\b(?:again|twice|another|retry|second|two|both|times)\b", re.IGNORECASE)


def mended(program: Program, request: str, context: Mapping[str, Json]) -> Program:
    program = _with_fields_picked(_without_dead_ends(program, context), context)
    if not _ON_PURPOSE.search(request):
        program = _without_repeats(program, context)
    program = _with_agents_briefed(_without_strays(program, request, context), request)
    return _with_wanted_shown(program, request, context)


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


def _without_dead_ends(program: Program, context: Mapping[str, Json]) -> Program:
    """Without the values and look-ups that nothing reads, where other results are read."""
    read, steps = variables_read(program), program.instructions

    def is_dead(step: Instruction) -> bool:
        is_idle = isinstance(step, ToolStep) and looks_up(step.tool, context)
        target = step.target if isinstance(step, SetStep | ToolStep) else None
        return (is_idle or isinstance(step, SetStep)) and bool(target) and target not in read

    kept = [*(step for step in steps[:-1] if not is_dead(step)), steps[-1]]
    has_call = any(isinstance(step, ToolStep | CallStep) for step in walk(kept))
    if len(kept) == len(steps) or not (read and has_call):
        return program
    return _without_dead_ends(Program(kept), context)


def _with_fields_picked(program: Program, context: Mapping[str, Json]) -> Program:
    """A whole record, given for a parameter that is named like one of its fields, means that."""
    records = {
        f"{{{step.target}}}": context["tools"][step.tool]
        for step in walk(program.instructions)
        if isinstance(step, ToolStep) and returned_type(step.tool, context) == "object"
    }

    def picked(step: Instruction) -> list[Instruction]:
        if not isinstance(step, ToolStep):
            return [step]
        given = dict(step.arguments)
        for name, schema in properties(context["tools"][step.tool]["parameters"] or {}).items():
            if (maker := records.get(str(given.get(name)))) and Shape(schema).kind() != "object":
                described = re.findall(r"\w+", (maker["description"]).partition("fields")[2])
                if name in {*properties(maker["returns"]), *described}:
                    given[name] = f"{given[name][:-1]}.{name}}}"
        return [replace(step, arguments=given)]

    return Program(_rewritten(program.instructions, picked))


def _without_repeats(program: Program, context: Mapping[str, Json]) -> Program:
    """`print(f(1))` and then `g(f(1))` mean one look-up, and so do `if f(1) ... elif f(1)`."""
    steps = [*program.instructions]
    needed = variables_needed(walk(steps))
    for place, first in enumerate(steps):
        if not isinstance(first, ToolStep) or changes_things(first.tool, context):
            continue
        if not (first.arguments or looks_up(first.tool, context)):  # such as a roll of a die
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
    return program if _has_hollow(steps) else Program(steps)


def _has_hollow(steps: list[Instruction]) -> bool:
    return any(getattr(step, "body", None) == [] for step in walk(steps))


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
    has_hollow = _has_hollow(pruned.instructions)
    is_still_read = variables_read(pruned) & names
    return program if has_hollow or is_still_read or not pruned.instructions else pruned


def _with_wanted_shown(program: Program, request: str, context: Mapping[str, Json]) -> Program:
    """Show a look-up whose result is dropped, and a draft that the person is to see or judge."""
    steps = list(walk(program.instructions))
    cues = cues_in(request, context["agents"])
    said = variables_read(Program([s for s in steps if isinstance(s, SayStep | AskStep)]))
    drafts = [step for step in steps if isinstance(step, CallStep) and step.target]
    must_be_seen = cues.shows or cues.needs_consent
    name = identifier("result", {*variables_read(program), *context["scope"]})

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
