"""A request in the form of the Responses API."""

from collections.abc import Iterator
from typing import Any

import msgspec

from kvist.core.messages import Message, Request, ToolSpec
from kvist.oracles.hosted.encodings import Array
from kvist.oracles.hosted.responses_schema import output_format
from kvist.oracles.hosted.tool_names import wire_name

_Fields = dict[str, Any]

_LOWEST_TOKEN_LIMIT = 16


def responses_body(model: str, request: Request, encoded: list[bytes]) -> _Fields:
    body: _Fields = {"model": model, "store": False, "input": Array(encoded)}
    if request.instructions:
        body["instructions"] = request.instructions
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    if request.output:
        body["text"] = {"format": output_format(request.output)}
    if request.max_tokens:
        body["max_output_tokens"] = max(request.max_tokens, _LOWEST_TOKEN_LIMIT)
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.on_text:
        body["stream"] = True
    return body


def encode_items(message: Message) -> bytes:
    """A message's input items, with commas between. It may have none."""
    if message.role == "assistant":
        items = list(_as_it_came(message))
        while items and items[-1]["type"] == "reasoning":
            items.pop()  # the API refuses reasoning that led to nothing
    elif message.role == "tool":
        output = f"Error: {message.text}" if message.is_error else message.text
        items = [{"type": "function_call_output", "call_id": message.call_id, "output": output}]
    else:
        items = [{"role": "user", "content": message.text}]
    return msgspec.json.encode(items)[1:-1]


def _as_it_came(message: Message) -> Iterator[_Fields]:
    """A reply's items, with its text and calls put back in the places that were kept for them."""
    layout: list[_Fields] = (message.extras or {}).get("layout", [])
    length = sum(item.get("length", 0) for item in layout)
    slots = sum(item["type"] == "function_call" for item in layout)
    if (length, slots) != (len(message.text), len(message.calls)):
        layout = [item for item in layout if item["type"] == "reasoning"]
        if message.text:
            layout.append({"type": "message", "role": "assistant", "content": message.text})
        layout += [{"type": "function_call"}] * len(message.calls)
    text, calls = message.text, iter(message.calls)
    for item in map(dict, layout):
        if item["type"] == "function_call":
            call = next(calls)
            arguments = msgspec.json.encode(call.arguments).decode()
            item |= {"call_id": call.id, "name": wire_name(call.name), "arguments": arguments}
        elif (length := item.pop("length", -1)) >= 0:
            item["content"] = [{"type": "output_text", "text": text[:length], "annotations": []}]
            text = text[length:]
        yield item


def _tool(tool: ToolSpec) -> _Fields:
    return {
        "type": "function",
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,  # left out, the API would make optional parameters required
    }
