"""One session's agents, tools, IO and scope."""

from typing import TYPE_CHECKING, Any

from kvist.engine.agent import Agent
from kvist.engine.io import IO, ClickIO
from kvist.engine.registry import Named, agents_by_name, tools_by_name
from kvist.errors import KvistError
from kvist.language.program import Program
from kvist.oracles.protocol import Oracle

if TYPE_CHECKING:
    from kvist.engine.results import Result

_TERMINAL = ClickIO()


class Runtime:
    """What programs run against. `agents`, `tools` and `scope` are plain dicts, free to change."""

    def __init__(
        self,
        agents: Named[Agent] = None,
        tools: Named[Any] = None,
        io: IO | None = _TERMINAL,
        scope: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(io, IO | None):
            raise KvistError(f"io= takes an object with say(text) and ask(prompt), not {io!r}")
        self.agents = agents_by_name(agents)
        self.tools = tools_by_name(tools)
        self.io = io
        self.scope = {} if scope is None else scope
        self._model: str | Oracle | None = None
        # A log holds only names. These are the objects that `configure` was given under them.
        self._lent_tools: dict[str, Any] = {}
        self._lent_oracles: dict[str, Oracle] = {}

    def run(self, program: Program | str) -> "Result":
        """Run a program in a session of its own. The scope is kept."""
        from kvist.engine.session import Session  # which imports this module

        return Session(runtime=self).turn(program)
