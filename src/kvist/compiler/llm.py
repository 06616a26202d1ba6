"""`LLMCompiler`: the loop that asks a model for Python until it writes a sound program.

Each reply is assessed in `attempts`. After a flawed one, the loop takes turns between sending the
findings back and sampling afresh, since a model that is shown its own script often repeats it.
"""

import asyncio
import dataclasses
import re
import time
import unicodedata
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from kvist.compiler import prompts
from kvist.compiler.attempts import Attempt, assess
from kvist.compiler.keywords import intent_of
from kvist.compiler.protocol import GIVEN_UP, METER, ON_DRAFT
from kvist.core.budget import Budget, Meter
from kvist.core.decide import back_off
from kvist.core.messages import Message, Reply, Request, Usage
from kvist.errors import KvistError, OracleError
from kvist.language.parser import parse, starts_with_sign
from kvist.language.program import Program
from kvist.oracles.fallback import Fallbacks, check_model
from kvist.oracles.local.adapter import has_adapter
from kvist.oracles.local.repeatable import RepeatableRequest
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import CALLER, Caller, Oracle
from kvist.text import printable
from kvist.threads import run_blocking

MAX_REQUEST_CHARACTERS = 10_000
MAX_ATTEMPTS = 4

_RESAMPLING_TEMPERATURE = 0.7
_SHORT_SCRIPT_TOKENS, _SCRIPT_TOKENS = 400, 4000
_THINKING_TOKENS = 8000
_MAX_NAMES_SHOWN = 20

_SMALL_BILLIONS = 3
_MODEL_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])")


class LLMCompiler:
    """Compiles a request in plain language into a program, with a model.

    The model writes Python, which is checked but never run while compiling. What the checks find
    goes back to the model, for at most four calls in all. A program can pass every check and still
    be wrong, so show it to the person before it runs.

    Args:
        model: A model's name, such as `"local"`, or an `Oracle`. `None` takes the default model.
            Of a list, each is asked if those before it fail.
        lower: Whether to turn a simple script into line syntax, which is easier to read. With
            `False`, every script stays Python.

    Example:
        ```python
        from kvist import LLMCompiler
        from kvist.testing import ScriptedOracle

        model = ScriptedOracle(['print("Hello,", input("Your name?"))'])  # or "local"
        program = LLMCompiler(model).compile("Ask my name and greet me")
        assert str(program).splitlines() == ["ask Your name? -> answer", "say Hello, {answer}"]
        ```
    """

    def __init__(
        self, model: str | Oracle | Sequence[str | Oracle] | None = None, *, lower: bool = True
    ) -> None:
        self._lower = lower
        model = default_model() if model is None else model
        if isinstance(model, list | tuple):
            check_model(model, "LLMCompiler")
            model = Fallbacks(model, oracle_named)
        if not isinstance(model, str | Oracle):
            raise KvistError(f"a model is a name or an Oracle, not {type(model).__name__}")
        self._oracle = oracle_named(model) if isinstance(model, str) else model

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        """Have the model write a program for a request, and check it.

        Args:
            source: The request, of up to 10,000 characters. Text that starts with one of the signs
                `? ! @ : =`, or with `# kvist: script`, is a program already and needs no model.
            context: The tools, agents and variables that the program may use. See
                `Compiler.compile`.

        Returns:
            The best program that the model wrote.

        Raises:
            KvistError: The model declined, no attempt was usable, or the turn's budget ran out.
            OracleError: The model could not be reached, or rejected the request.
        """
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
        attempts = run_blocking(_unless_given_up(self._attempts(request, context, meter)))
        best = min(attempts, key=lambda one: one.rank, default=None)
        if best and best.program and best.is_usable:
            return best.program
        if not (best and best.declined) and (reason := meter.exhausted()):
            raise KvistError(f"the request is not compiled: {reason}")
        assert best
        raise KvistError(_refusal(best, context))

    async def _attempts(self, request: str, context: dict[str, Any], meter: Meter) -> list[Attempt]:
        """Ask the model until an attempt is final, or the attempts or the budget run out."""
        name = str(getattr(self._oracle, "name", ""))
        is_few_shot = name == "local" or is_small(name)  # which model `local` is shows only later
        opening = (prompts.few_shot_prompt if is_few_shot else prompts.full_prompt)(
            request, context
        )
        fixed_messages = len(opening) - 1 if is_few_shot else 0
        opening += prompts.mending_prompt(context["failed"])
        max_tokens = (_SHORT_SCRIPT_TOKENS if is_few_shot else _SCRIPT_TOKENS) + len(request)
        attempts: list[Attempt] = []
        asked: list[list[Message]] = []
        while len(attempts) < MAX_ATTEMPTS and not meter.exhausted():
            number, messages = len(attempts), opening
            if number % 2 and attempts[-1].code:  # repairs alternate with fresh samples
                messages = [
                    *opening,
                    *prompts.repair_prompt(attempts[-1].code, attempts[-1].findings),
                ]
            sample = partial(RepeatableRequest, max_tokens=max_tokens, seed=number)
            bare = [prompts.adapter_prompt(request, context)]
            trained = sample(prompts.ADAPTER_INSTRUCTIONS, bare, temperature=_temperature(number))
            sent = sample(
                prompts.FEW_SHOT_INSTRUCTIONS if is_few_shot else prompts.FULL_INSTRUCTIONS,
                messages,
                temperature=_temperature(asked.count(messages)),
                fixed_messages=fixed_messages,
                as_trained=trained if _suits_adapter(request, context) else None,
            )
            if not (reply := await self._reply(sent, meter)):
                break
            asked.append(messages)
            is_trained = bool(sent.as_trained) and has_adapter(reply.model)
            use_heuristics = is_small(name) or is_small(reply.model)
            attempts.append(
                assess(reply, request, context, use_heuristics, is_trained, self._lower)
            )
            if _is_final(attempts):
                break
            # A model that thinks first needs room. One that rambles must not be given more.
            is_thinking = len(reply.text) < max_tokens or "<think>" in reply.text
            if reply.stop == "cut_off" and (is_thinking or not is_few_shot):
                max_tokens = _THINKING_TOKENS + len(request)
        return attempts

    async def _reply(self, request: Request, meter: Meter) -> Reply | None:
        """None if replies that could not be used have spent the budget."""
        failures = 0
        while not meter.exhausted():
            try:
                return await self._metered(request, meter)
            except OracleError as error:
                delay = back_off(failures := failures + 1, error.retry_after)
                if error.kind != "outage" or delay is None:
                    raise
            await asyncio.sleep(delay)
        return None

    async def _metered(self, request: Request, meter: Meter) -> Reply:
        CALLER.set(caller := Caller(id(meter)))
        started, usage = time.perf_counter(), Usage()
        if on_draft := ON_DRAFT.get():
            pieces: list[str] = []

            def on_text(piece: str) -> None:
                pieces.append(piece)
                on_draft("".join(pieces))

            request = dataclasses.replace(request, on_text=on_text)
        try:
            reply = await self._oracle.reply(request)
            usage = replace(reply.usage, calls=1)
            return reply
        except OracleError as error:
            if isinstance(error.usage, Usage):
                usage = replace(error.usage, calls=1)
            raise
        finally:
            meter.add(usage, round(time.perf_counter() - started - caller.queued_seconds, 6))


