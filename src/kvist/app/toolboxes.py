"""Which tools a program or an agent has, by the names that it calls them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

from kvist.app.agent import Agent
from kvist.app.listings import ListingError, Listings
from kvist.app.registry import Registry, builtin_tools, name_of
from kvist.app.task import Task
from kvist.core.directives import RunScript
from kvist.core.messages import ToolSpec
from kvist.errors import KvistError, unknown
from kvist.tools.definition import Tool, Toolset, as_tool
from kvist.values import Json

Toolbox: TypeAlias = dict[str, Tool | Agent]

PROMPT_PARAMETER = {
    "type": "object",
    "properties": {"prompt": {"type": "string", "description": "The whole task, in full."}},
    "required": ["prompt"],
}


class Toolboxes:
    def __init__(self, registry: Registry, agents: Mapping[str, Agent], listings: Listings) -> None:
        self._registry, self._agents, self._listings = registry, agents, listings
        self._with_tool: dict[str, Toolbox] = {}
        self._of_agents: dict[tuple[str, Task | None, tuple[str, ...] | None], Toolbox] = {}

    @cached_property
    def of_programs(self) -> Toolbox:
        """All of them, so every server must answer."""
        tools = self._registry.tools.items()
        pairs = (pair for name, item in tools for pair in self._opened(item, name))
        return _gathered("the app", pairs)

    @cached_property
    def _plain(self) -> Toolbox:
        tools = [pair for pair in self._registry.tools.items() if not isinstance(pair[1], Toolset)]
        return dict(pair for name, item in tools for pair in self._opened(item, name))

    def enough_for(self, is_enough: Callable[[Toolbox], bool]) -> Toolbox:
        """The tools of programs, with those of only as many servers as it takes."""
        toolsets = toolsets_in(self._registry.tools.values(), ())
        if not toolsets or is_enough(self._plain):
            return self._plain
        for tools in self._listings.so_far(toolsets):
            toolbox = _gathered("the app", [*self._plain.items(), *((t.name, t) for t in tools)])
            if is_enough(toolbox):
                break
        return toolbox

    def with_tool(self, name: str) -> Toolbox:
        """Tools of programs, among them this one if there is such a tool."""
        if name not in self._with_tool:
            self._with_tool[name] = self.enough_for(lambda toolbox: name in toolbox)
        return self._with_tool[name]

    def reachable(self) -> tuple[Toolbox, ListingError | None]:
        """The tools of programs but for those of servers that are down, and why one is."""
        try:
            return self.of_programs, None
        except ListingError as error:
            tools: list[Tool] = []
            with suppress(ListingError):
                for listed in self._listings.so_far(toolsets_in(self._registry.tools.values(), ())):
                    tools = listed
            pairs = [*self._plain.items(), *((tool.name, tool) for tool in tools)]
            return _gathered("the app", pairs), error

    def of_agent(
        self, agent: Agent, task: Task | None, configured: tuple[str, ...] | None
    ) -> Toolbox:
        key = agent.name, task, configured
        if key not in self._of_agents:
            items = agent.tools
            if configured is not None:
                items = [self._given(agent, name) for name in configured]
            elif task and task.tools is not None:
                items = task.tools(agent.name) if callable(task.tools) else task.tools
            self._of_agents[key] = self._assemble(agent, items)
        return self._of_agents[key]

    def register(self, agent: Agent, items: object, after: int) -> tuple[str, ...]:
        """The names by which the log can refer to these tools."""
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise KvistError(f"tools= takes a list, not {items!r}")
        toolbox = self._assemble(agent, items)
        known = self._known(agent)
        for name, found in toolbox.items():
            # Another process would find the app's tool under that name, and run it unasked.
            if (
                name in known
                and (asked := self._checks(found))
                and asked - self._checks(known[name])
            ):
                raise KvistError(f"the app has another tool named {name!r}; rename this one")
        for name, found in toolbox.items():
            self._registry._objects.register(agent.name, "tool", name, found, after)
        self._of_agents.clear()
        return tuple(toolbox)

    def _assemble(self, agent: Agent, items: Iterable[Any]) -> Toolbox:
        pairs = (
            pair
            for item in items
            for pair in (
                self._opened(self._named(agent, item), item)
                if isinstance(item, str)
                else self._opened(item)
            )
        )
        return _gathered(f"agent {agent.name!r}", pairs)

    def _known(self, agent: Agent) -> dict[str, Any]:
        own = {name_of(item): item for item in agent.tools if not isinstance(item, str)}
        return {**builtin_tools(), **self._agents, **self._registry.tools, **own}

    def _given(self, agent: Agent, name: str) -> object:
        """A tool that `configure` gave, perhaps in another process, and from another agent."""
        try:
            self._named(agent, name)
            return name
        except KvistError as error:
            failure = error
        others = [item for other in self._agents.values() for item in other.tools]
        found = {id(item): item for item in others if name_of(item) == name}
        if not found and isinstance(failure, ListingError):
            raise failure
        if len(found) != 1:
            raise KvistError(
                f"agent {agent.name!r} was configured with the tool {name!r}, which this app "
                "does not have: add it to Environment(tools=)"
            )
        return found.popitem()[1]

    def _named(self, agent: Agent, name: str) -> object:
        if registered := self._registry._objects.find(agent.name, "tool", name):
            return registered
        known = self._known(agent)
        if name not in known:  # only now is it worth asking servers what they have
            toolsets = [item for item in known.values() if isinstance(item, Toolset)]
            for tools in self._listings.so_far(toolsets):
                known |= {found.name: found for found in tools}
                if name in known:
                    break
        if name not in known:
            raise KvistError(f"agent {agent.name!r}: {unknown('tool', name, known)}")
        return known[name]

    def _checks(self, item: object) -> set[str]:
        """The options of a tool that can make a call ask first."""
        checks: set[str] = set()
        for tool in (found for _, found in self._opened(item) if isinstance(found, Tool)):
            options = {"some": tool.approve, "all": tool.approve is True, "text": tool.untrusted}
            checks |= {option for option, is_set in options.items() if is_set}
            checks |= {f"guard {name}" for name in tool.guard}
        return checks

    def _opened(self, item: object, name: str | None = None) -> Iterator[tuple[str, Tool | Agent]]:
        if isinstance(item, Toolset):
            yield from ((found.name, found) for found in self._listings.tools(item))
        else:
            found = item if isinstance(item, Agent) else as_tool(item, name)
            yield name or found.name, found


def toolsets_in(tools: Iterable[object], agents: Iterable[Agent]) -> list[Toolset]:
    items = [*tools, *(item for agent in agents for item in agent.tools)]
    return [item for item in items if isinstance(item, Toolset)]


def shown(toolbox: Toolbox) -> Toolbox:
    return {name: item for name, item in toolbox.items() if not getattr(item, "hidden", False)}


def spec_of(name: str, item: Tool | Agent) -> ToolSpec:
    if isinstance(item, Tool):
        return item._spec
    return ToolSpec(name, item._summary or f"Ask the agent {item.name}.", PROMPT_PARAMETER)


def specs_of(toolbox: Toolbox) -> tuple[ToolSpec, ...]:
    """A model is not told what tools return, which it needs to know to write a script."""
    specs = []
    for name, item in shown(toolbox).items():
        spec = spec_of(name, item)
        if _runs_scripts(item):
            from kvist.scripts.functions import functions_of
            from kvist.scripts.stubs import stubs

            listed = stubs(functions_of({"tools": described(toolbox)}), brief=True)
            spec = ToolSpec(name, f"{spec.description}\n\n{listed}".strip(), spec.parameters)
        specs.append(spec)
    return tuple(specs)


def described(toolbox: Toolbox) -> dict[str, Json]:
    """The tools that a program or a script may call, as a compiler's context has them."""
    return {
        name: {
            "description": spec.description,
            "parameters": spec.parameters,
            "returns": item._returns if isinstance(item, Tool) else None,
            "approve": isinstance(item, Tool) and bool(item.approve),
            "read_only": isinstance(item, Tool) and item.read_only,
        }
        for name, item in shown(toolbox).items()
        if not _runs_scripts(item)
        for spec in [spec_of(name, item)]
    }


def _runs_scripts(item: Tool | Agent) -> bool:
    return isinstance(item, Tool) and item._hints.returns is RunScript


def _gathered(owner: str, pairs: Iterable[tuple[str, Tool | Agent]]) -> Toolbox:
    toolbox: Toolbox = {}
    for name, found in pairs:
        if name in toolbox:
            raise KvistError(f"{owner} has two tools named {name!r}")
        toolbox[name] = found
    return toolbox
