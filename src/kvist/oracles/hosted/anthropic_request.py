"""A request in the form of the Messages API."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec

from kvist.core.messages import Message, Request, ToolSpec
from kvist.oracles.hosted.anthropic_schema import enforceable
from kvist.oracles.hosted.tool_names import wire_name
from kvist.values import as_text

_Fields = dict[str, Any]

_DEFAULT_MAX_TOKENS = 16_000  # thinking counts too
_MOST_TOKENS_UNSTREAMED = 21_333  # more may take over ten minutes, for which the API wants a stream
_CACHED = {"cache_control": {"type": "ephemeral"}}
_BLANK = "(empty)"  # the API refuses a text that is only white space


def messages_body(model: str, request: Request, encoded: list[bytes]) -> _Fields:
    max_tokens = request.max_tokens or _DEFAULT_MAX_TOKENS
    turns = _turns(request.messages, encoded)
    body: _Fields = {"model": model, "max_tokens": max_tokens, "messages": turns} | _CACHED
    system = request.instructions
    if request.output:
        if schema := enforceable(request.output):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        else:
            system += "\n\nYour final answer must be only JSON that fits this schema: "
            system += as_text(request.output)
    if system.strip():
        # A mark of its own lets the agent's other conversations start from the cache.
        body["system"] = [_text(system) | _CACHED]
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    elif called := {call.name for message in request.messages for call in message.calls}:
        # Calls in the history are refused when the request defines no tools.
        body["tools"] = [_tool(ToolSpec(name, "Not available.", {})) for name in sorted(called)]
        body["tool_choice"] = {"type": "none"}
    if request.on_text or max_tokens > _MOST_TOKENS_UNSTREAMED:
        body["stream"] = True
    return body


def encode_blocks(message: Message) -> bytes:
    """A message's content blocks, with commas between. It may have none."""
    text = message.text if message.text.strip() else _BLANK
    if message.role == "assistant":
        blocks = list(_as_it_came(message))
        if all(block["type"] in ("thinking", "redacted_thinking") for block in blocks):
            return b""  # thinking that led to nothing cannot end a turn
    elif message.role == "tool":
        result: _Fields = {"type": "tool_result", "tool_use_id": message.call_id, "content": text}
        blocks = [result | {"is_error": True} if message.is_error else result]
    else:
        blocks = [_text(text)]
    return msgspec.json.encode(blocks)[1:-1]


def _turns(messages: Iterable[Message], encoded: list[bytes]) -> list[_Fields]:
    """Roles take turns, so the results of a reply's calls arrive in one message."""
    said = ((m.role, blocks) for m, blocks in zip(messages, encoded, strict=True) if blocks)
    turns: list[_Fields] = [
        {"role": "assistant" if by_model else "user", "content": _array(b for _, b in turn)}
        for by_model, turn in groupby(said, key=lambda part: part[0] == "assistant")
    ]
    if turns and turns[-1]["role"] == "assistant":
        # A paused reply is continued, which the API will not do from white space.
        blocks = turns[-1]["content"] = msgspec.json.decode(turns[-1]["content"])
        if blocks[-1]["type"] == "text":
            blocks[-1]["text"] = blocks[-1]["text"].rstrip()
    return turns


def _array(blocks: Iterable[bytes]) -> msgspec.Raw:
    return msgspec.Raw(b"[%b]" % b",".join(blocks))


def _as_it_came(message: Message) -> Iterator[_Fields]:
    """A reply's blocks, with its text and calls put back in the places that were kept for them."""
    layout = (message.extras or {}).get("layout", [])
    length = sum(part for part in layout if isinstance(part, int))
    if (length, layout.count(None)) != (len(message.text), len(message.calls)):
        kept = [part for part in layout if isinstance(part, dict)]
        layout = [*kept, len(message.text), *[None] * len(message.calls)]
    text, calls = message.text, iter(message.calls)
    for part in layout:
        if part is None:
            call = next(calls)
            name = wire_name(call.name)
            yield {"type": "tool_use", "id": call.id, "name": name, "input": call.arguments}
        elif isinstance(part, int):
            piece, text = text[:part], text[part:]
            if piece.strip():
                yield _text(piece)
        else:
            yield part


def _text(text: str) -> _Fields:
    return {"type": "text", "text": text}


def _tool(tool: ToolSpec) -> _Fields:
    return {
        "name": wire_name(tool.name),
        "description": tool.description,
        "input_schema": {"type": "object"} | tool.parameters,
    }
