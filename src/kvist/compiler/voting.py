"""Chooses among scripts for one request, by whether their trial runs plan the same changes."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from kvist.compiler.attempts import Attempt
from kvist.compiler.protocol import Outcome
from kvist.scripts.functions import file_tools, functions_of
from kvist.values import Json, as_text, canonical

_MAJORITY = 0.6
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class _Vote(NamedTuple):
    attempt: Attempt
    weight: float
    plan: Hashable
    figures: frozenset[float]


class Votes:
    """A script that is faulty, or fails its trial, has no vote."""

    def __init__(self, context: Mapping[str, Json]) -> None:
        functions = functions_of(context)
        writer = file_tools(functions)["write"]
        self._writer = functions[writer] if writer else None
        self._votes: list[_Vote] = []

    def add(self, attempt: Attempt, outcome: Outcome, weight: float) -> None:
        """Words can be right in many ways. So of what is said or saved, only figures count."""
        if outcome.error:
            return
        changes, texts = [], list(outcome.said)
        for tool, arguments in outcome.changes:
            if self._writer and tool == self._writer.name:
                path = arguments.get(next(iter(self._writer.parameters.values())).name)
                changes.append(canonical([tool, path]))
                texts.append(as_text(arguments))
            else:
                changes.append(canonical([tool, arguments]))
        figures = frozenset(map(float, _NUMBER.findall(" ".join(texts))))
        self._votes.append(_Vote(attempt, weight, tuple(sorted(changes)), figures))

    def __bool__(self) -> bool:
        return bool(self._votes)

    def winner(self, uncounted: float = 0) -> Attempt | None:
        """The likeliest script of a plan that has a majority, however `uncounted` votes go."""
        if not self._votes:
            return None
        leading = _heaviest(self._votes, lambda vote: vote.plan)
        if _weight(leading) < _MAJORITY * (_weight(self._votes) + uncounted):
            return None
        alike = _heaviest(leading, lambda vote: vote.figures)
        return max(alike, key=lambda vote: vote.weight).attempt


def _heaviest(votes: list[_Vote], key: Callable[[_Vote], Hashable]) -> list[_Vote]:
    groups = defaultdict(list)
    for vote in votes:
        groups[key(vote)].append(vote)
    return max(groups.values(), key=_weight)


def _weight(votes: list[_Vote]) -> float:
    return sum(vote.weight for vote in votes)
