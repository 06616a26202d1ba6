"""Chooses among scripts for one request, by whether their trial runs plan the same changes."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from kvist.compiler.attempts import Attempt
from kvist.compiler.protocol import Outcome, Probe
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
    """A script that fails its trial has no vote. One that stops early agrees only with itself.

    With `are_forks`, the scripts are variants of the first. One that has the same plan only shows
    that a doubt was harmless, and so adds no weight.
    """

    def __init__(self, context: Mapping[str, Json], probe: Probe, are_forks: bool) -> None:
        self._probe, self._are_forks = probe, are_forks
        functions = functions_of(context)
        writer = file_tools(functions)["write"]
        self._writer = functions[writer] if writer else None
        self._votes: list[_Vote] = []

    def add(self, attempt: Attempt, weight: float) -> Outcome | None:
        """Gives how its trial went, if it is a script that could be tried."""
        if attempt.declined:
            self._votes.append(_Vote(attempt, weight, None, frozenset()))
        if not (attempt.program and attempt.is_usable):
            return None
        if not (outcome := self._probe.trial(attempt.program)).error:
            self._count(attempt, outcome, weight)
        return outcome

    def _count(self, attempt: Attempt, outcome: Outcome, weight: float) -> None:
        """Words can be right in many ways. So of what is said or saved, only figures count."""
        changes, texts = [], list(outcome.said)
        for tool, arguments in outcome.changes:
            if self._writer and tool == self._writer.name:
                path = arguments.get(next(iter(self._writer.parameters.values())).name)
                changes.append(canonical([tool, path]))
                texts.append(as_text(arguments))
            else:
                changes.append(canonical([tool, arguments]))
        figures = frozenset(map(float, _NUMBER.findall(" ".join(texts))))
        plan = str(attempt.program) if outcome.stopped else tuple(sorted(changes))
        is_variant = self._are_forks and self._votes and self._votes[0].plan == plan
        self._votes.append(_Vote(attempt, 0 if is_variant else weight, plan, figures))

    def has_stakes(self, outcome: Outcome) -> bool:
        """Whether it does more than save files, whose text the person can judge in the plan."""
        return any(not self._writer or tool != self._writer.name for tool, _ in outcome.changes)

    def __bool__(self) -> bool:
        return bool(self._votes)

    def winner(self, uncounted: float = 0) -> Attempt | None:
        """The likeliest script of a plan that has a majority, however `uncounted` votes go."""
        if not self._votes:
            return None
        leading = _heaviest(self._votes, lambda vote: vote.plan)
        alike = _heaviest(leading, lambda vote: vote.figures)
        # Other figures are a reason to go on counting, but not to refuse in the end.
        support = _weight(alike if uncounted else leading)
        if support < _MAJORITY * (_weight(self._votes) + uncounted):
            return None
        return max(alike, key=lambda vote: vote.weight).attempt


def _heaviest(votes: list[_Vote], key: Callable[[_Vote], Hashable]) -> list[_Vote]:
    groups = defaultdict(list)
    for vote in votes:
        groups[key(vote)].append(vote)
    return max(groups.values(), key=_weight)


def _weight(votes: list[_Vote]) -> float:
    return sum(vote.weight for vote in votes)
