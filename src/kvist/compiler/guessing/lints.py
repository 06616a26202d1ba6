"""Findings on a program that does not fit the words of its request."""

import re
from collections.abc import Iterator, Mapping

from kvist.compiler import wording
from kvist.compiler.cues import cues_in
from kvist.compiler.guessing import arguments, relevance, shape, sources
from kvist.compiler.tool_kinds import changes_things, returned_type
from kvist.compiler.usage import literal_text, variables_read
from kvist.language.instructions import AskStep, CallStep, Instruction, SayStep, ToolStep, walk
from kvist.language.program import Program
from kvist.values import Json

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def faults(
    program: Program, request: str, context: Mapping[str, Json], may_compute: bool
) -> Iterator[str]:
    """What makes the program wrong."""
    steps = list(walk(program.instructions))
    # Where tools handle files, a name that is only said, or told to an agent, is not handled.
    has_file_tools = any("file" in name.lower() for name in context["tools"])
    talk = (SayStep, CallStep) if has_file_tools else ()
    handled = literal_text(step for step in steps if not isinstance(step, talk))
    missing = [name for name in wording.files(request) if not wording.mentions(handled, name)]
    may_be_said = bool(wording.SPEAKING.search(request))
    used = literal_text(step for step in steps if may_be_said or not isinstance(step, SayStep))
    missing += [address for address in wording.addresses(request) if address not in used]
    if missing:
        yield f"{', '.join(dict.fromkeys(missing))} must be passed to a function"
    for clause, verbs in wording.deeds(request):
        if not any(_may_do(step, clause, verbs, request, context) for step in steps):
            yield f"no function that the script calls can {clause!r}"
    cues = cues_in(request, context["agents"])
    yield from shape.faults(steps, cues, context)
    if cues.is_question:
        changing = {
            s.tool for s in steps if isinstance(s, ToolStep) and changes_things(s.tool, context)
        }
        for name in sorted(changing - relevance.related(request, context)):
            yield f"the request does not ask for {name}"
    yield from relevance.misfits(steps, request, context)
    if not any(isinstance(step, ToolStep) for step in steps):
        for name in relevance.passed_over(steps, request, context)[:1]:
            yield f"the script must call {name}"
        if cues.needs_consent and not any(isinstance(step, CallStep) for step in steps):
            fitting = sorted(relevance.related(request, context) & context["tools"].keys())
            for name in [name for name in fitting if changes_things(name, context)][:1]:
                yield f"the script must call {name}"
    if (chore := wording.chore(request)) and _passes_on(chore, steps, request, context):
        yield f"no function that the script calls can {chore!r}"
    yield from arguments.faults(steps, request, context)
    if look_ups := sources.missing(steps, request, context):
        yield f"the script must first call {' or '.join(look_ups)}, and use the result"
    if not may_compute and _only_talks(program, request, context):
        yield "the script only prints text, and does not do what is asked"


def doubts(
    program: Program, request: str, context: Mapping[str, Json], script: str
) -> Iterator[str]:
    """What often comes with a wrong program. `script` is its Python, if it stays Python."""
    steps = list(walk(program.instructions))
    agents = context["agents"]
    for name in (
        *relevance.extras(steps, request, context),
        *relevance.idle_agents(steps, request, context),
    ):
        yield f"the request does not ask for {name}"
    known = " ".join([literal_text(steps), *agents, *context["tools"]])
    dropped = [one for one in wording.particulars(request) if not wording.mentions(known, one)]
    if dropped := [one for one in dropped if not _is_coded(one, script)]:
        yield f"the script must mention {', '.join(dict.fromkeys(dropped))}"
    passed = literal_text(step for step in steps if isinstance(step, ToolStep))
    for name in wording.files(passed):
        if not wording.mentions(request, name.rpartition(".")[0]):
            yield f"the request does not name the file {name}"
    yield from arguments.doubts(steps, request, context)
    called = {step.agent for step in steps if isinstance(step, CallStep)}
    for agent in agents:
        if agent not in called and wording.mentions(request, agent):
            yield f"the script must call {agent}"
    for name in relevance.left_out(steps, request, context)[:1]:
        others = relevance.stand_ins(steps, request, context)
        yield f"the script must call {name}" + (f", and not {others[0]}" if others else "")
    yield from shape.doubts(steps, cues_in(request, agents), context)


def _is_coded(particular: str, script: str) -> bool:
    """Whether a script has it, perhaps as part of a date: March as 3, or 1 as 01."""
    month = particular[:3].lower()
    figure = str(_MONTHS.index(month) + 1) if month in _MONTHS else particular.lstrip("0")
    return bool(re.search(rf"(?<!\d)0*{re.escape(figure)}(?!\d)", script, re.IGNORECASE))


def _passes_on(
    chore: str, steps: list[Instruction], request: str, context: Mapping[str, Json]
) -> bool:
    """Whether the program only tells an agent, or whoever gets a message, to do the chore."""
    tools = [step for step in steps if isinstance(step, ToolStep)]
    sent = literal_text(step for step in tools if wording.is_sender(step.tool))
    if tools:
        return wording.mentions(sent, " ".join(chore.split()[:3]))
    return bool(relevance.stand_ins(steps, request, context))


def _may_do(
    step: Instruction, clause: str, verbs: str, request: str, context: Mapping[str, Json]
) -> bool:
    """A tool has the benefit of the doubt. An agent has to be named, or described as fitting."""
    match step:
        case ToolStep(tool):
            description = context["tools"][tool]["description"]
            says_so = re.search(
                rf"(?:^|\b(?:to|and|or) )(?:{verbs})s?\b", description, re.IGNORECASE
            )
            gives_data = returned_type(tool, context) in ("number", "object", "array")
            only_measures = gives_data and not changes_things(tool, context)
            return bool(says_so) or not (only_measures or wording.is_for_other_work(tool, verbs))
        case CallStep(agent):
            described = wording.stems(f"{agent} {context['agents'][agent]}")
            return wording.mentions(request, agent) or bool(described & wording.stems(clause))
    return False


def _only_talks(program: Program, request: str, context: Mapping[str, Json]) -> bool:
    """Whether the program says fixed text, where the request does not ask for just that."""
    steps = list(walk(program.instructions))
    if any(isinstance(step, AskStep | ToolStep | CallStep) for step in steps):
        return False
    said = literal_text(step for step in steps if isinstance(step, SayStep))
    # All but the first word, as in "Sag guten Morgen", or in quotes.
    is_quoted = wording.words(said) in [
        wording.words(text) for text in (request.partition(" ")[2], *wording.quotations(request))
    ]
    reads_scope = variables_read(program) & {*context["scope"]}
    is_wanted = is_quoted or reads_scope or wording.SPEAKING.search(request)
    return any(isinstance(step, SayStep) for step in steps) and not is_wanted
