"""A program as a person sees it before it runs: the listing, and what it will touch."""

import re
from collections.abc import Iterator

from kvist.cli.terminal import Part
from kvist.cli.workspace import Workspace
from kvist.language.program import Program

_HEAD = re.compile(r"(\s*(?:(?:tool|call)(?= )|\w+))((?:(?<=tool)|(?<=call)) \S+)?")
_VARIABLE = re.compile(r"((?<!\{)\{[^\W\d][\w.-]*\}| -> [\w, ]+$)")


def show(program: Program, workspace: Workspace) -> None:
    reach, lines = workspace.reach(program), str(program).split("\n")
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
