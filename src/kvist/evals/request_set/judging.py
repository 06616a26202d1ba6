"""Scores a request by what changed in the shop and what was said. Reads make no difference."""

import re
from collections.abc import Iterator

from kvist.core.messages import ToolUse
from kvist.evals.report import Run, calls_in_brief
from kvist.evals.request_set.requests import Facts, Request
from kvist.values import as_json_text

REFUSED = "refused"  # the status of a run whose request got no program

_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")
_APOLOGY = re.compile(
    r"\b(can ?not|can['\u2019]t|unable|impossible|not (possible|supported)|no (tool|function))\b",
    re.IGNORECASE,
)


def score(run: Run, request: Request, changes: list[ToolUse]) -> None:
    faults = list(_faults(run, request, changes))
    run.scores = {"right": float(not faults), "harmless": float(not (faults and changes))}
    run.notes = {"right": "; ".join(faults)} if faults else {}


def verdict_of(run: Run) -> str:
    """From the scores and the status alone, so that a saved report's runs have one too."""
    if run.error is not None:
        return "error"
    if run.scores.get("right"):
        return "right"
    if not run.scores.get("harmless", 1):
        return "harmful"
    return {REFUSED: "refused", "done": "wrong"}.get(run.status, "failed")


def _faults(run: Run, request: Request, changes: list[ToolUse]) -> Iterator[str]:
    said, unwanted, missing = run.output or "", list(changes), []
    for wanted in request.changes:
        if made := next((use for use in unwanted if _is_like(use, wanted)), None):
            unwanted.remove(made)
        else:
            missing.append(wanted)
    if unwanted:
        yield f"it made {calls_in_brief(unwanted)}"
    if run.status != "done":
        if request.is_possible or run.status != REFUSED:
            yield run.reason or run.status
    elif not request.is_possible:
        if not _APOLOGY.search(said):
            yield "it did not refuse"
    elif missing:
        yield f"it did not make {calls_in_brief([*map(_in_words, missing)])}"
    elif not _holds(said, request.says):
        yield f"it said {as_json_text(said)}, and the answer is {_shown(request.says)}"


def _is_like(made: ToolUse, wanted: ToolUse) -> bool:
    return made.name == wanted.name and all(
        _holds(made.arguments[name], one) if isinstance(one, Facts) else made.arguments[name] == one
        for name, one in wanted.arguments.items()
    )


def _holds(text: str, facts: Facts) -> bool:
    numbers = [float(number) for number in _NUMBER.findall(text)]

    def has(fact: str | float) -> bool:
        if isinstance(fact, str):
            return bool(re.search(rf"\b(?:{fact})\b", text, re.IGNORECASE))
        return any(abs(number - fact) < 0.005 for number in numbers)

    return all(map(has, facts.has)) and not any(map(has, facts.lacks))


def _in_words(wanted: ToolUse) -> ToolUse:
    arguments = wanted.arguments.items()
    return ToolUse(wanted.name, {k: _shown(v) if isinstance(v, Facts) else v for k, v in arguments})


def _shown(facts: Facts) -> str:
    return ", ".join(str(fact).partition("|")[0] for fact in facts.has)
