"""What the engine hands to a tool that asks for it by annotation."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from kvist.core.directives import Job
from kvist.core.entries import AnyEntry, Configure, Handover, OutsideInput
from kvist.errors import KvistError, unknown
from kvist.values import Json

if TYPE_CHECKING:
    from kvist.tools.memory import Memory


class SessionAccess(Protocol):
    """The session around a call. Only code on the driver's loop may ask who is running."""

    def configuring(
        self, agent: str, instructions: Any, task: Any, tools: Any, model: Any
    ) -> Configure: ...

    def memory(self, context: "Context") -> "Memory": ...

    def agents(self) -> dict[str, str]:
        """Each agent's description, by its name."""
        ...

    def running(self) -> list[dict[str, Json]]: ...

    def has_stack(self, id: str) -> bool: ...

    def has_next_task(self, context: "Context") -> bool:
        """Whether another task follows the one that the call is part of."""
        ...

    def checked_script(self, context: "Context", code: str) -> str:
        """`code` as it will run with the caller's tools, or an error with its problems."""
        ...

    def log(self) -> list[AnyEntry]: ...


@dataclass
class Context:
    """The call that a tool is running in.

    `key` is the same for every attempt at one call: pass it to services that take an idempotency
    key. `entry` is the number of the `ToolCall`. `agent` is None when a program made the call.
    `task` and `parameters` are those of the task that the agent is working on, if any.
    """

    key: str = ""
    session: str = ""
    agent: str | None = None
    stack: str = ""
    entry: int = 0
    task: str = ""
    _stack_length: int = field(default=0, repr=False)
    _job: Job | None = field(default=None, repr=False)
    _reply: int = field(default=0, repr=False)  # the entry in which a model made the call
    _store_path: Path | None = field(default=None, repr=False)
    _access: SessionAccess | None = field(default=None, repr=False)
    _changes: list[Configure | Handover | OutsideInput] = field(default_factory=list, repr=False)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return deepcopy(self._job.parameters) if self._job else {}

    @cached_property
    def memory(self) -> "Memory":
        """Long-term memory, in the scope of this session and agent."""
        return self._running.memory(self)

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
        name = agent or self.agent or ""
        self._changes.append(self._running.configuring(name, instructions, task, tools, model))

    def hand_over(self, agent: str) -> None:
        """Have another agent go on with this conversation and task, from the next model call."""
        if self.agent is None:
            raise KvistError("only an agent has a conversation to hand over")
        if agent not in (agents := self._running.agents()):
            raise KvistError(unknown("agent", agent, agents))
        self._changes.append(Handover(agent=agent))

    @property
    def _running(self) -> SessionAccess:
        if self._access is None:
            raise KvistError("this Context belongs to no session")
        return self._access
