"""The compiler for plain language: a model writes Python, which is lowered and checked."""

import asyncio
import unicodedata
from functools import partial
from typing import Any

from kvist.core.conversation import Message, Reply, Request
from kvist.core.retries import back_off
from kvist.engine.compiling import prompt
from kvist.engine.compiling.attempts import Attempt, judged
from kvist.engine.compiling.context import checked_context
from kvist.engine.compiling.guessing.size import is_small
from kvist.engine.registry import name_of
from kvist.errors import KvistError, OracleError
from kvist.language.parser import parse, starts_with_sign
from kvist.language.program import Program
from kvist.oracles.local.repeatable import RepeatableRequest
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import Oracle
from kvist.scripts.functions import functions_of
from kvist.text import printable
from kvist.threads import run_blocking

MAX_REQUEST_CHARACTERS = 10_000
MAX_ATTEMPTS = 4

_RESAMPLING_TEMPERATURE = 0.7
_SCRIPT_TOKENS = 300
_THINKING_TOKENS = 8000
_MAX_NAMES_SHOWN = 20


class LLMCompiler:
    """Compiles plain language with `model`: a name such as `local`, or an `Oracle`."""

    def __init__(self, model: str | Oracle | None = None) -> None:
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
        context = checked_context(context)
        best = min(run_blocking(self._attempts(request, context)), key=lambda one: one.rank)
        if best.program is None or not best.is_usable:
            raise KvistError(_refusal(best, context))
        return best.program

    async def _attempts(self, request: str, context: dict[str, Any]) -> list[Attempt]:
        """Ask until a reply settles it."""
        attempts: list[Attempt] = []
        functions, scope = functions_of(context), context["scope"]
        opening = prompt.opening(request, functions, scope)
        bare = [prompt.bare(request, functions, scope)]
        max_tokens, small = _SCRIPT_TOKENS + len(request), is_small(name_of(self._oracle))
        asked: list[list[Message]] = []
        for number in range(MAX_ATTEMPTS):
            messages = opening
            if number % 2 and (last := attempts[-1]).code:  # repairs alternate with fresh samples
                messages = [*opening, *prompt.repair(last.code, last.findings)]
            sample = partial(RepeatableRequest, max_tokens=max_tokens, seed=number)
            trained = sample(prompt.BARE_INSTRUCTIONS, bare, temperature=_temperature(number > 0))
            reply = await self._reply(
                sample(
                    prompt.INSTRUCTIONS,
                    messages,
                    temperature=_temperature(messages in asked),
                    fixed_messages=prompt.FIXED_MESSAGES,
                    as_trained=trained,
                )
            )
            asked.append(messages)
            attempts.append(judged(reply, request, context, small or is_small(reply.model)))
            if _settles_it(attempts):
                break
            # A model that thinks first needs room. One that rambles must not be given more.
            if reply.stop == "cut_off" and (
                len(reply.text) < max_tokens or "<think>" in reply.text
            ):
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
