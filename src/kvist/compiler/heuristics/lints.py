"""Lints for a program that does not match the words of its request.

An error means that the program is never used. A warning leads to another attempt, but the program
is used if it has only one and nothing better comes. Findings are worded for the model.
"""

import re
from collections.abc import Iterator, Mapping

from kvist.compiler import keywords
from kvist.compiler.analysis import (
    changes_things,
    literal_text,
    looks_up,
    records,
    returned_type,
    variables_read,
)
from kvist.compiler.heuristics import arguments
from kvist.compiler.heuristics.relevance import Relevance
from kvist.language import instructions as p
from kvist.values import Json

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YES_OR_NO = re.compile(r"\b(?:y|n|yes|no|ok\w*|go|sure|approve\w*|confirm\w*|agree\w*)\b", re.I)
_MUST_ASK = "the script must ask the user, with input()"


def errors(
    steps: list[p.Instruction], request: str, context: Mapping[str, Json], may_compute: bool
) -> Iterator[str]:
    """What makes a program wrong. `steps` are all its instructions, flattened."""
    relevance = Relevance(steps, request, context)
    # Where tools handle files, a name that is only said, or told to an agent, is not handled.
    has_file_tools = any("file" in name.lower() for name in context["tools"])
    talk = (p.SayStep, p.CallStep) if has_file_tools else ()
    handled = literal_text(step for step in steps if not isinstance(step, talk))
    missing = [name for name in keywords.files(request) if not keywords.mentions(handled, name)]
    may_be_said = bool(keywords.SPEAKING.search(request))
    used = literal_text(step for step in steps if may_be_said or not isinstance(step, p.SayStep))
    missing += [address for address in keywords.addresses(request) if address not in used]
    if missing:
        yield f"{', '.join(dict.fromkeys(missing))} must be passed to a function"
    for clause, verbs in keywords.actions(request):
        if not any(_may_do(step, clause, verbs, request, context) for step in steps):
            yield f"no function that the script calls can {clause!r}"
    intent = keywords.intent_of(request, context["agents"])
    tools = [step.tool for step in steps if isinstance(step, p.ToolStep)]
    yield from _control_flow_errors(steps, intent, context)
    if intent.is_question:
        changing = {name for name in tools if changes_things(name, context)}
        for name in sorted(changing - relevance.related):
            yield f"the request does not ask for {name}"
    yield from relevance.off_topic_errors()
    if not tools:
        for name in relevance.tools_named_by_verb()[:1]:
            yield f"the script must call {name}"
        if intent.needs_consent and not any(isinstance(step, p.CallStep) for step in steps):
            fitting = sorted(relevance.related & context["tools"].keys())
            for name in [name for name in fitting if changes_things(name, context)][:1]:
                yield f"the script must call {name}"
    if (command := keywords.command(request)) and _only_relays(command, steps, relevance):
        yield f"no function that the script calls can {command!r}"
    yield from arguments.errors(steps, request, context)
    if look_ups := arguments.missing_lookups(steps, request, context):
        yield f"the script must first call {' or '.join(look_ups)}, and use the result"
    if not may_compute and _only_talks(steps, request, context):
        yield "the script only prints text, and does not do what is asked"


def warnings(
    steps: list[p.Instruction], request: str, context: Mapping[str, Json], script: str
) -> Iterator[str]:
    """What often comes with a wrong program. `script` is its Python, if it stays Python."""
    agents, relevance = context["agents"], Relevance(steps, request, context)
    for name in relevance.extra_tools() + relevance.extra_agents():
        yield f"the request does not ask for {name}"
    known = " ".join([literal_text(steps), *agents, *context["tools"]])
    dropped = [one for one in keywords.specifics(request) if not keywords.mentions(known, one)]
    if dropped := [one for one in dropped if not _is_in_script(one, script)]:
        yield f"the script must mention {', '.join(dict.fromkeys(dropped))}"
    passed = literal_text(step for step in steps if isinstance(step, p.ToolStep))
    for name in keywords.files(passed):
        if not keywords.mentions(request, name.rpartition(".")[0]):
            yield f"the request does not name the file {name}"
    yield from arguments.warnings(steps, request, context)
    called = {step.agent for step in steps if isinstance(step, p.CallStep)}
    for agent in agents:
        if agent not in called and keywords.mentions(request, agent):
            yield f"the script must call {agent}"
    for name in relevance.missing_tools()[:1]:
        others = relevance.fallback_agents()
        yield f"the script must call {name}" + (f", and not {others[0]}" if others else "")
    yield from _control_flow_warnings(steps, keywords.intent_of(request, agents), context)


def _is_in_script(specific: str, script: str) -> bool:
    """Whether a script has it, perhaps in a date: March as 3, or 1 as 01."""
    month = specific[:3].lower()
    figure = str(_MONTHS.index(month) + 1) if month in _MONTHS else specific.lstrip("0")
    return bool(re.search(rf"(?<!\d)0*{re.escape(figure)}(?!\d)", script, re.IGNORECASE))


