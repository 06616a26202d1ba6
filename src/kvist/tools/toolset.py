"""Tools that come as a set, and are known only once something has been asked."""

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
        """Let go of what it holds open. It opens again if it is used afterwards."""
