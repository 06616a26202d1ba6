"""The oracle behind `local` and `local:...`. It speaks Chat Completions to llama.cpp."""

import asyncio
import contextlib
import importlib.util
import threading
from collections.abc import AsyncGenerator, AsyncIterable
from functools import partial
from typing import Any

import msgspec

from kvist.core.messages import Reply, Request
from kvist.errors import OracleError, missing_extra
from kvist.oracles.hosted.chat import ChatReader, chat_body, encode_message
from kvist.oracles.hosted.encoding import alternating, encode_body, with_real_names
from kvist.oracles.hosted.media import Takes, fitted
from kvist.oracles.hosted.thinking import thinking_in
from kvist.oracles.local import adapter, tool_calling
from kvist.oracles.local.model import MAX_CONTEXT_TOKENS, Chunk, LoadedModel, model_in
from kvist.oracles.local.repeatable import RepeatableRequest, Trained
from kvist.oracles.local.sources import parse_source
from kvist.threads import in_thread

_EXTRA_MODULES = ("filelock", "gguf", "huggingface_hub", "numpy", "xllamacpp")

DEFAULT_MAX_TOKENS = 2048

# Some templates think unless they are told not to, which takes a CPU minutes.
_NO_THINKING: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
_STREAMED = {
    "stream": True,
    "stream_options": {"include_usage": True},
    "return_progress": True,  # chunks while the prompt is read, each a chance to stop
}


class LocalOracle:
    """A GGUF chat model on this machine, which is fetched and loaded for its first reply."""

    def __init__(self, source: str | None = None) -> None:
        self.name = f"local:{source}" if source else "local"
        self._source = parse_source(source) if source else None
        self._model: LoadedModel | None = None
        self._preparing = threading.Lock()

    @property
    def context_window(self) -> int:
        return self._model.context_window if self._model else MAX_CONTEXT_TOKENS

    async def reply(self, request: Request) -> Reply:
        request = fitted(request, self.name, Takes({}))  # first, so that a refusal loads no model
        model = self._model or await in_thread(self._prepare)
        generate = partial(self._generate, model)
        if model.adapter:
            if isinstance(request, RepeatableRequest) and request.as_trained:
                return await _trained_reply(model, request, request.as_trained, self._full_name)
            # Unless it is told to turn it off, llama.cpp reuses what it read with the adapter on.
            generate = partial(generate, lora=[{"id": 0, "scale": 0}], **_NO_THINKING)
        reply = await tool_calling.reply_to(
            model.control_tokens.escape_request(request), generate, model.template_has_tools
        )
        return model.control_tokens.unescape_reply(reply)

    async def _generate(self, model: LoadedModel, request: Request, **options: Any) -> Reply:
        body = request_body(request) | options
        async with contextlib.aclosing(_stream(model, body)) as stream:
            return await _read_reply(stream, request, self._full_name)

    @property
    def _full_name(self) -> str:
        return f"local:{self._source}"

    def _prepare(self) -> LoadedModel:
        if not all(map(importlib.util.find_spec, _EXTRA_MODULES)):
            raise missing_extra("local", "the local model")
        from kvist.oracles.local import cache

        with self._preparing:
            self._source = self._source or cache.choose_default()
            lora = adapter.ADAPTER if adapter.has_adapter(self._full_name) else None
            self._model = model_in(cache.gguf_file(self._source), lora)
            return self._model


async def _stream(model: LoadedModel, body: dict[str, Any]) -> AsyncGenerator[Chunk, None]:
    """The chunks of a reply, on the event loop. Generation stops when this is closed."""
    loop, stop = asyncio.get_running_loop(), threading.Event()
    chunks: asyncio.Queue[Chunk | None] = asyncio.Queue()

    def deliver(chunk: Chunk) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed, and no one waits
            loop.call_soon_threadsafe(chunks.put_nowait, chunk)

    work = asyncio.ensure_future(in_thread(model.complete, body, deliver, stop))
    work.add_done_callback(lambda _: chunks.put_nowait(None))
    try:
        while (chunk := await chunks.get()) is not None:
            yield chunk
        await work
    finally:
        stop.set()
        work.cancel()


def request_body(request: Request) -> dict[str, Any]:
    messages = list(map(encode_message, alternating(request.messages)))
    common = encode_body(chat_body("local", request, messages, "max_tokens"))
    body: dict[str, Any] = msgspec.json.decode(common, type=dict[str, Any]) | {
        "max_tokens": DEFAULT_MAX_TOKENS if request.max_tokens is None else request.max_tokens,
        "temperature": request.temperature or 0,
        "parallel_tool_calls": True,
        **_STREAMED,
    }
    if isinstance(request, RepeatableRequest):
        body |= {"seed": request.seed, **_NO_THINKING}
        if request.fixed:
            start = request_body(Request(request.instructions, request.fixed))
            body["fixed"] = {"messages": start["messages"], **_NO_THINKING}
    return body


async def _trained_reply(
    model: LoadedModel, request: RepeatableRequest, trained: Trained, name: str
) -> Reply:
    """The reply's `extras` have its `forks`."""
    escape, unescape = model.control_tokens.escape, model.control_tokens.unescape
    start = trained.start.removesuffix(adapter.END)
    if start != trained.start:
        return Reply(start, model=name)
    fixed = adapter.fixed_part(escape(trained.instructions))
    body = _STREAMED | {
        "prompt": fixed + adapter.varying_part(escape(trained.message)) + escape(start),
        "fixed": fixed,
        "max_tokens": request.max_tokens,
        "temperature": trained.temperature,
        "seed": request.seed,
        "lora": [{"id": 0, "scale": 1}],
        "n_probs": 3,
    }
    tokens: list[dict[str, Any]] = []

    async def as_chat(chunks: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        yield {"choices": [{"delta": {"content": start}}]}
        async for chunk in chunks:
            for choice in chunk.get("choices", ()):
                choice["delta"] = {"content": unescape(choice["text"])}
                tokens.extend((choice.get("logprobs") or {}).get("content", ()))
            yield chunk

    async with contextlib.aclosing(_stream(model, body)) as stream:
        reply = await _read_reply(as_chat(stream), request, name)
    forks = [[unescape(text), odds] for text, odds in adapter.forks_in(tokens, start)]
    return msgspec.structs.replace(reply, extras={"forks": forks})


async def _read_reply(chunks: AsyncIterable[Chunk], request: Request, model: str) -> Reply:
    """Without the blank lines that a model writes after its thoughts, even if it had none."""
    reader, has_begun = ChatReader(), False
    async for chunk in chunks:
        if "error" in chunk:
            raise _failure(chunk["error"], model)
        if request.on_thinking and (thinking := thinking_in(chunk)):
            request.on_thinking(thinking)
        text = reader.event(chunk)
        if request.on_text and (piece := text if has_begun else text.lstrip("\n")):
            has_begun = True
            request.on_text(piece)
    reply = reader.reply()
    calls = with_real_names(reply.calls, request.tools) if reply.stop == "complete" else ()
    usage = msgspec.structs.replace(reply.usage, calls=1, dollars=0.0)
    return Reply(reply.text.lstrip("\n"), calls, usage, reply.stop, model=model)


def _failure(error: dict[str, Any], model: str) -> OracleError:
    if error.get("type") == "exceed_context_size_error":
        return OracleError(
            f"the prompt has {error['n_prompt_tokens']} tokens, "
            f"and the context of {model} holds {error['n_ctx']}",
            "overflow",
        )
    return OracleError(f"{model} refused the request: {' '.join(error['message'].split())}")