def _only_relays(command: str, steps: list[p.Instruction], relevance: Relevance) -> bool:
    """Whether the program only passes the command on, to an agent or in a message."""
    tools = [step for step in steps if isinstance(step, p.ToolStep)]
    sent = literal_text(step for step in tools if keywords.is_sender(step.tool))
    if tools:
        return keywords.mentions(sent, " ".join(command.split()[:3]))
    return bool(relevance.fallback_agents())


def _may_do(
    step: p.Instruction, clause: str, verbs: str, request: str, context: Mapping[str, Json]
) -> bool:
    """A tool has the benefit of the doubt. An agent has to be named, or described as fitting."""
    match step:
        case p.ToolStep(tool):
            description = context["tools"][tool]["description"]
            says_so = re.search(rf"(?:^|\b(?:to|and|or) )(?:{verbs})s?\b", description, re.I)
            gives_data = returned_type(tool, context) in ("number", "object", "array")
            only_measures = gives_data and not changes_things(tool, context)
            return bool(says_so) or not (only_measures or keywords.is_for_other_work(tool, verbs))
        case p.CallStep(agent):
            described = keywords.stems(f"{agent} {context['agents'][agent]}")
            return keywords.mentions(request, agent) or bool(described & keywords.stems(clause))
    return False


def _only_talks(steps: list[p.Instruction], request: str, context: Mapping[str, Json]) -> bool:
    """Whether the program says fixed text, where the request does not ask for just that."""
    if any(isinstance(step, p.AskStep | p.ToolStep | p.CallStep) for step in steps):
        return False
    said = literal_text(step for step in steps if isinstance(step, p.SayStep))
    # All but the first word, as in "Sag guten Morgen", or in quotes.
    is_quoted = keywords.words(said) in [
        keywords.words(text) for text in (request.partition(" ")[2], *keywords.quotations(request))
    ]
    reads_scope = variables_read(steps) & {*context["scope"]}
    is_wanted = is_quoted or reads_scope or keywords.SPEAKING.search(request)
    return any(isinstance(step, p.SayStep) for step in steps) and not is_wanted


def _control_flow_errors(
    steps: list[p.Instruction], intent: keywords.Intent, context: Mapping[str, Json]
) -> Iterator[str]:
    if intent.surely_asks and not any(isinstance(step, p.AskStep) for step in steps):
        yield _MUST_ASK
    if intent.needs_consent and not _waits_for_consent(steps, context):
        yield "the script must first ask for a yes with input(), and test the answer with if"
    for loop in steps:
        is_endless = isinstance(loop, p.RepeatBlock) and loop.count is None and not loop.until
        if is_endless and not any(isinstance(step, p.DoneStep) for step in p.walk([loop])):
            yield "the while loop must have a way to end"


def _control_flow_warnings(
    steps: list[p.Instruction], intent: keywords.Intent, context: Mapping[str, Json]
) -> Iterator[str]:
    kinds = set(map(type, steps))
    if intent.asks and p.AskStep not in kinds:
        yield _MUST_ASK
    if intent.has_condition and not kinds & {p.IfBlock, p.RepeatBlock}:
        yield "the script must test the condition, with if"
    if intent.repeats and p.RepeatBlock not in kinds:
        yield "the script must repeat, with while"
    loops = [step for step in steps if isinstance(step, p.RepeatBlock)]
    loop_calls = any(isinstance(step, p.ToolStep | p.CallStep) for step in p.walk(loops))
    if len(loops) == 1 and not loop_calls:
        for step in steps[: steps.index(loops[0])]:
            if isinstance(step, p.CallStep):
                yield f"the script must call {step.agent} inside the while loop"
    makers = records(steps, context)
    for step in steps:
        if isinstance(step, p.EachBlock) and (tool := makers.get(str(step.items))):
            yield f"{tool} gives a dict; loop over one of its fields"


def unasked_questions(code: str, request: str, context: Mapping[str, Json]) -> Iterator[str]:
    """A warning that needs only the code, so it also applies to a script with errors."""
    is_invited = keywords.intent_of(request, context["agents"]).asks
    if re.search(r"\binput\(", code) and keywords.is_english(request) and not is_invited:
        yield "the script must not use input(); take the values from the request"


def _waits_for_consent(steps: list[p.Instruction], context: Mapping[str, Json]) -> bool:
    """Whether an answer is tested, and the last thing that may be a change depends on a test."""
    tools = [step for step in steps if isinstance(step, p.ToolStep)]
    effects = [step for step in tools if changes_things(step.tool, context)]
    effects = effects or [step for step in tools if not looks_up(step.tool, context)]
    guarded: list[p.Instruction] = []
    for place, step in enumerate(steps):
        if isinstance(step, p.IfBlock | p.RepeatBlock):
            inside = list(p.walk([step]))
            can_stop = any(isinstance(one, p.DoneStep | p.RepeatBlock) for one in inside)
            guarded += steps[place:] if can_stop else inside
    tested = literal_text(step for step in steps if isinstance(step, p.IfBlock | p.RepeatBlock))
    has_answer = any(isinstance(step, p.AskStep) for step in steps) and _YES_OR_NO.search(tested)
    is_guarded = not effects or any(step is effects[-1] for step in guarded)
    return bool(has_answer) and is_guarded
