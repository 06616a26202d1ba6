"""What the names in a folder's files stand for."""

from collections.abc import Collection
from dataclasses import dataclass

from kvist.errors import nearest, unknown
from kvist.folders.contents import ToolName
from kvist.folders.hugin import builtins
from kvist.folders.reading.nodes import Node
from kvist.folders.reading.own_tools import OwnTools
from kvist.tools.builtin import BUILTIN_TOOLS


def named(node: Node, what: str, known: Collection[str], *, tolerated: bool = False) -> str | None:
    """The name in `node`, which is a fault unless it is known."""
    name: str | None = node.value
    if name is not None and name not in known:
        node.place.fault(unknown(what, name, known), tolerated=tolerated)
    return name


@dataclass(frozen=True)
class References:
    own: OwnTools
    configs: Collection[str]
    tasks: Collection[str]

    @property
    def functions(self) -> set[str]:
        """The names of all tools but the agents."""
        return {*self.own.hugin, *self.own.native, *builtins.NAMES, *BUILTIN_TOOLS}

    def tools(self, listed: Node) -> tuple[ToolName, ...]:
        """The items of a `tools` list that resolve."""
        by_shown: dict[str, ToolName] = {}
        for item in listed:
            if tool := self._tool(item):
                if by_shown.get(tool.shown, tool) != tool:
                    message = f"two tools are shown as {tool.shown!r}; the later one is used"
                    item.place.fault(message, tolerated=True)
                by_shown[tool.shown] = tool
        return tuple(by_shown.values())

    def _tool(self, item: Node) -> ToolName | None:
        name, _, shown = (part.strip() for part in item.value.partition(":"))
        own = {*self.own.hugin, *self.own.native}
        known = {*self.functions, *self.configs}
        if shown and name not in self.functions | self.own.broken:  # `module:tool`, perhaps
            if name.rpartition(".")[2] == "builtins":
                name = f"builtins.{shown}"
            elif shown in own and not name.startswith("builtins."):
                name = shown
        if name not in own:
            if name in self.own.broken:
                return None
            if name in builtins.UNSUPPORTED:
                message = f"{name} is not supported, and each call of it fails"
                item.place.fault(f"{message}: {builtins.UNSUPPORTED[name]}", tolerated=True)
            if name in self.own.unfit and name not in known:
                item.place.fault(f"the function {name!r} is no tool: {self.own.unfit[name]}")
                return None
        if name in self.functions:
            return ToolName(name, shown or (name if name in own else name.rpartition(".")[2]))
        if name in self.configs:
            if shown not in ("", name):
                item.place.fault(f"the agent {name!r} is shown by its own name", tolerated=True)
            return ToolName(name, name)
        message = unknown("tool", name, known)
        if own and nearest(name, known):
            message += f" The folder's own tools are {', '.join(sorted(own)[:20])}"
        item.place.fault(message, tolerated=True)
        return None
