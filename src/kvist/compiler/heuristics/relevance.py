"""Whether the tools and agents that a program calls are those that the request is about.

A small model that has no fitting tool takes the nearest one, or calls a tool only because it is
listed. Both show when topics are compared: the word stems of the request, and of each function.
"""

from collections.abc import Iterable, Iterator, Mapping

from kvist.compiler import keywords
from kvist.compiler.analysis import changes_things, literal_text, looks_up, variables_needed
from kvist.compiler.heuristics.arguments import made_up_names
from kvist.language.instructions import AskStep, CallStep, Instruction, ToolStep
from kvist.language.schema import properties
from kvist.values import Json

_OFF_TOPIC_WORDS = 3  # fewer unexplained words than this may just be synonyms


class Relevance:
    """Compares a request with `steps`, which are all the instructions of a program, flattened."""

    def __init__(self, steps: list[Instruction], request: str, context: Mapping[str, Json]) -> None:
        self._steps, self._request, self._context = steps, request, context
        self._calls = [step for step in steps if isinstance(step, ToolStep | CallStep)]
        self._tools = [step for step in steps if isinstance(step, ToolStep)]
        self._called = set(map(_callee, self._calls))
        self._needed = variables_needed(steps)
        self._is_english = keywords.is_english(request)
        self._asked = keywords.topics(f"{request} file" if keywords.files(request) else request)
        self._offered = _topics_offered(context, with_notes=False)
        # The tools and agents that share a topic with the request.
        self.related = {name for name, own in self._offered.items() if own & self._asked}

    def off_topic_errors(self) -> Iterator[str]:
        """A finding if the only function that is called shares no topic with the request."""
        if not self._is_english or len(self._called) != 1 or self._called <= self.related:
            return
        [name] = self._called
        # The notes on parameters can explain a word, but are too many to show that a tool fits.
        unmet = self._asked - _topics_offered(self._context, with_notes=True)[name]
        better = [tool for tool in self._context["tools"] if set() < keywords.topics(tool) <= unmet]
        unexplained = unmet - _topics_in(self._steps)
        if better:
            yield f"{name} has nothing to do with the request; see if {better[0]} fits"
        elif len(unexplained) >= _OFF_TOPIC_WORDS and name not in self._context["agents"]:
            yield f"{name} has nothing to do with the request"

    def tools_named_by_verb(self) -> list[str]:
        """The tools with an effect whose verb the request has: `restart` for `restart_server`."""
        wanted = set(keywords.words(self._request))
        return [
            name
            for name in self._context["tools"]
            if any(
                verb in wanted and keywords.has_effect(verb) for verb in keywords.words(name)[:1]
            )
        ]

    def extra_tools(self) -> list[str]:
        """The tools that seem to be called only because they were listed.

        They share no topic with the request, are not the first to be passed one, and no other step
        needs their result. A single such tool may be the request in other words, if it is the only
        call, or the only one with an effect.
        """
        fitting, tools = {*self.related}, self._tools
        for place, step in enumerate(tools):
            if self._asked & _topics_in([step]) - _topics_in(tools[:place]):
                fitting.add(step.tool)
        extra = {s.tool for s in tools if s.tool not in fitting and s.target not in self._needed}
        has_company = len({getattr(step, "tool", "") for step in self._calls}) > 1
        effects = {step.tool for step in tools if keywords.has_effect(step.tool)}
        return [] if len(extra) == 1 and (effects == extra or not has_company) else sorted(extra)

    def extra_lookups(self) -> list[ToolStep]:
        """The look-ups that no step needs, where the other calls cover the whole request."""
        wants_output = keywords.intent_of(self._request).shows or "?" in self._request

        def is_extra(step: ToolStep) -> bool:
            others = [call for call in self._calls if _callee(call) != step.tool]
            shows = any(call.target and not keywords.has_effect(_callee(call)) for call in others)
            unmet = self._unmet_without(step.tool)
            is_afterthought = step is self._calls[-1] and not step.arguments and not wants_output
            if is_afterthought or made_up_names(step, self._request, self._context):
                unmet &= self._offered[step.tool]  # no synonym is likely to mean this call
            return bool(others) and not unmet and (shows or not wants_output)

        return [
            step
            for step in self._tools
            if self._is_english and step.target and step.target not in self._needed
            if looks_up(step.tool, self._context) and is_extra(step)
        ]

    def extra_agents(self) -> list[str]:
        """The unrelated agents that are called, where the other calls cover the whole request."""
        return [
            name
            for name in self._context["agents"]
            if self._is_english and len(self._called) > 1 and name in self._called - self.related
            if not self._unmet_without(name)
        ]

    def missing_tools(self) -> list[str]:
        """The unused tools with a word of the request that the program lacks, likeliest first."""
        tools, is_question = self._context["tools"], keywords.intent_of(self._request).is_question
        fallbacks = [] if is_question else self.fallback_agents()
        is_at_a_loss = bool(fallbacks) and not self._called & tools.keys()
        trusted = (step for step in self._steps if getattr(step, "agent", None) not in fallbacks)
        handled = set() if is_at_a_loss else _topics_in(trusted)
        unmet = self._asked.difference(handled, *(self._offered[name] for name in self._called))
        wanted = {one for one in keywords.singulars(self._request) if keywords.topics(one) & unmet}

        def score(name: str) -> int:
            in_name = len(wanted & keywords.singulars(name))
            in_all = in_name + len(wanted & keywords.singulars(tools[name]["description"]))
            # A model does as it is told, so one word of a description must not lead to a change.
            is_weak = is_question or (not in_name and in_all < 2)
            is_risky = is_weak and changes_things(name, self._context)
            return 0 if is_risky or name in self._called else in_all

        return sorted(filter(score, tools), key=score, reverse=True)

    def fallback_agents(self) -> list[str]:
        """The unrelated agents that get only words and no data, as when a model finds no tool."""
        return [
            step.agent
            for step in self._calls
            if isinstance(step, CallStep)
            if step.agent not in self.related and not variables_needed([step])
        ]

    def _unmet_without(self, name: str) -> set[str]:
        """The request's topics that nothing would cover if this function were not called."""
        others = [call for call in self._calls if _callee(call) != name]
        questions = [step for step in self._steps if isinstance(step, AskStep)]
        written = _topics_in([*questions, *others]) | keywords.topics("ask say")
        return self._asked.difference(written, *(self._offered[_callee(one)] for one in others))


def _callee(step: ToolStep | CallStep) -> str:
    return step.tool if isinstance(step, ToolStep) else step.agent


def _topics_in(steps: Iterable[Instruction]) -> set[str]:
    return keywords.topics(literal_text(steps))


def _topics_offered(context: Mapping[str, Json], with_notes: bool) -> dict[str, set[str]]:
    texts = {name: [name, about] for name, about in context["agents"].items()}
    for name, tool in context["tools"].items():
        fields = properties(tool["parameters"] or {}) | properties(tool["returns"] or {})
        texts[name] = [name, tool["description"], *fields]
        for field in fields.values():
            if with_notes and isinstance(field, dict):
                texts[name] += [str(field.get("description", "")), str(field.get("enum", ""))]
    return {name: keywords.topics(" ".join(parts)) for name, parts in texts.items()}
