"""From a server's result to a value."""

from typing import TYPE_CHECKING

from kvist.language.schema import properties
from kvist.values import Json

if TYPE_CHECKING:
    from mcp import types


def value_of(result: "types.CallToolResult", tool: "types.Tool") -> Json:
    structured = result.structured_content
    if structured is None:
        return text_of(result)
    if _wraps(tool) and isinstance(structured, dict):
        return structured.get("result", structured)
    return structured


def schema_of_value(tool: "types.Tool") -> dict[str, Json] | None:
    schema = tool.output_schema
    if not schema or not _wraps(tool):
        return schema
    inner = properties(schema)["result"]
    return {"$defs": schema.get("$defs", {}), **inner} if isinstance(inner, dict) else None


def text_of(result: "types.CallToolResult") -> str:
    return "\n".join(map(_block_text, result.content))


def _wraps(tool: "types.Tool") -> bool:
    """Servers send what is not an object as `{"result": ...}`."""
    return list(properties(tool.output_schema or {})) == ["result"]


def _block_text(block: "types.ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[{block.resource.uri}, left out]")
    return f"[{block.mime_type}, left out]"
