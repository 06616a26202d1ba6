"""Gets scripts for one request from a model: until one is sound, and then until enough agree.

After a flawed script, it takes turns between sending the findings back and sampling afresh, since a
model that is shown its own script often repeats it.

The model with the adapter says where it nearly wrote something else. Its further scripts start at
those *forks*, which costs less than a fresh sample and tests just what it doubts.
"""

import re
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from kvist.compiler import prompts, trained_prompt
from kvist.compiler.asking import ask
from kvist.compiler.attempts import Attempt, assess
from kvist.compiler.protocol import Outcome, Probe
from kvist.compiler.voting import Votes
from kvist.core.budget import Meter
from kvist.core.messages import Message
from kvist.errors import OracleError
from kvist.oracles.local.adapter import has_adapter
from kvist.oracles.local.repeatable import RepeatableRequest, Trained
from kvist.oracles.protocol import Oracle

MAX_ATTEMPTS = 4

_RESAMPLING_TEMPERATURE = 0.7
_SHORT_SCRIPT_TOKENS, _SCRIPT_TOKENS, _THINKING_TOKENS = 600, 4000, 8000
_TRAINED_SAMPLES, _SAMPLING_SECONDS = 4, 60
_UNTRIED_SHARE = 0.5  # how much of a fork's odds count against a plan until it is tried

_SMALL_BILLIONS = 4
_MODEL_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])")


class Writer:
    def __init__(
        self, oracle: Oracle, request: str, context: dict[str, Any], meter: Meter, lower: bool
    ) -> None:
        self._oracle, self._request, self._context = oracle, request, context
        self._meter, self._lower = meter, lower
        self._is_small = is_small(str(getattr(oracle, "name", "")))
        self._max_tokens = _SHORT_SCRIPT_TOKENS if self._is_small else _SCRIPT_TOKENS
        self._asked: list[Sequence[Message]] = []
        self._forks: list[tuple[str, float]] = []  # yet to be tried, the likeliest first
        self._has_leader = self._is_trained = False

    def attempts(self) -> list[Attempt]:
        """Ask until an attempt is final, or the attempts or the budget run out."""
        attempts: list[Attempt] = []
        while len(attempts) < MAX_ATTEMPTS:
            last = attempts[-1] if len(attempts) % 2 else None
            repair = prompts.repair_prompt(last.code, last.findings) if last and last.code else []
            if not (attempt := self._next(repair)):
                break
            attempts.append(attempt)
            if _is_final(attempts):
                break
        return attempts

    def agreed(self, first: Attempt, probe: Probe, samples: int | None) -> Attempt | None:
        """The script whose plan the samples share. If none runs, the preview will say why."""
        more = (samples or (_TRAINED_SAMPLES if self._is_trained else 1)) - 1
        if not (more and first.program):
            return first
        votes = Votes(self._context, probe, are_forks=self._is_trained)
        outcome = votes.add(first, 1)
        if outcome and outcome.stopped:
            return first
        if self._is_trained:
            return self._among_forks(first, outcome, votes, more, is_asked_for=bool(samples))
        for left in _while_there_is_time(more):
            if votes.winner(uncounted=left) or not (attempt := self._another()):
                break
            votes.add(attempt, 1)
        return votes.winner() if votes else first

    def _among_forks(
        self, first: Attempt, outcome: Outcome | None, votes: Votes, more: int, is_asked_for: bool
    ) -> Attempt | None:
        """The first script that runs is the one to beat. Each fork weighs as much as its odds."""
        leader, tries = first, _while_there_is_time(more)
        while not votes:
            if not (next(tries, 0) and (attempt := self._another())):
                return first
            leader, outcome = attempt, votes.add(attempt, 1)
        if outcome and not (is_asked_for or votes.has_stakes(outcome)):
            return leader
        self._has_leader = True
        for left in tries:
            is_hopeless = not votes.winner(self._doubt(skipping=left))  # even if those are harmless
            if is_hopeless or votes.winner(self._doubt()):
                break
            odds = self._forks[0][1]
            if not (attempt := self._another()):
                break
            votes.add(attempt, odds)
        return votes.winner(self._doubt())

    def _doubt(self, skipping: int = 0) -> float:
        """The weight of the forks that have not been tried, `skipping` the likeliest."""
        return _UNTRIED_SHARE * sum(odds for _, odds in self._forks[skipping:])

    def _another(self) -> Attempt | None:
        try:
            return self._next([])
        except OracleError:  # the scripts so far are no worse for it
            return None

    def _next(self, repair: list[Message]) -> Attempt | None:
        request, context = self._request, self._context
        instructions, messages, size = prompts.general_prompt(request, context, self._is_small)
        fixed = [*messages[:-1], Message("user", messages[-1].text[:size])]
        messages += [*prompts.mending_prompt(context["failed"]), *repair]
        start = self._forks.pop(0)[0] if self._forks else ""
        trained = Trained(
            trained_prompt.instructions(context),
            trained_prompt.message(request, context),
            start,
            _RESAMPLING_TEMPERATURE if self._asked and not start else 0.0,
        )
        max_tokens = self._max_tokens + len(request)
        sent = RepeatableRequest(
            instructions,
            messages,
            max_tokens=max_tokens,
            temperature=_RESAMPLING_TEMPERATURE if messages in self._asked else 0.0,
            fixed=fixed,
            seed=len(self._asked),
            as_trained=trained,
        )
        if not (reply := ask(self._oracle, sent, self._meter)):
            return None
        self._asked.append(messages)
        self._is_trained = has_adapter(reply.model)
        if self._is_trained and not self._has_leader:
            # Until one script runs, each may be the one to beat, so its own doubts count too.
            found = [(text, odds) for text, odds in (reply.extras or {}).get("forks", ())]
            self._forks = sorted(self._forks + found, key=lambda fork: -fork[1])
        # A model that thinks first needs room. One that rambles must not be given more.
        is_thinking = len(reply.text) < max_tokens or "<think>" in reply.text
        if reply.stop == "cut_off" and (is_thinking or not self._is_small):
            self._max_tokens = _THINKING_TOKENS
        return assess(reply, context, self._is_trained, self._lower)


def _while_there_is_time(samples: int) -> Iterator[int]:
    """Counts down to 1."""
    deadline = time.monotonic() + _SAMPLING_SECONDS
    return takewhile(lambda _: time.monotonic() < deadline, range(samples, 0, -1))


def _is_final(attempts: list[Attempt]) -> bool:
    """Whether the last attempt is flawless, or the third to have the same findings."""
    last = attempts[-1]
    is_stuck = len(attempts) == 3 and all(one.findings == last.findings for one in attempts)
    return last.declined or not last.findings or is_stuck


def is_small(model: str) -> bool:
    """Whether it needs worked examples. An embedded one does, unless its name says it is large."""
    name = model.lower()
    if found := _MODEL_SIZE.search(name):
        return float(found[1]) <= (_SMALL_BILLIONS if found[2] == "b" else 1000 * _SMALL_BILLIONS)
    return name == "local" or name.startswith("local:") or "smollm" in name
