"""What a session needs of a compiler, and the one that needs no model."""

from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable

from kvist.core.budget import Meter
from kvist.language.program import Program

# A session sets this while it compiles, so that it also meters a compiler that another wraps.
METER: ContextVar[Meter | None] = ContextVar("meter", default=None)


@runtime_checkable
class Compiler(Protocol):
    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        """The program for `source`, or a `KvistError` that says why there is none.

        `context` may have `tools` (by name: `description`, `approve`, and the JSON Schemas
        `parameters` and `returns`), `agents` (by name, a description), `outputs` (by agent, the
        schema of a typed answer), `scope` (bound names), `types` (by bound name, its JSON type) and
        `history` (the latest turns, oldest first, each with `request`, `program` and `status`).
        """
        ...


class StubCompiler:
    """Reads line syntax."""

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        from kvist.language.parser import parse  # an app of agents alone never needs it

        return parse(source)
