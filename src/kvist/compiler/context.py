"""The context that a compiler is given: its form, and the check of one that was written by hand."""

from typing import Any

import msgspec

from kvist.errors import KvistError


class _Tool(msgspec.Struct):
    description: str | None = None
    parameters: dict[str, Any] | None = None
    returns: dict[str, Any] | None = None
    approve: bool = False
    read_only: bool = False


class _Turn(msgspec.Struct):
    request: str = ""
    program: str = ""
    status: str = "done"
    edited: bool = False
    refused: dict[str, str] | None = None


class _Failure(msgspec.Struct):
    program: str
    error: str


class _Context(msgspec.Struct):
    tools: dict[str, _Tool] | None = None
    agents: dict[str, str | None] | None = None
    outputs: dict[str, dict[str, Any]] | None = None
    types: dict[str, str] | None = None
    history: list[_Turn] | None = None
    failed: list[_Failure] | None = None
    files: dict[str, str] | None = None  # by path, the first lines
    shapes: dict[str, dict[str, Any]] | None = None  # by tool, a schema of what it has returned


def checked_context(given: dict[str, Any] | None) -> dict[str, Any]:
    """Validate a context, which may be written by hand, and fill in what it leaves out."""
    try:
        context = msgspec.convert(given or {}, _Context)
    except msgspec.ValidationError as error:
        raise KvistError(f"the compiler's context does not fit: {error}") from None
    return {
        "tools": {name: _tool_dict(one) for name, one in (context.tools or {}).items()},
        "agents": {name: about or "" for name, about in (context.agents or {}).items()},
        "scope": list(map(str, (given or {}).get("scope") or ())),
        "outputs": context.outputs or {},
        "types": context.types or {},
        "history": msgspec.to_builtins(context.history or []),
        "failed": msgspec.to_builtins(context.failed or []),
        "files": context.files or {},
        "shapes": context.shapes or {},
    }


def _tool_dict(tool: _Tool) -> dict[str, Any]:
    """Unknown `parameters` stay None, since the checker then lets any argument pass."""
    return msgspec.structs.asdict(tool) | {"description": tool.description or ""}
