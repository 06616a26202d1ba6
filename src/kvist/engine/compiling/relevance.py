"""Whether the tools that a program calls, and the values it gives them, come from the request.

A small model that has no fitting tool takes the nearest one, and makes up its arguments.
"""

import re
from collections.abc import Iterator, Mapping

from kvist.engine.compiling import wording
from kvist.engine.compiling.usage import literal_text, variables_needed
from kvist.language.program import CallStep, Instruction, ToolStep
from kvist.language.schema import listed, properties
from kvist.values import Json

_BUILT_IN = wording.topics("print input range open round format join split sum max min len list")
_TELLING = 3  # so many words that a tool does not share are more than another way to say it


def misfits(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> Iterator[str]:
    """Findings on each tool or agent that has no word in common with the request."""
    if not wording.is_english(request):
        return
    asked, offered = _topics_asked(request), _topics_offered(context)
    tools = [step for step in steps if isinstance(step, ToolStep)]
    called = {step.tool for step in tools} | {s.agent for s in steps if isinstance(s, CallStep)}
    unmet = asked.difference(*(offered[name] for name in called))
    better = [name for name in context.get("tools") or () if set() < wording.topics(name) <= unmet]
    # The notes on parameters can explain a word, but are too many to show that a tool fits.
    purposes = _topics_offered(context, with_notes=False)
    strangers = sorted(name for name in called if not asked & purposes[name])
    unexplained = unmet - wording.topics(literal_text(steps))
    is_adrift = len(strangers) == len(called) and len(unexplained) >= _TELLING
    for name in strangers:
        if len(called) == 1 and better:
            yield f"{name} has nothing to do with the request; see if {better[0]} fits"
        elif is_adrift and name not in (context.get("agents") or ()):
            yield f"{name} has nothing to do with the request"


def passed_over(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The unused tools whose verb the request has, as `restart` for `restart_server`."""
    called = " ".join(step.tool for step in steps if isinstance(step, ToolStep))
    wanted = set(wording.words(request)) - set(wording.words(called))
    return [
        name
        for name in context.get("tools") or ()
        if wanted.intersection(wording.words(name)[:1])
        and wording.has_effect(wording.words(name)[0])
    ]


def extras(steps: list[Instruction], request: str, context: Mapping[str, Json]) -> list[str]:
    """The tools that look called only because they were listed.

    They share no word with the request, and no other step needs their result. One such may be the
    request in other words, if it has an effect or is the only call.
    """
    fitting = related(request, context)
    needed = variables_needed(steps)
    calls = [step for step in steps if isinstance(step, ToolStep | CallStep)]
    tools = [step for step in calls if isinstance(step, ToolStep)]
    strangers = sorted({s.tool for s in tools if s.tool not in fitting and s.target not in needed})
    has_company = len({getattr(step, "tool", "") for step in calls}) > 1
    if len(strangers) == 1 and (wording.has_effect(strangers[0]) or not has_company):
        return []
    return strangers


def related(request: str, context: Mapping[str, Json]) -> set[str]:
    """The tools and agents that share a word with the request."""
    asked = _topics_asked(request)
    return {name for name, own in _topics_offered(context, with_notes=False).items() if own & asked}


def is_out_of_reach(code: str, request: str, context: Mapping[str, Json]) -> bool:
    """Whether `code` failed for lack of a tool, so that asking again could only force a misfit.

    It did if no tool shares a word with the request, or if it makes up a function for a part of
    the request that no tool mentions. An agent, `input` or `print` may still serve.
    """
    if context.get("agents") or wording.is_talk(request) or not wording.is_english(request):
        return False
    asked = _topics_asked(request)
    unmet = asked.difference(*_topics_offered(context, with_notes=False).values())
    called = wording.topics(" ".join(re.findall(r"(\w{1,100})\(", code)))
    return (unmet == asked and len(asked) > 1) or bool(unmet & (called - _BUILT_IN))


def made_up_numbers(step: ToolStep, request: str, context: Mapping[str, Json]) -> list[str]:
    """The required parameters whose numbers the request does not give."""
    required = listed(context["tools"][step.tool].get("parameters") or {}, "required")
    return [
        name
        for name, value in step.arguments.items()
        if name in required and type(value) in (int, float)
        if not wording.gives_number(request, value)
    ]


def _topics_asked(request: str) -> set[str]:
    return wording.topics(f"{request} file" if wording.files(request) else request)


def _topics_offered(context: Mapping[str, Json], with_notes: bool = True) -> dict[str, set[str]]:
    texts = {name: [name, about or ""] for name, about in (context.get("agents") or {}).items()}
    for name, tool in (context.get("tools") or {}).items():
        fields = properties(tool.get("parameters") or {}) | properties(tool.get("returns") or {})
        texts[name] = [name, tool.get("description") or "", *fields]
        for field in fields.values():
            if with_notes and isinstance(field, dict):
                texts[name] += [str(field.get("description", "")), str(field.get("enum", ""))]
    return {name: wording.topics(" ".join(parts)) for name, parts in texts.items()}
