"""The entries that a Hugin tool builds, or reads from its stack, and their artifacts."""

from dataclasses import dataclass, field
from typing import Any

from kvist.errors import BadValueError
from kvist.folders.hugin.declarations import Condition
from kvist.folders.hugin.tasks import Task
from kvist.folders.hugin_configs import Config


@dataclass
class Interaction:
    stack: Any = field(default=None, repr=False)
    branch: str | None = None
    id: str = field(default="", kw_only=True)

    def add_artifact(self, artifact: "Text") -> None:
        if not isinstance(artifact, Text):
            raise BadValueError(f"only Text can be an artifact, not {type(artifact).__name__}")
        artifact._save(self)


@dataclass
class Text:
    """It is saved in long-term memory once, when it is added or its `id` is first read."""

    interaction: Interaction
    content: str
    format: str = "plain"
    _id: str = field(default="", init=False, repr=False)

    @property
    def id(self) -> str:
        self._save(self.interaction)
        return self._id

    def _save(self, owner: Interaction) -> None:
        if not self._id:
            memory = owner.stack._context.memory
            self._id = memory.save(self.content, "text", metadata={"format": self.format}).id


@dataclass
class AskHuman(Interaction):
    question: str = ""
    response_template_name: str | None = None


@dataclass
class AgentCall(Interaction):
    config: Config | None = None
    task: Task | None = None
    agent_id: str | None = None


@dataclass
class Waiting(Interaction):
    condition: Condition | None = None
    next_tool: str | None = None
    next_tool_args: dict[str, Any] = field(default_factory=dict)


@dataclass
class TaskDefinition(Interaction):
    task: Task | None = None


@dataclass
class TaskResult(Interaction):
    finish_type: str = "success"
    result: Any = None


@dataclass
class AgentResult(Interaction):
    """`task_result_id` is for `session.get_interaction`."""

    task_result_id: str = ""


@dataclass
class ToolCall(Interaction):
    tool: str = ""
    args: dict[str, Any] = field(default_factory=dict)


@dataclass
class ToolResult(Interaction):
    tool_name: str = ""
    result: Any = None
    is_error: bool = False
