"""`LLMCompiler`: looks at the app, has a model write scripts, and takes the best or refuses."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from kvist.compiler.attempts import Attempt
from kvist.compiler.context import checked_context
from kvist.compiler.protocol import METER, PROBE
from kvist.compiler.writer import Writer
from kvist.core.budget import Budget, Meter
from kvist.errors import KvistError
from kvist.language.parser import parse, starts_with_sign
from kvist.language.program import Program
from kvist.oracles.fallback import Fallbacks, check_model
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import Oracle
from kvist.text import printable

MAX_REQUEST_CHARACTERS = 10_000
MAX_SAMPLES = 10

_MAX_NAMES_SHOWN = 20
_UNSURE = (
    "the model is not sure what this request should change, so nothing was planned.\n"
    "Put it as short steps that name the tools, or use a larger model."
)


class LLMCompiler:
    """Compiles a request in plain language into a program, with a model.

    The model writes Python, which is checked. What the checks find goes back to the model, for at
    most four calls. For a previewed turn, the compiler also looks at the app's data, and can
    compare several scripts in trial runs. Otherwise it runs nothing. A program can pass every check
    and still be wrong, so show it or its plan to the person first.

    Args:
        model: A model's name, such as `"local"`, or an `Oracle`. `None` takes the default model.
            Of a list, each is asked if those before it fail.
        lower: Whether to turn a simple script into line syntax, which is easier to read. With
            `False`, every script stays Python.
        samples: For a previewed turn, the most scripts to compare, from 1 to 10. The plan that most
            of them share is taken, and without one the request is refused. The default is 4 for
            the embedded model with Kvist's adapter, and 1 for other models.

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
        self,
        model: str | Oracle | Sequence[str | Oracle] | None = None,
        *,
        lower: bool = True,
        samples: int | None = None,
    ) -> None:
        if samples is not None and not (type(samples) is int and 1 <= samples <= MAX_SAMPLES):
            raise KvistError(f"samples= takes a number from 1 to {MAX_SAMPLES}, not {samples!r}")
        self._lower, self._samples = lower, samples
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
            KvistError: The model declined, no attempt was usable, the samples disagree, or the
                turn's budget ran out.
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
        writer = Writer(self._oracle, request, context, meter, self._lower)
        best = min(writer.attempts(), key=lambda one: one.rank, default=None)
        if best and best.is_usable and probe:
            best = writer.agreed(best, probe, self._samples)
            if not best:
                raise KvistError(_UNSURE)
        if best and best.program and best.is_usable:
            return best.program
        if not (best and best.declined) and (reason := meter.exhausted()):
            raise KvistError(f"the request is not compiled: {reason}")
        assert best
        raise KvistError(_refusal(best, context))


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
