"""Whether the tools and agents that a program calls are those that the request is about.

A small model that has no fitting tool takes the nearest one.
"""

from collections.abc import Iterable, Iterator, Mapping

from kvist.compiler import wording
from kvist.compiler.cues import cues_in
from kvist.compiler.guessing.arguments import made_up_names
from kvist.compiler.tool_kinds import changes_things, looks_up
from kvist.compiler.usage import literal_text, variables_needed
from kvist.language.instructions import AskStep, CallStep, Instruction, ToolStep
from kvist.language.schema import properties
from kvist.values import Json

_TELLING = 3  # so many words that a tool does not share are more than another way to say it


def misfits(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> Iterator[str]:
    """Findings on each tool or agent that has no word in common with the request."""
    if not wording.is_english(request):
        return
    asked, offered = _topics_asked(request), _topics_offered(context)
    called = _called(steps)
    unmet = asked.difference(*(offered[name] for name in called))
    better = [name for name in context["tools"] if set() < wording.topics(name) <= unmet]
    # The notes on parameters can explain a word, but are too many to show that a tool fits.
    purposes = _topics_offered(context, with_notes=False)
    strangers = sorted(name for name in called if not asked & purposes[name])
    unexplained = unmet - _topics_spelt(steps)
    is_adrift = len(strangers) == len(called) == 1 and len(unexplained) >= _TELLING
    for name in strangers:
        if len(called) == 1 and better:
            yield f"{name} has nothing to do with the request; see if {better[0]} fits"
        elif is_adrift and name not in context["agents"]:
            yield f"{name} has nothing to do with the request"


def passed_over(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The unused tools whose verb the request has, as `restart` for `restart_server`."""
    called = " ".join(step.tool for step in steps if isinstance(step, ToolStep))
    wanted = set(wording.words(request)) - set(wording.words(called))
    return [
        name
        for name in context["tools"]
        if wanted.intersection(wording.words(name)[:1])
        and wording.has_effect(wording.words(name)[0])
    ]


def extras(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The tools that look called only because they were listed.

    They share no word with the request, are not the first to be given one, and no other step needs
    their result. One such may be the request in other words, if it is the only call, or the only
    one with an effect.
    """
    fitting = related(request, context)
    needed = variables_needed(steps)
    calls = [step for step in steps if isinstance(step, ToolStep | CallStep)]
    tools = [step for step in calls if isinstance(step, ToolStep)]
    asked = _topics_asked(request)
    for place, step in enumerate(tools):
        if asked & _topics_spelt([step]) - _topics_spelt(tools[:place]):
            fitting.add(step.tool)
    strangers = sorted({s.tool for s in tools if s.tool not in fitting and s.target not in needed})
    has_company = len({getattr(step, "tool", "") for step in calls}) > 1
    effects = {step.tool for step in tools if wording.has_effect(step.tool)}
    if len(strangers) == 1 and (effects == {*strangers} or not has_company):
        return []
    return strangers


def strays(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[ToolStep]:
    """The look-ups that no step needs, and for which the rest leaves no word of the request."""
    if not wording.is_english(request):
        return []
    offered, needed = _topics_offered(context, with_notes=False), variables_needed(steps)
    calls = [step for step in steps if isinstance(step, ToolStep | CallStep)]
    wants_output = cues_in(request).shows or "?" in request

    def is_stray(step: ToolStep) -> bool:
        others = [call for call in calls if _callee(call) != step.tool]
        shown = [call for call in others if call.target and not wording.has_effect(_callee(call))]
        unmet = _unmet_without(step.tool, steps, request, offered)
        is_afterthought = step is calls[-1] and not step.arguments and not wants_output
        if is_afterthought or made_up_names(step, request, context):  # no other word will mean it
            unmet &= offered[step.tool]
        return bool(others) and not unmet and (bool(shown) or not wants_output)

    return [
        step
        for step in calls
        if isinstance(step, ToolStep) and step.target and step.target not in needed
        if looks_up(step.tool, context) and is_stray(step)
    ]


def idle_agents(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The agents for which the other calls leave no word of the request."""
    called = _called(steps)
    offered, fitting = _topics_offered(context, with_notes=False), related(request, context)
    return [
        name
        for name in context["agents"]
        if name in called - fitting and len(called) > 1 and wording.is_english(request)
        if not _unmet_without(name, steps, request, offered)
    ]


def _unmet_without(
    name: str, steps: list[Instruction], request: str, offered: Mapping[str, set[str]]
) -> set[str]:
    calls = [step for step in steps if isinstance(step, ToolStep | CallStep)]
    others = [call for call in calls if _callee(call) != name]
    questions = [step for step in steps if isinstance(step, AskStep)]
    spelt = _topics_spelt([*questions, *others]) | wording.topics("ask say")
    return _topics_asked(request).difference(spelt, *(offered[_callee(one)] for one in others))


def left_out(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The unused tools with a word of the request that the program lacks, the likeliest first."""
    offered = _topics_offered(context, with_notes=False)
    called = _called(steps)
    is_question = cues_in(request).is_question
    strangers = [] if is_question else stand_ins(steps, request, context)
    is_at_a_loss = bool(strangers) and not called & context["tools"].keys()
    trusted = (step for step in steps if getattr(step, "agent", None) not in strangers)
    handled = "" if is_at_a_loss else literal_text(trusted)
    unmet = _topics_asked(request).difference(
        wording.topics(handled), *(offered[name] for name in called)
    )
    wanted = {word for word in wording.singulars(request) if wording.topics(word) & unmet}

    def likeness(name: str) -> int:
        in_name = len(wanted & wording.singulars(name))
        in_all = in_name + len(wanted & wording.singulars(context["tools"][name]["description"]))
        # A model does as it is told, so one word of a description must not lead to a change.
        is_risky = changes_things(name, context) and (is_question or (not in_name and in_all < 2))
        return 0 if is_risky or name in called else in_all

    return sorted(filter(likeness, context["tools"]), key=likeness, reverse=True)


def stand_ins(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The unrelated agents that are given only words, and no data: a model at a loss does that."""
    fitting = related(request, context)
    return [
        step.agent
        for step in steps
        if isinstance(step, CallStep) and step.agent not in fitting and not variables_needed([step])
    ]


def _called(steps: list[Instruction]) -> set[str]:
    return {_callee(step) for step in steps if isinstance(step, ToolStep | CallStep)}


def _callee(step: ToolStep | CallStep) -> str:
    return step.tool if isinstance(step, ToolStep) else step.agent


def related(request: str, context: Mapping[str, Json]) -> set[str]:
    """The tools and agents that share a word with the request."""
    asked = _topics_asked(request)
    return {name for name, own in _topics_offered(context, with_notes=False).items() if own & asked}


def _topics_spelt(steps: Iterable[Instruction]) -> set[str]:
    return wording.topics(literal_text(steps))


def _topics_asked(request: str) -> set[str]:
    return wording.topics(f"{request} file" if wording.files(request) else request)


def _topics_offered(context: Mapping[str, Json], with_notes: bool = True) -> dict[str, set[str]]:
    texts = {name: [name, about] for name, about in context["agents"].items()}
    for name, tool in context["tools"].items():
        fields = properties(tool.get("parameters") or {}) | properties(tool.get("returns") or {})
        texts[name] = [name, tool["description"], *fields]
        for field in fields.values():
            if with_notes and isinstance(field, dict):
                texts[name] += [str(field.get("description", "")), str(field.get("enum", ""))]
    return {name: wording.topics(" ".join(parts)) for name, parts in texts.items()}
