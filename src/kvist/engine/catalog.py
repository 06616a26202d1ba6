"""Today's code, as the deciders see it: a runtime's agents and tools, as configured."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

from kvist.core.budget import Budget
from kvist.core.catalog import Plan
from kvist.core.context import Setup
from kvist.core.conversation import ToolSpec
from kvist.core.directives import Job
from kvist.core.entries import Configure, readable
from kvist.core.state import AgentStack, Stack, State
from kvist.engine.agent import Agent
from kvist.engine.output import OutputType
from kvist.engine.registry import agents_by_name, name_of
from kvist.engine.runtime import Runtime
from kvist.engine.runtime_oracle import RuntimeOracle
from kvist.errors import BadValueError, KvistError, unknown
from kvist.language.schema import fit_arguments
from kvist.oracles.names import default_model, oracle_named
from kvist.oracles.protocol import Oracle
from kvist.tools.builtin import BUILTIN_TOOLS
from kvist.tools.definition import Tool, as_tool
from kvist.values import Json, storable_text

Toolbox: TypeAlias = dict[str, Tool | Agent]

_PROMPT_PARAMETER = {
    "type": "object",
    "properties": {"prompt": {"type": "string", "description": "The whole task, in full."}},
    "required": ["prompt"],
}


class RuntimeCatalog:
    """Made for one run, and caches for that long."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._toolboxes: dict[tuple[str, Configure | None], Toolbox] = {}
        self._setups: dict[tuple[str, Configure | None], Setup] = {}
        self._oracles: dict[str, Oracle] = {}
        self._outputs: dict[str, OutputType] = {}

    # What the deciders ask

    def plan(self, state: State, stack: Stack, tool: str, arguments: Json) -> Plan | Job:
        found = self.tool(state, stack, tool)
        if isinstance(found, Agent):
            return Job(found.name, fit_arguments(arguments, _PROMPT_PARAMETER)["prompt"])
        if not isinstance(stack, AgentStack):
            with suppress(BadValueError):  # binding has the last word, and the better message
                arguments = fit_arguments(arguments, found.parameters)
        found._bind(arguments, dict.fromkeys(found._injected))
        return Plan(arguments, found.approve, found.idempotent)

    def setup(self, state: State, stack: AgentStack) -> Setup:
        return self.setup_of(state, stack.agent)

    def prompt(self, state: State, job: Job) -> str:
        return job.prompt

    def budget(self, agent: str) -> Budget | None:
        return self.agent(agent).budget

    def output(self, agent: str, answer: Json) -> Json:
        wanted = self._output_type(agent)
        return wanted.check(answer) if wanted else answer

    def sequel(self, job: Job, result: Json) -> Job | None:
        return None

    # What the driver and the session ask

    @cached_property
    def agents(self) -> dict[str, Agent]:
        """The runtime's agents, and those that are only some other agent's tool."""
        agents = agents_by_name(self._runtime.agents)
        waiting = [*agents.values(), *self._runtime.tools.values()]
        seen: set[int] = set()
        for item in waiting:
            if isinstance(item, Agent) and id(item) not in seen:
                seen.add(id(item))
                if agents.setdefault(item.name, item) is not item:
                    raise KvistError(f"two agents are named {item.name!r}")
                waiting += item.tools
        return agents

    @cached_property
    def program_tools(self) -> Toolbox:
        return {name: _as_tool(item, name) for name, item in self._runtime.tools.items()}

    def agent(self, name: str) -> Agent:
        if name not in self.agents:
            raise KvistError(unknown("agent", str(name), self.agents))
        return self.agents[name]

    def toolbox(self, state: State, stack: Stack) -> Toolbox:
        if not isinstance(stack, AgentStack):
            return self.program_tools
        return self._agent_toolbox(stack.agent, state.changes.get(stack.agent))

    def tool(self, state: State, stack: Stack, name: str) -> Tool | Agent:
        toolbox = self.toolbox(state, stack)
        if name not in toolbox:
            names = ", ".join(toolbox) or "none"
            raise BadValueError(f"there is no tool {name[:200]!r}; the tools are: {names}")
        return toolbox[name]

    def setup_of(self, state: State, name: str) -> Setup:
        change = state.changes.get(name)
        key = name, change
        if key not in self._setups:
            agent, oracle, output = (
                self.agent(name),
                self.oracle(state, name),
                self._output_type(name),
            )
            changed = change.instructions if change else None
            self._setups[key] = Setup(
                storable_text(str(agent.instructions if changed is None else changed)),
                "" if isinstance(oracle, RuntimeOracle) else _oracle_name(oracle),
                tuple(_spec(*item) for item in self._agent_toolbox(name, change).items()),
                output.schema if output else {},
                getattr(oracle, "context_window", None) or 0,
            )
        return self._setups[key]

    def oracle(self, state: State, name: str) -> Oracle:
        agent, change = self.agent(name), state.changes.get(name)
        if change and change.model:
            lent: Oracle | None = self._runtime._loans.find(name, "model", change.model)
            return lent or self._oracle_named(change.model)
        if not agent._uses_model:
            return RuntimeOracle(name, agent.runtime)
        model = self._runtime._model or (default_model() if agent.model is None else agent.model)
        return self._oracle_named(model) if isinstance(model, str) else model

    def typed(self, agent: str, value: Json) -> Any:
        """A logged answer as the agent's output type, or as it is if that has changed since."""
        with suppress(KvistError):
            if wanted := self._output_type(agent):
                return wanted.build(value)
        return value

    def context(self) -> dict[str, Json]:
        """What a compiler and the checker are told."""
        tools = {}
        for name, item in self.program_tools.items():
            spec, returns = _spec(name, item), item._returns if isinstance(item, Tool) else None
            tools[name] = {
                "description": spec.description,
                "parameters": spec.parameters,
                "returns": returns,
            }
        agents = {name: agent._summary for name, agent in self.agents.items()}
        return {"tools": tools, "agents": agents, "scope": list(self._runtime.scope)}

    def configuring(
        self, name: str, instructions: Any, task: Any, tools: Iterable[Any] | None, model: Any
    ) -> Configure:
        """Check a change to an agent, and give the entry that records it."""
        agent = self.agent(name)
        if all(part is None for part in (instructions, task, tools, model)):
            raise KvistError("configure needs instructions=, task=, tools= or model=")
        loans = self._runtime._loans
        if isinstance(model, Oracle):
            loans.lend(name, "model", _oracle_name(model), model)
            model = _oracle_name(model)
        elif isinstance(model, str):
            self._oracle_named(model)
        if isinstance(tools, str) or not isinstance(tools, Iterable | None):
            raise KvistError(f"tools= takes a list, not {tools!r}")
        if tools is not None:
            given = list(tools)
            tools = tuple(self._assemble(agent, given))
            for tool, item in zip(tools, given, strict=True):
                if not isinstance(item, str):
                    loans.lend(name, "tool", tool, item)
        change = Configure(
            agent=name, instructions=instructions, task=task, tools=tools, model=model
        )
        return readable(change, f"the change to agent {name!r}")

    def _agent_toolbox(self, name: str, change: Configure | None) -> Toolbox:
        if (name, change) not in self._toolboxes:
            agent = self.agent(name)
            tools = agent.tools if change is None or change.tools is None else change.tools
            self._toolboxes[name, change] = self._assemble(agent, tools)
        return self._toolboxes[name, change]

    def _assemble(self, agent: Agent, items: Iterable[Any]) -> Toolbox:
        toolbox: Toolbox = {}
        for item in items:
            found = self._tool_named(agent, item) if isinstance(item, str) else _as_tool(item)
            name = item if isinstance(item, str) else found.name
            if name in toolbox:
                raise KvistError(f"agent {agent.name!r} has two tools named {name!r}")
            toolbox[name] = found
        return toolbox

    def _tool_named(self, agent: Agent, name: str) -> Tool | Agent:
        if lent := self._runtime._loans.find(agent.name, "tool", name):
            return _as_tool(lent, name)
        known = dict(self._candidates(agent))
        if name not in known:
            raise KvistError(f"agent {agent.name!r}: {unknown('tool', name, known)}")
        return _as_tool(known[name], name)

    def _candidates(self, agent: Agent) -> Iterator[tuple[str, Any]]:
        """All that a string in an agent's tools can name. A later one wins."""
        yield from BUILTIN_TOOLS.items()
        yield from self.agents.items()
        yield from self._runtime.tools.items()
        yield from ((name_of(item), item) for item in agent.tools if not isinstance(item, str))

    def _oracle_named(self, model: str) -> Oracle:
        if model not in self._oracles:
            self._oracles[model] = oracle_named(model)
        return self._oracles[model]

    def _output_type(self, name: str) -> OutputType | None:
        annotation = self.agent(name).output
        if annotation is None or annotation is str:
            return None
        if name not in self._outputs:
            self._outputs[name] = OutputType(name, annotation)
        return self._outputs[name]


def _as_tool(item: Any, name: str | None = None) -> Tool | Agent:
    return item if isinstance(item, Agent) else as_tool(item, name)


def _spec(name: str, item: Tool | Agent) -> ToolSpec:
    if isinstance(item, Tool):
        return item._spec
    return ToolSpec(name, item._summary or f"Ask the agent {item.name}.", _PROMPT_PARAMETER)


def _oracle_name(oracle: Oracle) -> str:
    return name_of(oracle) or type(oracle).__name__
