"""The oracle behind `local` and `local:...`."""

import asyncio
import contextlib
import importlib.util
import threading
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from kvist.core.messages import Reply, Request
from kvist.errors import missing_extra
from kvist.oracles.local import chat, tool_calling
from kvist.oracles.local.adapter import ADAPTER, has_adapter
from kvist.oracles.local.model import MAX_CONTEXT_TOKENS, Chunk, LoadedModel, model_in
from kvist.oracles.local.repeatable import RepeatableRequest
from kvist.oracles.local.sources import parse_source
from kvist.threads import in_thread

_EXTRA_MODULES = ("filelock", "gguf", "huggingface_hub", "numpy", "xllamacpp")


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
        model = self._model or await in_thread(self._prepare)
        generate = partial(self._generate, model)
        if model.adapter:
            trained = request.as_trained if isinstance(request, RepeatableRequest) else None
            request = trained or request
            # Unless it is told to turn it off, llama.cpp reuses what it read with the adapter on.
            generate = partial(generate, lora=[{"id": 0, "scale": 1 if trained else 0}])
        reply = await tool_calling.reply_to(
            model.control_tokens.escape_request(request), generate, model.template_has_tools
        )
        return model.control_tokens.unescape_reply(reply)

    async def _generate(self, model: LoadedModel, request: Request, **options: Any) -> Reply:
        body = chat.request_body(request) | options
        async with contextlib.aclosing(_stream(model, body)) as stream:
            return await chat.read_reply(stream, request, f"local:{self._source}")

    def _prepare(self) -> LoadedModel:
        if not all(map(importlib.util.find_spec, _EXTRA_MODULES)):
            raise missing_extra("local", "the local model")
        from kvist.oracles.local import cache, choice

        with self._preparing:
            self._source = self._source or choice.choose()
            adapter = ADAPTER if has_adapter(f"local:{self._source}") else None
            self._model = model_in(cache.gguf_file(self._source), adapter)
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
