"""What the Python of a Hugin folder imports. See docs/hugin.md."""

from kvist.folders.hugin.declarations import Condition, Tool, ToolResponse
from kvist.folders.hugin.interactions import (
    AgentCall,
    AgentResult,
    AskHuman,
    TaskDefinition,
    TaskResult,
    Text,
    Waiting,
)
from kvist.folders.hugin.stack import Stack
from kvist.folders.hugin.tasks import Task

__all__ = [
    "AgentCall",
    "AgentResult",
    "AskHuman",
    "Condition",
    "Stack",
    "Task",
    "TaskDefinition",
    "TaskResult",
    "Text",
    "Tool",
    "ToolResponse",
    "Waiting",
]
