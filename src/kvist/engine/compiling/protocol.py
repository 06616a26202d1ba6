"""What a session needs of a compiler, and the one that needs no model."""

from typing import Any, Protocol, runtime_checkable

from kvist.language.program import Program


@runtime_checkable
class Compiler(Protocol):
    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        """The program for `source`, or a `KvistError` that says why there is none.

        `context` may have `tools` (by name: `description`, `approve`, and the JSON Schemas
        `parameters` and `returns`), `agents` (by name, a description) and `scope` (bound names).
        """
        ...


class StubCompiler:
    """Reads line syntax."""

    def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
        from kvist.language.parser import parse  # an app of agents alone never needs it

        return parse(source)
