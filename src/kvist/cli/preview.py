"""A program as a person sees it before it runs: the listing, and what it will touch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kvist.cli.terminal import Part
from kvist.cli.workspace import Workspace
from kvist.engine.agent import Agent
from kvist.language.evaluation import fill
from kvist.language.placeholders import placeholders
from kvist.language.program import CallStep, Program, ToolStep, walk
from kvist.tools.definition import Tool

_HEAD = re.compile(r"(\s*(?:(?:tool|call)(?= )|\w+))((?:(?<=tool)|(?<=call)) \S+)?")
_VARIABLE = re.compile(r"((?<!\{)\{[^\W\d][\w.-]*\}| -> [\w, ]+$)")
_FILE_PARAMETER = re.compile(r"(?:^|_)(?:path|file|filename|folder|directory)$")


@dataclass
class Reach:
    """`agents` has each one's model. The tools include those that its agents may call."""

    tools: list[str] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)
    agents: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)


def reach_of(program: Program, workspace: Workspace) -> Reach:
    catalog, state, reach = workspace.catalog, workspace.state, Reach()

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
        elif isinstance(step, ToolStep):
            include(step.tool, catalog.toolboxes.of_programs[step.tool])
            for name, value in step.arguments.items():
                if _FILE_PARAMETER.search(name) and isinstance(value, str):
                    _add(reach.files, value if placeholders(value) else fill(value, {}))
    return reach


def show(program: Program, workspace: Workspace) -> None:
    reach, lines = reach_of(program, workspace), str(program).split("\n")
    approval = dict.fromkeys(reach.approvals, " (asks first)")
    rows = {
        "Tools": [name + approval.get(name, "") for name in reach.tools],
        "Agents": [f"{name} ({model})" if model else name for name, model in reach.agents.items()],
        "Files": [" ".join(file.splitlines()) for file in reach.files],
    }
    parts: list[Part] = []
    for number, line in enumerate(lines, 1):
        parts += [(f"{number:>{len(str(len(lines))) + 1}}  ", "dim"), *highlighted(line), "\n"]
    if any(rows.values()):
        parts.append("\n")
    for label, items in rows.items():
        if items:
            parts += [(f"{label:<8}", "bold"), ", ".join(items), "\n"]
    workspace.terminal.note(*parts)


def highlighted(line: str) -> Iterator[Part]:
    if head := _HEAD.match(line):
        yield head[1], "keyword"
        yield head[2] or "", "name"
        line = line[head.end() :]
    for index, piece in enumerate(_VARIABLE.split(line)):
        yield (piece, "variable") if index % 2 else piece


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)
