"""A context that was written by hand, in the form that a session gives."""

from typing import Any

import msgspec

from kvist.errors import KvistError


class _Tool(msgspec.Struct):
    description: str | None = None
    parameters: dict[str, Any] | None = None
    returns: dict[str, Any] | None = None
    approve: bool = False


class _Turn(msgspec.Struct):
    request: str = ""
    program: str = ""
    status: str = "done"


class _Context(msgspec.Struct):
    tools: dict[str, _Tool] | None = None
    agents: dict[str, str | None] | None = None
    outputs: dict[str, dict[str, Any]] | None = None
    types: dict[str, str] | None = None
    history: list[_Turn] | None = None


def checked_context(given: dict[str, Any] | None) -> dict[str, Any]:
    try:
        context = msgspec.convert(given or {}, _Context)
    except msgspec.ValidationError as error:
        raise KvistError(f"the compiler's context does not fit: {error}") from None
    return {
        "tools": {name: _whole(one) for name, one in (context.tools or {}).items()},
        "agents": {name: about or "" for name, about in (context.agents or {}).items()},
        "scope": list(map(str, (given or {}).get("scope") or ())),
        "outputs": context.outputs or {},
        "types": context.types or {},
        "history": msgspec.to_builtins(context.history or []),
    }


def _whole(tool: _Tool) -> dict[str, Any]:
    """Unknown `parameters` stay None, since the checker then lets any argument pass."""
    return msgspec.structs.asdict(tool) | {"description": tool.description or ""}
