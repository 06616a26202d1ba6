"""Requests and replies in the Chat Completions form that llama.cpp speaks."""

from collections.abc import Callable
from typing import Any

from kvist.core.conversation import Reply, Request, Usage
from kvist.errors import OracleError
from kvist.oracles.local.model import Chunk

DEFAULT_MAX_TOKENS = 2048


def request_body(request: Request, escape: Callable[[str], str]) -> dict[str, Any]:
    if request.tools or any(message.calls for message in request.messages):
        raise OracleError("the local model cannot call tools")
    turns = [("system", request.instructions)] if request.instructions else []
    turns += [(message.role, message.text) for message in request.messages]
    body: dict[str, Any] = {
        "messages": [{"role": role, "content": escape(_valid(text))} for role, text in turns],
        "max_tokens": DEFAULT_MAX_TOKENS if request.max_tokens is None else request.max_tokens,
        "temperature": request.temperature or 0,
        "stream": True,
        "stream_options": {"include_usage": True},
        "return_progress": True,  # chunks while the prompt is read, each a chance to stop
    }
    if request.output is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": {"schema": request.output}}
    return body


def text_in(chunk: Chunk) -> str:
    return "".join(choice["delta"].get("content") or "" for choice in chunk.get("choices", []))


def reply_from(chunks: list[Chunk], unescape: Callable[[str], str], model: str) -> Reply:
    if error := next((chunk["error"] for chunk in chunks if "error" in chunk), None):
        if error.get("type") == "exceed_context_size_error":
            raise OracleError(
                f"the prompt has {error['n_prompt_tokens']} tokens, "
                f"and the context of {model} holds {error['n_ctx']}",
                "overflow",
            )
        raise OracleError(f"{model} refused the request: {' '.join(error['message'].split())}")
    reasons = {choice["finish_reason"] for chunk in chunks for choice in chunk["choices"]}
    usage = chunks[-1]["usage"]
    return Reply(
        unescape("".join(map(text_in, chunks))),
        usage=Usage(
            calls=1,
            input_tokens=usage["prompt_tokens"],
            output_tokens=usage["completion_tokens"],
            cached_tokens=usage["prompt_tokens_details"]["cached_tokens"],
            dollars=0.0,
        ),
        stop="cut_off" if "length" in reasons else "complete",
        model=model,
    )


def _valid(text: str) -> str:
    """Without lone surrogates, which an undecodable file name brings and llama.cpp refuses."""
    return text.encode(errors="replace").decode()
