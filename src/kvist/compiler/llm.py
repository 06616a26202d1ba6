"""The compiler for plain language: a model writes Python, which is checked."""

import asyncio
import time
import unicodedata
from functools import partial
from typing import Any

from msgspec.structs import replace

from kvist.compiler import prompt, small_prompt
from kvist.compiler.attempts import Attempt, judged
from kvist.compiler.context import checked_context
from kvist.compiler.cues import cues_in
from kvist.compiler.guessing.size import is_small
from kvist.compiler.protocol import METER
from kvist.core.budget import Budget, Meter
from kvist.core.decide import back_off
from kvist.core.messages import Message, Reply, Request
from kvist.errors import KvistError, OracleError
from kvist.language.parser import parse, starts_with_sign
from kvist.language.program import Program
from kvist.oracles.local.adapter import has_adapter
from kvist.oracles.local.repeatable import RepeatableRequest
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import Oracle
from kvist.text import printable
from kvist.threads import run_blocking

MAX_REQUEST_CHARACTERS = 10_000
MAX_ATTEMPTS = 4

_RESAMPLING_TEMPERATURE = 0.7
_SHORT_SCRIPT_TOKENS, _SCRIPT_TOKENS = 400, 4000
_THINKING_TOKENS = 8000
_MAX_NAMES_SHOWN = 20


class LLMCompiler:
    """Compiles plain language with `model`: a name such as `local`, or an `Oracle`.

    The model writes Python. A simple script becomes line syntax, unless `lower` is False.
    """

    def __init__(self, model: str | Oracle | None = None, *, lower: bool = True) -> None:
        self._lower = lower
        model = default_model() if model is None else model
        if not isinstance(model, str | Oracle):
            raise KvistError(f"a model is a name or an Oracle, not {type(model).__name__}")
        self._oracle = oracle_named(model) if isinstance(model, str) else model

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        """A checked program for the request, or a `KvistError` that says why there is none."""
        if starts_with_sign(source):
            return parse(source)
        request = unicodedata.normalize("NFC", source.replace("\r\n", "\n")).strip("\ufeff").strip()
        if not request:
            raise KvistError("the request is empty")
        if len(request) > MAX_REQUEST_CHARACTERS:
            raise KvistError(
                f"the request is too long: the limit is {MAX_REQUEST_CHARACTERS:,} characters"
            )
        context, meter = checked_context(context), METER.get() or Meter(Budget(calls=None))
        attempts = run_blocking(self._attempts(request, context, meter))
        best = min(attempts, key=lambda one: one.rank, default=None)
        if best and best.program and best.is_usable:
            return best.program
        if not (best and best.declined) and (reason := meter.exhausted()):
            raise KvistError(f"the request is not compiled: {reason}")
        assert best
        raise KvistError(_refusal(best, context))

    async def _attempts(self, request: str, context: dict[str, Any], meter: Meter) -> list[Attempt]:
        """Ask until a reply settles it, or the budget is used up."""
        name = str(getattr(self._oracle, "name", ""))
        is_guided = name == "local" or is_small(name)  # which model `local` is shows only later
        opening = (small_prompt if is_guided else prompt).opening(request, context)
        max_tokens = (_SHORT_SCRIPT_TOKENS if is_guided else _SCRIPT_TOKENS) + len(request)
        attempts: list[Attempt] = []
        asked: list[list[Message]] = []
        while len(attempts) < MAX_ATTEMPTS and not meter.exhausted():
            number, messages = len(attempts), opening
            if number % 2 and attempts[-1].code:  # repairs alternate with fresh samples
                messages = [*opening, *prompt.repair(attempts[-1].code, attempts[-1].findings)]
            sample = partial(RepeatableRequest, max_tokens=max_tokens, seed=number)
            bare = [small_prompt.bare(request, context)]
            trained = sample(
                small_prompt.BARE_INSTRUCTIONS, bare, temperature=_temperature(number > 0)
            )
            sent = sample(
                (small_prompt if is_guided else prompt).INSTRUCTIONS,
                messages,
                temperature=_temperature(messages in asked),
                fixed_messages=len(opening) - 1 if is_guided else 0,
                as_trained=trained if _suits_adapter(request, context) else None,
            )
            started = time.perf_counter()
            reply = await self._reply(sent)
            meter.add(replace(reply.usage, calls=1), round(time.perf_counter() - started, 6))
            asked.append(messages)
            is_trained = bool(sent.as_trained) and has_adapter(reply.model)
            is_guessed = is_small(name) or is_small(reply.model)
            attempts.append(judged(reply, request, context, is_guessed, is_trained, self._lower))
            if _settles_it(attempts):
                break
            # A model that thinks first needs room. One that rambles must not be given more.
            is_thinking = len(reply.text) < max_tokens or "<think>" in reply.text
            if reply.stop == "cut_off" and (is_thinking or not is_guided):
                max_tokens = _THINKING_TOKENS + len(request)
        return attempts

    async def _reply(self, request: Request) -> Reply:
        failures = 0
        while True:
            try:
                return await self._oracle.reply(request)
            except OracleError as error:
                delay = back_off(failures := failures + 1, error.retry_after)
                if error.kind != "outage" or delay is None:
                    raise
            await asyncio.sleep(delay)


def _suits_adapter(request: str, context: dict[str, Any]) -> bool:
    """It was trained on steps, and neither on calculation nor on earlier requests."""
    cues = cues_in(request, context["agents"])
    return not (cues.computes or (cues.refers_back and context["history"]))


def _temperature(is_repeat: bool) -> float:
    return _RESAMPLING_TEMPERATURE if is_repeat else 0.0


def _settles_it(attempts: list[Attempt]) -> bool:
    """Whether the last attempt is flawless, or the third to have the same findings."""
    last = attempts[-1]
    is_stuck = len(attempts) == 3 and all(one.findings == last.findings for one in attempts)
    return last.declined or not last.findings or is_stuck


def _refusal(attempt: Attempt, context: dict[str, Any]) -> str:
    if attempt.declined:
        lines = [f"this request cannot be done with these tools: {attempt.faults[0]}"]
    else:
        lines = ["the model wrote no sound program for this request:"]
        lines += [f"  {fault}" for fault in attempt.findings]
        lines += ["The tools may not be able to do it. If they are, put it as short steps."]
    for kind in ("tools", "agents"):
        names = list(context[kind])
        more = f" and {rest} more" if (rest := len(names[_MAX_NAMES_SHOWN:])) else ""
        lines.append(f"{kind.title()}: {', '.join(names[:_MAX_NAMES_SHOWN]) or 'none'}{more}")
    return printable("\n".join(lines))
