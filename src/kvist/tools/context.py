"""What the engine hands to a tool that asks for it by annotation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kvist.core.entries import Configure, OutsideInput


@dataclass
class Context:
    """The call that a tool is running in.

    `key` is the same for every attempt at one call: pass it to services that take an idempotency
    key. `entry` is the number of the `ToolCall`. `agent` is None when a program made the call.
    """

    key: str = ""
    session: str = ""
    agent: str | None = None
    stack: str = ""
    entry: int = 0
    _reply: int = field(default=0, repr=False)  # the entry in which a model made the call
    _store_path: Path | None = field(default=None, repr=False)
    _configuring: Callable[..., Configure] | None = field(default=None, repr=False)
    _changes: list[Configure | OutsideInput] = field(default_factory=list, repr=False)

    def configure(
        self,
        agent: str | None = None,
        *,
        instructions: Any = None,
        task: Any = None,
        tools: Iterable[Any] | None = None,
        model: Any = None,
    ) -> None:
        """As `Session.configure`, for the calling agent unless another is named.

        The change commits with the tool's result, or not at all.
        """
        assert self._configuring, "this Context belongs to no session"
        self._changes.append(
            self._configuring(agent or self.agent, instructions, task, tools, model)
        )


class SharedState:
    pass
