"""One session's agents, tools, IO and scope."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kvist.engine.agent import Agent
from kvist.engine.io import IO, ClickIO
from kvist.engine.loans import Loans
from kvist.engine.registry import Named, agents_by_name, tools_by_name
from kvist.engine.task import Task
from kvist.engine.templates import Template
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
        if io is not None and (not isinstance(io, IO) or isinstance(io, type)):
            raise KvistError(f"io= takes an object with say(text) and ask(prompt), not {io!r}")
        if not isinstance(scope, dict | None):
            raise KvistError(f"scope= takes a dict, not {scope!r}")
        self.agents = agents_by_name(agents)
        self.tools = tools_by_name(tools)
        self.io = io
        self.scope = {} if scope is None else scope
        self.tasks: dict[str, Task] = {}
        self.templates: dict[str, Template] = {}
        self.namespaces: Mapping[str, str] | None = None
        self._model: str | Oracle | None = None
        self._default_model: str | None = None
        self._loans = Loans("", {})

    def _for_fork(self, id: str, at: int) -> "Runtime":
        """The same code and IO. The scope will come from the fork's own log."""
        twin = copy.copy(self)
        twin.agents, twin.tools, twin.scope = dict(self.agents), dict(self.tools), {}
        twin._loans = self._loans.for_fork(id, at)
        return twin

    def run(self, program: Program | str) -> "Result":
        """Run a program in a session of its own. The scope is kept."""
        from kvist.engine.session import Session  # which imports this module

        return Session(runtime=self).turn(program)
