"""What a program can reach: the tools, agents and files that a person sees before it runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import get_args

from kvist.app.agent import Agent
from kvist.app.catalog import RuntimeCatalog
from kvist.app.listings import ListingError
from kvist.core.directives import Delegate
from kvist.core.messages import ToolUse
from kvist.core.state import AgentStack, State
from kvist.errors import KvistError
from kvist.language.evaluation import fill
from kvist.language.instructions import CallStep, PythonStep, ToolStep, walk
from kvist.language.placeholders import placeholders
from kvist.language.program import Program
from kvist.tools import builtin, team
from kvist.tools.context import Context
from kvist.tools.definition import Tool
from kvist.tools.hints import layers

_FILE_PARAMETER = re.compile(r"(?:^|_)(?:path|file|filename|folder|directory)$")


@dataclass
class Reach:
    """`agents` has each one's model. The tools include those that the agents may call.

    The `possible` ones are those among them that nothing names, but that a run may choose.
    The tools in `approvals` ask before each call, and those in `possible_approvals` before some.
    """

    tools: list[str] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)
    agents: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    possible_tools: list[str] = field(default_factory=list)
    possible_agents: list[str] = field(default_factory=list)
    possible_approvals: list[str] = field(default_factory=list)


def reach_of(program: Program, catalog: RuntimeCatalog, state: State) -> Reach:
    search = _Search(catalog, state)
    search.add_program(program)
    reach = search.reach
    tools, agents = len(reach.tools), len(reach.agents)
    search.add_possible()
    reach.possible_tools, reach.possible_agents = reach.tools[tools:], list(reach.agents)[agents:]
    return reach


class _Search:
    """Follows names from the program on, and notes where a run may choose what comes next."""

    def __init__(self, catalog: RuntimeCatalog, state: State) -> None:
        self.reach, self._catalog, self._state = Reach(), catalog, state
        self._seen: set[tuple[str, str]] = set()
        self._programs: set[str] = set()
        self._any_tool = self._any_agent = self._any_task = False

    def add_program(self, program: Program) -> None:
        tools = self._catalog.toolbox_for(walk(program.instructions))
        for step in walk(program.instructions):
            if isinstance(step, CallStep):
                self._add_agent(step.agent)
            elif isinstance(step, ToolStep) and step.tool in tools:
                texts = {
                    name: value if placeholders(value) else fill(value, {})
                    for name, value in step.arguments.items()
                    if isinstance(value, str)
                }
                self._add_call(step.tool, tools[step.tool], texts.get("agent", ""))
                for name, text in texts.items():
                    self._add_file(name, text)
            elif isinstance(step, PythonStep):
                from kvist.scripts.checker import functions_used, literal_arguments  # slow import
                from kvist.scripts.functions import functions_of

                functions = functions_of(self._catalog.context(tools))
                literals = list(literal_arguments(step.code, functions))
                named = [text for name, text in literals if name == "agent"]
                for used in functions_used(step.code, functions):
                    item = self._catalog.agent(used.name) if used.is_agent else tools[used.name]
                    for addressee in *named, "":  # a script can also compute a name
                        self._add_call(used.name, item, addressee)
                for name, text in literals:
                    self._add_file(name, text)

    def add_possible(self) -> None:
        """Each kind of choice can open up the next, so the order matters."""
        if self._any_tool:
            for name, item in self._catalog.toolboxes.reachable()[0].items():
                with suppress(KvistError):
                    self._add_call(name, item)
        for agent in self._catalog.agents if self._any_agent else ():
            with suppress(KvistError):  # the run may never come to that agent
                self._add_agent(agent)
        for agent, task in self._jobs() if self._any_task else ():
            with suppress(KvistError):
                self._add_agent(agent, task)

    def _jobs(self) -> Iterator[tuple[str, str]]:
        """Each task that brings tools of its own, with each agent that could do it."""
        for task in self._catalog.prompts.all_tasks():
            if task.tools is not None:
                yield from ((agent, task.name) for agent in self._catalog.agents)

    def _add_call(self, name: str, item: Tool | Agent, addressee: str = "") -> None:
        """A call that the program makes itself, with its argument `agent` if that is text."""
        if isinstance(item, Agent):
            self._add_agent(item.name)
            return
        returns = item._hints.returns
        self._any_tool |= ToolUse in (returns, *get_args(returns))
        is_known = _addresses_agent(item) and addressee in self._catalog.agents
        self._add_tool(name, item, chooses_agent=_addresses_agent(item) and not is_known)
        if is_known:
            with suppress(ListingError):
                self._add_agent(addressee)
                # A message goes on with the conversation as it was left, perhaps in other hands.
                stack = self._state.stacks.get(addressee)
                if isinstance(stack, AgentStack) and stack.branch_points:
                    job = stack.last_job
                    self._add_agent(stack.agent, job.setting if job else "")

    def _add_tool(self, name: str, tool: Tool, chooses_agent: bool) -> None:
        _add(self.reach.tools, name)
        if tool.approve and not callable(tool.approve):
            _add(self.reach.approvals, name)
        elif tool.approve or tool.guard:
            _add(self.reach.possible_approvals, name)
        program = getattr(tool.function, "program", None)
        if isinstance(program, Program) and str(program) not in self._programs:
            self._programs.add(str(program))  # it may call itself
            with suppress(KvistError):  # the call checks it, and fails
                self.add_program(program)
        self._any_task |= tool._may_start_tasks
        self._any_agent |= tool._may_start_tasks or chooses_agent

    def _add_agent(self, name: str, task: str = "") -> None:
        if (name, task) in self._seen:
            return
        self._seen.add((name, task))
        agent = self._catalog.agent(name)
        self.reach.agents.setdefault(name, "")  # it is listed even if its server is down
        self.reach.agents[name] = self._catalog.setup_of(self._state, name, task).model
        others = list(agent._successors)
        for shown, item in self._catalog.toolbox_of(self._state, name, task).items():
            if isinstance(item, Agent):
                others.append(item.name)
            else:
                self._add_tool(shown, item, _addresses_agent(item) or _may_hand_over(item))
        for other in others:
            with suppress(ListingError):  # the run may never come to that agent
                self._add_agent(other)

    def _add_file(self, parameter: str, path: str) -> None:
        if _FILE_PARAMETER.search(parameter):
            _add(self.reach.files, path)


def _addresses_agent(tool: Tool) -> bool:
    """Whether it launches or messages the agent that an argument names. A branch keeps its own."""
    functions = list(layers(tool.function))
    delegates = tool._hints.returns is Delegate and builtin.create_branch not in functions
    return delegates or team.send_message in functions


def _may_hand_over(tool: Tool) -> bool:
    """Kvist's own tools never do, and another can only through its `Context`."""
    *_, function = layers(tool.function)
    is_own = str(getattr(function, "__module__", "")).startswith("kvist.")
    return Context in tool._hints.injected.values() and not is_own


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
