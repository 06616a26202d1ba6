"""What a session needs of a compiler, and the one that needs no model."""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, runtime_checkable

from kvist.core.budget import Meter
from kvist.language.program import Program
from kvist.values import Json

# A session sets this while it compiles, so that it also meters a compiler that another wraps.
METER: ContextVar[Meter | None] = ContextVar("meter", default=None)
# Whoever waits for a compile may set this. Once the future is done, the model's work stops.
GIVEN_UP: ContextVar[Future[Any] | None] = ContextVar("given_up", default=None)
# Whoever shows a compile may set this. It is called, on any thread, with the script so far.
ON_DRAFT: ContextVar[Callable[[str], None] | None] = ContextVar("on_draft", default=None)


class Seen(NamedTuple):
    """The start of each file by its path, and a JSON Schema of each tool's result by its name."""

    files: dict[str, str]
    shapes: dict[str, Json]


class Outcome(NamedTuple):
    """What a program did in a trial. `changes` has the tool and the arguments of each.

    A trial that `stopped` came to something that it cannot do, such as a question or an agent.
    """

    changes: list[tuple[str, dict[str, Json]]]
    said: list[str]
    error: str | None
    stopped: bool


class Probe(Protocol):
    """Reads an app for a compiler, and changes nothing. Both methods block, and both are logged."""

    def look(self, request: str) -> Seen: ...

    def trial(self, program: Program) -> Outcome: ...


# A session sets this while it compiles for a previewed turn.
PROBE: ContextVar[Probe | None] = ContextVar("probe", default=None)


@runtime_checkable
class Compiler(Protocol):
    """The protocol of a compiler: any object with a `compile` method.

    Pass one to `Environment.session(compiler=...)`. The session checks the program that it returns
    and stores that in the log, so a resume or a replay needs no compiler.
    """

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        """Turn what a person wrote into a program.

        Args:
            source: What the person wrote.
            context: What the program may use. Each key is optional:

                - `tools`: by name, a dict of `description`, the flags `approve` and `read_only`,
                  and the JSON Schemas `parameters` and `returns`, which may be `None`. A tool
                  that is not `read_only` may or may not change something.
                - `agents`: by name, a description.
                - `outputs`: by agent, the JSON Schema of its answer, if it has `output=`.
                - `scope`: the names of the variables that are bound.
                - `types`: by variable, its JSON type, such as `string`.
                - `history`: the last 10 turns, oldest first, each with `request`, `program` and
                  `status`. One whose program a person changed by hand also has `edited`. If
                  the last one's plan was refused, `refused` has that `plan` and the `reason`.
                - `failed`: after a preview has failed, each `program` that was written for this
                  request so far, with its `error`.

        Returns:
            The program. To make one, write line syntax and have `StubCompiler` parse it.

        Raises:
            KvistError: There is no program for `source`. The message says why.
        """
        ...


class StubCompiler:
    """The default compiler. It parses line syntax, or a script marked `# kvist: script`.

    Example:
        ```python
        from kvist import StubCompiler

        program = StubCompiler().compile("? Your name? -> name\\n: Hello, {name}")
        assert [instruction.op for instruction in program.instructions] == ["ask", "say"]
        ```
    """

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        """Parse a program. No model is called.

        Args:
            source: Line syntax, or Python with the comment `# kvist: script` at its top.
            context: Not used. The session checks the program against its tools afterwards.

        Raises:
            KvistError: `source` does not parse. The message gives each problem's line and column.
        """
        from kvist.language.parser import parse  # an app of agents alone never needs it

        return parse(source)
