"""The names that a folder's Python may import from `kvist.hugin`, and those that it may not."""

SUPPORTED_NAMES = frozenset(
    {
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
    }
)

_ARTIFACTS = "save Text, or call context.memory.save(text, metadata=...) in a native tool"
_VIEWS = "artifacts are text with metadata, and need no view of their own"
_LOG = "Kvist writes the log itself, and session.log reads it"

# Each with the Kvist way.
UNSUPPORTED_NAMES = {
    "Agent": "describe the agent in configs/, or use kvist.Agent",
    "Artifact": _ARTIFACTS,
    "ArtifactComponent": _VIEWS,
    "AskOracle": _LOG,
    "ComponentRegistry": _VIEWS,
    "Config": "put it in configs/, and get it with config_registry.get(name)",
    "Environment": "use kvist.Environment.load(folder)",
    "HumanResponse": "answer with session.answer(...), or with `kvist answer`",
    "Image": "write the image to a file, and save its path as Text",
    "Interaction": _LOG,
    "LocalStorage": "give Environment.load a store=",
    "OracleResponse": _LOG,
    "Session": "use kvist.Environment.load(folder).session()",
    "TaskChain": "give the task a next_task or a task_sequence",
    "ToolCall": "return a ToolResponse with next_tool",
    "ToolResult": "use stack.get_last_tool_result_interaction(name)",
    "with_uuid": _ARTIFACTS,
}
