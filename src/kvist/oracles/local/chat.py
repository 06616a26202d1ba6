"""Requests and replies in the Chat Completions form that llama.cpp speaks."""

from collections.abc import AsyncIterable
from typing import Any

import msgspec

from kvist.core.messages import Reply, Request
from kvist.errors import OracleError
from kvist.oracles.hosted.chat_reply import ChatReader
from kvist.oracles.hosted.chat_request import chat_body, encode_message
from kvist.oracles.hosted.encodings import encode_body
from kvist.oracles.hosted.tool_names import with_own_names
from kvist.oracles.local.model import Chunk
from kvist.oracles.local.repeatable import RepeatableRequest

DEFAULT_MAX_TOKENS = 2048


def request_body(request: Request) -> dict[str, Any]:
    messages = list(map(encode_message, request.messages))
    common = encode_body(chat_body("local", request, messages, "max_tokens"))
    body: dict[str, Any] = msgspec.json.decode(common, type=dict[str, Any]) | {
        "max_tokens": DEFAULT_MAX_TOKENS if request.max_tokens is None else request.max_tokens,
        "temperature": request.temperature or 0,
        "parallel_tool_calls": True,
        "stream": True,
        "stream_options": {"include_usage": True},
        "return_progress": True,  # chunks while the prompt is read, each a chance to stop
    }
    if isinstance(request, RepeatableRequest):
        if request.fixed_messages:
            varying = len(messages) - request.fixed_messages
            body["fixed"] = body["messages"][: len(body["messages"]) - varying]
        body["seed"] = request.seed
    return body


async def read_reply(chunks: AsyncIterable[Chunk], request: Request, model: str) -> Reply:
    reader = ChatReader()
    async for chunk in chunks:
        if "error" in chunk:
            raise _failure(chunk["error"], model)
        if (text := reader.event(chunk)) and request.on_text:
            request.on_text(text)
    reply = reader.reply()
    calls = with_own_names(reply.calls, request.tools) if reply.stop == "complete" else ()
    usage = msgspec.structs.replace(reply.usage, calls=1, dollars=0.0)
    return Reply(reply.text, calls, usage, reply.stop, model=model)


def _failure(error: dict[str, Any], model: str) -> OracleError:
    if error.get("type") == "exceed_context_size_error":
        return OracleError(
            f"the prompt has {error['n_prompt_tokens']} tokens, "
            f"and the context of {model} holds {error['n_ctx']}",
            "overflow",
        )
    return OracleError(f"{model} refused the request: {' '.join(error['message'].split())}")
