"""A request in the form of the Chat Completions API."""

from typing import Any

import msgspec

from kvist.core.messages import Message, Request, ToolSpec, ToolUse
from kvist.oracles.hosted.encodings import Array
from kvist.oracles.hosted.tool_names import wire_name


def chat_body(model: str, request: Request, encoded: list[bytes], limit: str) -> dict[str, Any]:
    """`limit` is the server's name for the field that caps the reply's tokens."""
    system = {"role": "system", "content": request.instructions}
    first = msgspec.json.encode(system) if request.instructions else b""
    body: dict[str, Any] = {"model": model, "messages": Array([first, *encoded])}
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    if request.output:
        # Not `strict`, which refuses optional fields and open objects. The engine checks the fit.
        schema = {"name": "output", "schema": request.output}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.max_tokens:
        body[limit] = request.max_tokens
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.on_text:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def encode_message(message: Message) -> bytes:
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        fields["tool_call_id"] = message.call_id
        if message.is_error:  # the API has no flag for it
            fields["content"] = f"Error: {message.text}"
    elif message.role == "assistant":
        extras: dict[str, Any] = message.extras or {}
        fields = extras.get("message", {}) | fields
        if message.calls:
            kept = dict(enumerate(extras.get("calls", ())))
            calls = [_call(call, kept.get(slot, {})) for slot, call in enumerate(message.calls)]
            fields |= {"content": message.text or None, "tool_calls": calls}
    return msgspec.json.encode(fields)


def _call(call: ToolUse, kept: dict[str, Any]) -> dict[str, Any]:
    arguments = msgspec.json.encode(call.arguments).decode()
    function = kept.get("function", {}) | {"name": wire_name(call.name), "arguments": arguments}
    return kept | {"id": call.id, "type": "function", "function": function}


def _tool(tool: ToolSpec) -> dict[str, Any]:
    function = {
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": tool.parameters,
    }
    return {"type": "function", "function": function}
