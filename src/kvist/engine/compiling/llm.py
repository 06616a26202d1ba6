"""The compiler for plain language: a model writes Python, which is lowered and checked."""

import asyncio
import unicodedata
from typing import Any

from kvist.core.conversation import Message, Reply, Request
from kvist.core.retries import back_off
from kvist.engine.compiling import prompt
from kvist.engine.compiling.attempts import Attempt, judged
from kvist.engine.compiling.relevance import is_out_of_reach, related
from kvist.engine.compiling.shape import ASKS_UNASKED
from kvist.engine.compiling.wording import mentions
from kvist.errors import KvistError, OracleError
from kvist.language.lowering.functions import Function, functions_of
from kvist.language.parser import parse, starts_with_sign
from kvist.language.program import Program, ToolStep, walk
from kvist.oracles.local.repeatable import RepeatableRequest
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import Oracle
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
        context = context or {}
        best = min(run_blocking(self._attempts(request, context)), key=lambda one: one.rank)
        if best.program is None or not best.is_usable:
            raise KvistError(_refusal(best, context))
        return best.program

    async def _attempts(self, request: str, context: dict[str, Any]) -> list[Attempt]:
        """Ask until a reply settles it: with a narrower prompt, then by repairs and samples.

        A capable model mends the script that it is shown. A small one often copies it.
        """
        scope = context.get("scope") or ()
        attempts: list[Attempt] = []
        max_tokens = _SCRIPT_TOKENS + len(request)
        opening: list[Message] = []
        is_repair = False
        for number in range(MAX_ATTEMPTS):
            notes = attempts[0].notes if attempts else []
            offer = _narrowed(attempts[0], request, context) if attempts else functions_of(context)
            fresh = prompt.opening(request, offer, scope, notes)
            # A prompt with less to go wrong on does more than a repair.
            is_repair = not is_repair and fresh == opening and bool(attempts[-1].code)
            temperature = _RESAMPLING_TEMPERATURE if fresh == opening and not is_repair else 0.0
            messages = opening = fresh
            if is_repair:
                messages = opening + prompt.repair(attempts[-1].code, attempts[-1].findings)
            reply = await self._reply(
                RepeatableRequest(
                    prompt.INSTRUCTIONS,
                    messages,
                    max_tokens=max_tokens,
                    temperature=temperature,
                    fixed_messages=len(opening) - 1,
                    seed=number,
                    avoided="input" if any(ASKS_UNASKED in one.doubts for one in attempts) else "",
                )
            )
            attempts.append(judged(reply, request, context))
            if _settles_it(attempts, request, context):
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


def _narrowed(first: Attempt, request: str, context: dict[str, Any]) -> dict[str, Function]:
    """A small model calls what is listed, so later attempts see less, if a tool is left.

    They keep what shares a word with the request; and the other agents and the tools of the first
    program, where no finding names them.
    """
    functions, fitting = functions_of(context), related(request, context)
    steps = walk(first.program.instructions) if first.program else ()
    called = {step.tool for step in steps if isinstance(step, ToolStep)}
    notes = " ".join(first.notes)
    kept = {
        key: one
        for key, one in functions.items()
        if one.name in fitting
        or ((one.is_agent or one.name in called) and not mentions(notes, one.name))
    }
    return kept if any(not one.is_agent for one in kept.values()) else functions


def _settles_it(attempts: list[Attempt], request: str, context: dict[str, Any]) -> bool:
    """Whether the last attempt is flawless, or shows that another would be no better."""
    last = attempts[-1]
    if last.declined or not last.findings:
        return True
    if len(attempts) == 1:
        return (
            bool(last.code) and not last.is_usable and is_out_of_reach(last.code, request, context)
        )
    # Neither a repair nor a fresh sample has changed anything.
    return len(attempts) == 3 and all(one.findings == last.findings for one in attempts)


def _refusal(attempt: Attempt, context: dict[str, Any]) -> str:
    if attempt.declined:
        lines = [f"this request cannot be done with these tools: {attempt.faults[0]}"]
    else:
        lines = ["the model wrote no sound program for this request:"]
        lines += [f"  {fault}" for fault in attempt.findings]
        lines += ["The tools may not be able to do it. If they are, put it as short steps."]
    for kind in ("tools", "agents"):
        names = list(context.get(kind) or ())
        more = f" and {rest} more" if (rest := len(names[_MAX_NAMES_SHOWN:])) else ""
        lines.append(f"{kind.title()}: {', '.join(names[:_MAX_NAMES_SHOWN]) or 'none'}{more}")
    return printable("\n".join(lines))