async def _unless_given_up(attempts: Awaitable[list[Attempt]]) -> list[Attempt]:
    if not (given_up := GIVEN_UP.get()):
        return await attempts
    work, loop = asyncio.ensure_future(attempts), asyncio.get_running_loop()
    given_up.add_done_callback(lambda _: work.done() or loop.call_soon_threadsafe(work.cancel))
    try:
        return await work
    except asyncio.CancelledError:
        raise KvistError("the compile was cancelled") from None


def _suits_adapter(request: str, context: dict[str, Any]) -> bool:
    """The adapter was not trained on calculations, nor on references to earlier requests."""
    intent = intent_of(request, context["agents"])
    return not (intent.computes or context["failed"] or prompts.refers_back(intent, context))


def _temperature(repeats: int) -> float:
    return _RESAMPLING_TEMPERATURE if repeats else 0.0


def _is_final(attempts: list[Attempt]) -> bool:
    """Whether the last attempt is flawless, or the third to have the same findings."""
    last = attempts[-1]
    is_stuck = len(attempts) == 3 and all(one.findings == last.findings for one in attempts)
    return last.declined or not last.findings or is_stuck


def _refusal(attempt: Attempt, context: dict[str, Any]) -> str:
    if attempt.declined:
        lines = [f"this request cannot be done with these tools: {attempt.errors[0]}"]
    else:
        lines = ["the model wrote no sound program for this request:"]
        lines += [f"  {fault}" for fault in attempt.findings]
        lines += ["The tools may not be able to do it. If they are, put it as short steps."]
    for kind in ("tools", "agents"):
        names = list(context[kind])
        more = f" and {rest} more" if (rest := len(names[_MAX_NAMES_SHOWN:])) else ""
        lines.append(f"{kind.title()}: {', '.join(names[:_MAX_NAMES_SHOWN]) or 'none'}{more}")
    return printable("\n".join(lines))


def is_small(model: str) -> bool:
    """Under three billion parameters. An embedded one is, unless its name says otherwise."""
    name = model.lower()
    if found := _MODEL_SIZE.search(name):
        return float(found[1]) < (_SMALL_BILLIONS if found[2] == "b" else 1000 * _SMALL_BILLIONS)
    return name.startswith("local:") or "smollm" in name


class _Tool(msgspec.Struct):
    description: str | None = None
    parameters: dict[str, Any] | None = None
    returns: dict[str, Any] | None = None
    approve: bool = False


class _Turn(msgspec.Struct):
    request: str = ""
    program: str = ""
    status: str = "done"
    edited: bool = False
    refused: dict[str, str] | None = None


class _Failure(msgspec.Struct):
    program: str
    error: str


class _Context(msgspec.Struct):
    tools: dict[str, _Tool] | None = None
    agents: dict[str, str | None] | None = None
    outputs: dict[str, dict[str, Any]] | None = None
    types: dict[str, str] | None = None
    history: list[_Turn] | None = None
    failed: list[_Failure] | None = None


def checked_context(given: dict[str, Any] | None) -> dict[str, Any]:
    """Validate a context, which may be written by hand, and fill in what it leaves out."""
    try:
        context = msgspec.convert(given or {}, _Context)
    except msgspec.ValidationError as error:
        raise KvistError(f"the compiler's context does not fit: {error}") from None
    return {
        "tools": {name: _tool_dict(one) for name, one in (context.tools or {}).items()},
        "agents": {name: about or "" for name, about in (context.agents or {}).items()},
        "scope": list(map(str, (given or {}).get("scope") or ())),
        "outputs": context.outputs or {},
        "types": context.types or {},
        "history": msgspec.to_builtins(context.history or []),
        "failed": msgspec.to_builtins(context.failed or []),
    }


def _tool_dict(tool: _Tool) -> dict[str, Any]:
    """Unknown `parameters` stay None, since the checker then lets any argument pass."""
    return msgspec.structs.asdict(tool) | {"description": tool.description or ""}
