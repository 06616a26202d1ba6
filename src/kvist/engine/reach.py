"""What a program can touch, for a person to see before it runs."""

import re
from dataclasses import dataclass, field

from kvist.core.state import State
from kvist.engine.agent import Agent
from kvist.engine.catalog import RuntimeCatalog
from kvist.language.evaluation import fill
from kvist.language.placeholders import placeholders
from kvist.language.program import CallStep, Program, PythonStep, ToolStep, walk
from kvist.scripts.checker import functions_used, literal_arguments
from kvist.scripts.functions import functions_of
from kvist.tools.definition import Tool

_FILE_PARAMETER = re.compile(r"(?:^|_)(?:path|file|filename|folder|directory)$")


@dataclass
class Reach:
    """`agents` has each one's model. The tools include those that its agents may call."""

    tools: list[str] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)
    agents: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)


def reach_of(program: Program, catalog: RuntimeCatalog, state: State) -> Reach:
    reach = Reach()

    def include(name: str, item: Tool | Agent) -> None:
        if isinstance(item, Tool):
            _add(reach.tools, name)
            if item.approve:
                _add(reach.approvals, name)
        elif item.name not in reach.agents:
            reach.agents[item.name] = catalog.setup_of(state, item.name).model
            for own in catalog.toolbox_of(state, item.name).items():
                include(*own)

    for step in walk(program.instructions):
        if isinstance(step, CallStep):
            include(step.agent, catalog.agent(step.agent))
        elif isinstance(step, PythonStep):
            functions = functions_of(catalog.context())
            for used in functions_used(step.code, functions):
                tools = catalog.toolboxes.of_programs
                include(used.name, catalog.agent(used.name) if used.is_agent else tools[used.name])
            for name, path in literal_arguments(step.code, functions):
                if _FILE_PARAMETER.search(name):
                    _add(reach.files, path)
        elif isinstance(step, ToolStep):
            include(step.tool, catalog.toolboxes.of_programs[step.tool])
            for name, value in step.arguments.items():
                if _FILE_PARAMETER.search(name) and isinstance(value, str):
                    _add(reach.files, value if placeholders(value) else fill(value, {}))
    return reach


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
