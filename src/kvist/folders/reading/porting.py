"""What Python that was written for Hugin must change, each with the Kvist way."""

import ast
import importlib
from collections.abc import Iterator

from kvist.errors import unknown
from kvist.folders.reading.modules import is_hugins

_ARTIFACTS = "save Text, or call context.memory.save(text, metadata=...) in a native tool"
_VIEWS = "artifacts are text with metadata, and need no view of their own"
_LOG = "Kvist writes the log itself, and session.log reads it"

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
_STORAGE = "give Environment.load a store=, and use context.memory in a native tool"
_UNSUPPORTED_ATTRIBUTES = {
    "stack.agent.environment.storage": _STORAGE,
    "stack.agent.session.storage": _STORAGE,
    "stack.agent.session.state": "use the shared-state methods of stack",
}


def attribute_faults(node: ast.Attribute) -> Iterator[str]:
    """Only a path that is spelled out from `stack` is found. Any other fails when it is used."""
    steps: list[str] = []
    inner: ast.expr = node
    while isinstance(inner, ast.Attribute) and len(steps) < 3:
        steps, inner = [inner.attr, *steps], inner.value
    path = ".".join([getattr(inner, "id", ""), *steps])
    if path in _UNSUPPORTED_ATTRIBUTES:
        yield f"{path} is not supported: {_UNSUPPORTED_ATTRIBUTES[path]}"


def import_faults(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            if is_hugins(alias.name):
                yield f"{alias.name} is Hugin's; import the names you need from kvist.hugin"
        return
    module = node.module or ""
    if not is_hugins(module) and module != "kvist.hugin":
        return
    # By name, as the folder would: `kvist.hugin` lies in a layer above this one.
    names = importlib.import_module("kvist.hugin").__all__
    supported = [alias for alias in node.names if alias.name in {*names, "*"}]
    if is_hugins(module) and supported:
        line = f"from kvist.hugin import {', '.join(map(ast.unparse, supported))}"
        yield f"{module} is Hugin's; write: {line}"
    for alias in node.names:
        if alias.name in UNSUPPORTED_NAMES:
            yield f"{alias.name} is not supported: {UNSUPPORTED_NAMES[alias.name]}"
        elif alias not in supported:
            yield f"kvist.hugin: {unknown('name', alias.name, names)}"
