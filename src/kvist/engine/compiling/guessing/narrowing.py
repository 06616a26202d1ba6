"""What a small model is offered when it tries again."""

from collections.abc import Iterable, Mapping

from kvist.engine.compiling.guessing.relevance import related
from kvist.engine.compiling.wording import mentions
from kvist.language.lowering.functions import Function, functions_of
from kvist.language.program import Program, ToolStep, walk
from kvist.values import Json


def narrowed(
    first: Program | None,
    notes: Iterable[str],
    request: str,
    context: Mapping[str, Json],
    needed: Iterable[str],
) -> dict[str, Function]:
    """A small model calls what is listed, so later attempts see less, if a tool is left.

    They keep what shares a word with the request; and the other agents and the tools of the first
    program, where no finding names them.
    """
    functions, fitting = functions_of(context), related(request, context) | {*needed}
    steps = walk(first.instructions) if first else ()
    called = {step.tool for step in steps if isinstance(step, ToolStep)}
    findings = " ".join(notes)
    kept = {
        key: one
        for key, one in functions.items()
        if one.name in fitting
        or ((one.is_agent or one.name in called) and not mentions(findings, one.name))
    }
    return kept if any(not one.is_agent for one in kept.values()) else functions
