"""A folder's configs as agents, each with its tools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from kvist.app.agent import Agent
from kvist.errors import ProgramError
from kvist.folders import machines
from kvist.folders.contents import ConfigFile, Folder, ToolName
from kvist.folders.hugin import adapter, builtins
from kvist.folders.templating import FolderTemplate
from kvist.language.instructions import PythonStep, ToolStep, walk
from kvist.tools.builtin import BUILTIN_TOOLS
from kvist.tools.definition import Tool, as_tool


def _builtins_called(code: str) -> set[str]:
    """By name, or through `open()` and pathlib."""
    from kvist.scripts.checker import functions_used  # most folders have no script
    from kvist.scripts.functions import functions_of

    tools = {name: {"parameters": as_tool(one).parameters} for name, one in BUILTIN_TOOLS.items()}
    try:
        return {function.name for function in functions_used(code, functions_of({"tools": tools}))}
    except ProgramError:  # the program's check will say so
        return set()


class _Role(NamedTuple):
    """`owner` is the config that was asked for, and `config` the one in force in `state`."""

    owner: ConfigFile
    config: ConfigFile
    state: str | None = None


class Cast:
    """One agent for each config, and one more for each further state of its machine."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._roles = dict(role for config in folder.configs.values() for role in self._of(config))

    def agents(self) -> list[Agent]:
        return [
            Agent(
                name,
                FolderTemplate(config.instructions, folder=self._folder),
                model=config.model,
                tools=self.tools(name, config.tools),
                namespaces=owner.namespaces | config.namespaces,
                budget=owner.budget or config.budget,
                description=owner.description or owner.name,
                memory=owner.memory,
            )
            for name, (owner, config, _) in self._roles.items()
        ]

    def tools(self, agent: str, names: Sequence[ToolName]) -> list[Any]:
        """The tools of that list, as this agent gets them. It may also be one made in Python."""
        blank = ConfigFile(agent)
        owner, config, state = self._roles.get(agent) or _Role(blank, blank)
        offered = [name for name in names if config.interactive or not self._asks(name)]
        found = {name.shown: self._tool(name, config) for name in offered}
        tools = [*found.values(), *self._helpers(offered, config)]
        guarded = owner.approve | config.approve
        tools = [
            replace(tool, approve=True) if isinstance(tool, Tool) and tool.name in guarded else tool
            for tool in tools
        ]
        if not (owner.machine and state):
            return [*tools, *config.servers]
        watch = partial(machines.watched, owner=owner.name, machine=owner.machine, state=state)
        return [
            *(watch(tool) if isinstance(tool, Tool) else tool for tool in tools),
            *(machines.WatchedToolset(server, watch) for server in config.servers),
        ]

    def program_tools(self) -> dict[str, Any]:
        """The folder's own tools, and the built-ins that its programs name."""
        folder, config = self._folder, ConfigFile("")
        steps = [
            step for program in folder.programs.values() for step in walk(program.instructions)
        ]
        named = {step.tool for step in steps if isinstance(step, ToolStep)}
        for code in [step.code for step in steps if isinstance(step, PythonStep)]:
            named |= _builtins_called(code)
        hugin = [ToolName(name, name) for name in folder.hugin_tools]
        adapted = [*(self._tool(name, config) for name in hugin), *self._helpers(hugin, config)]
        tools: dict[str, Any] = {
            name: tool for name, tool in BUILTIN_TOOLS.items() if name in named
        }
        tools |= folder.functions | {tool.name: tool for tool in adapted}
        # A program must not be a way round an approval that some config asks for.
        of_tasks = {name for task in folder.tasks.values() for name in task.tools}
        guarded = {
            name.registered
            for config in folder.configs.values()
            for name in config.listed_tools | of_tasks
            if name.shown in config.approve
        }
        return tools | {
            name: replace(as_tool(tools[name], name), approve=True)
            for name in guarded & tools.keys()
        }

    def _of(self, owner: ConfigFile) -> Iterator[tuple[str, _Role]]:
        if not (machine := owner.machine):
            yield owner.name, _Role(owner, owner)
            return
        for state in machines.states_of(machine):
            if state in machine.own_tools:
                config = replace(owner, tools=machine.own_tools[state])
            else:
                config = self._folder.configs.get(state, owner)
            yield machines.agent_name(owner.name, machine, state), _Role(owner, config, state)

    def _asks(self, name: ToolName) -> bool:
        hugin = self._folder.hugin_tools.get(name.registered)
        return hugin.interactive if hugin else name.registered in builtins.INTERACTIVE

    def _tool(self, name: ToolName, config: ConfigFile) -> Any:
        folder, (registered, shown) = self._folder, (name.registered, name.shown)
        if registered in folder.hugin_tools:
            return adapter.adapted(folder.hugin_tools[registered], shown, folder, config)
        if registered in builtins.NAMES:
            return builtins.builtin(registered, shown, folder, config)
        if function := folder.functions.get(registered) or BUILTIN_TOOLS.get(registered):
            return as_tool(function, shown)
        return registered  # another config, which the engine finds by its name

    def _helpers(self, names: Sequence[ToolName], config: ConfigFile) -> list[Tool]:
        registered = {name.registered for name in names}
        helpers = list(builtins.HELPERS) if registered & builtins.NAMES else []
        if registered & self._folder.hugin_tools.keys():
            helpers += adapter.helper_tools(self._folder, config)
        return helpers
