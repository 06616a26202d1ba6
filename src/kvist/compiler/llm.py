"""`LLMCompiler`: the loop that asks a model for Python until it writes a sound program.

Each reply is assessed in `attempts`. After a flawed one, the loop takes turns between sending the
findings back and sampling afresh, since a model that is shown its own script often repeats it.
"""

import re
import time
import unicodedata
from collections.abc import Sequence
from typing import Any

from kvist.compiler import prompts, trained_prompt
from kvist.compiler.asking import ask
from kvist.compiler.attempts import Attempt, assess
from kvist.compiler.context import checked_context
from kvist.compiler.protocol import METER, PROBE, Probe
from kvist.compiler.voting import Votes
from kvist.core.budget import Budget, Meter
from kvist.core.messages import Message
from kvist.errors import KvistError
from kvist.language.parser import parse, starts_with_sign
from kvist.language.program import Program
from kvist.oracles.fallback import Fallbacks, check_model
from kvist.oracles.local.adapter import has_adapter
from kvist.oracles.local.repeatable import RepeatableRequest, Trained
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import Oracle
from kvist.text import printable

MAX_REQUEST_CHARACTERS = 10_000
MAX_ATTEMPTS = 4

_RESAMPLING_TEMPERATURE = 0.7
_SHORT_SCRIPT_TOKENS, _SCRIPT_TOKENS = 400, 4000
_THINKING_TOKENS = 8000
_TRAINED_SAMPLES, _SAMPLING_SECONDS = 4, 40
_MAX_NAMES_SHOWN = 20

_SMALL_BILLIONS = 4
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
        self._lower, self._samples = lower, None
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
        if probe := PROBE.get():
            seen = probe.look(request)
            context |= {"files": context["files"] | seen.files}
            context |= {"shapes": context["shapes"] | seen.shapes}
        writer = _Writer(self._oracle, request, context, meter, self._lower)
        best = min(writer.attempts(), key=lambda one: one.rank, default=None)
        if best and best.is_usable and probe:
            best = writer.agreed(best, probe, self._samples)
        if best and best.program and best.is_usable:
            return best.program
        if not (best and best.declined) and (reason := meter.exhausted()):
            raise KvistError(f"the request is not compiled: {reason}")
        assert best
        raise KvistError(_refusal(best, context))


class _Writer:
    """Gets scripts for one request from a model.

    The model with the adapter says where it nearly wrote something else. Its other scripts start
    at those `forks`, which costs less than a fresh sample and tests just what it doubts.
    """

    def __init__(
        self, oracle: Oracle, request: str, context: dict[str, Any], meter: Meter, lower: bool
    ) -> None:
        self._oracle, self._request, self._context = oracle, request, context
        self._meter, self._lower = meter, lower
        self._is_small = is_small(str(getattr(oracle, "name", "")))
        self._max_tokens = (_SHORT_SCRIPT_TOKENS if self._is_small else _SCRIPT_TOKENS) + len(
            request
        )
        self._asked: list[Sequence[Message]] = []
        self._forks: list[tuple[str, float]] = []
        self._odds, self._is_trained = 1.0, False  # of the last script

    def attempts(self) -> list[Attempt]:
        """Ask until an attempt is final, or the attempts or the budget run out."""
        attempts: list[Attempt] = []
        while len(attempts) < MAX_ATTEMPTS:
            last = attempts[-1] if len(attempts) % 2 else None  # repairs alternate with samples
            repair = prompts.repair_prompt(last.code, last.findings) if last and last.code else []
            if not (attempt := self._next(repair)):
                break
            attempts.append(attempt)
            if _is_final(attempts):
                break
        return attempts

    def agreed(self, first: Attempt, probe: Probe, samples: int | None) -> Attempt:
        """The script whose plan most samples share. If none runs, the preview will say why."""
        left = (samples or (_TRAINED_SAMPLES if self._is_trained else 1)) - 1
        votes, attempt, deadline = Votes(self._context), first, time.monotonic() + _SAMPLING_SECONDS
        if left:
            ...
        return first

    def _next(self, repair: list[Message]) -> Attempt | None:
        request, context = self._request, self._context
        instructions, messages, size = prompts.general_prompt(request, context, self._is_small)
        fixed = [*messages[:-1], Message("user", messages[-1].text[:size])]
        messages += [*prompts.mending_prompt(context["failed"]), *repair]
        start, self._odds = self._forks.pop(0) if self._forks else ("", 1.0)
        trained = Trained(
            trained_prompt.instructions(context),
            trained_prompt.message(request, context),
            start,
            _RESAMPLING_TEMPERATURE if self._asked and not start else 0,
        )
        sent = RepeatableRequest(
            instructions,
            messages,
            max_tokens=self._max_tokens,
            temperature=_RESAMPLING_TEMPERATURE if messages in self._asked else 0.0,
            fixed=fixed,
            seed=len(self._asked),
            as_trained=trained,
        )
        if not (reply := ask(self._oracle, sent, self._meter)):
            return None
        self._is_trained = has_adapter(reply.model)
        if self._is_trained and not self._asked:
            self._forks = [(text, odds) for text, odds in (reply.extras or {}).get("forks", ())]
        self._asked.append(messages)
        # A model that thinks first needs room. One that rambles must not be given more.
        is_thinking = len(reply.text) < self._max_tokens or "<think>" in reply.text
        if reply.stop == "cut_off" and (is_thinking or not self._is_small):
            self._max_tokens = _THINKING_TOKENS + len(request)
        return assess(reply, context, self._is_trained, self._lower)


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
    """Whether it needs worked examples. An embedded one does, unless its name gives a larger size."""
    name = model.lower()
    if found := _MODEL_SIZE.search(name):
        return float(found[1]) <= (_SMALL_BILLIONS if found[2] == "b" else 1000 * _SMALL_BILLIONS)
    return name == "local" or name.startswith("local:") or "smollm" in name
