"""A group of tools that are known only at run time, such as those of an MCP server."""

from abc import ABC, abstractmethod

from kvist.tools.definition import Tool


class Toolset(ABC):
    """In `tools=`, it stands for all of its tools."""

    name: str

    @abstractmethod
    def tools(self) -> list[Tool]:
        """The tools, or a `KvistError`. Only the first call may block."""

    @abstractmethod
    def close(self) -> None:
        """Close any connection. It opens again if the toolset is used afterwards."""
