"""The SDK's two transports, made to tell how and why a connection ended."""

import json
import os
import shutil
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from kvist.errors import KvistError
from kvist.tools.mcp.address import Command, Endpoint

_KEPT_BYTES = 64 * 1024
_MAX_EVENT_BYTES = 64 * 1024 * 1024
_REFUSALS = (401, 403, 407, 413, 429)


class StatusError(httpx2.RequestError):
    """An HTTP status that the SDK would report without its number."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}")
        self.is_refusal = response.status_code in _REFUSALS


class ErrorStream:
    """Keeps the end of what a child writes to standard error."""

    def __init__(self) -> None:
        self._kept = b""
        self._reader: threading.Thread | None = None

    def open(self) -> TextIO:
        reading, writing = os.pipe()
        self._reader = threading.Thread(
            target=self._read, args=[reading], name="kvist-mcp-stderr", daemon=True
        )
        self._reader.start()
        return open(writing, "w")

    def text(self) -> str:
        if self._reader:
            self._reader.join(0.2)  # a dying child's last words may still be in the pipe
        return self._kept.decode(errors="replace")

    def _read(self, descriptor: int) -> None:
        while chunk := os.read(descriptor, _KEPT_BYTES):
            self._kept = (self._kept + chunk)[-_KEPT_BYTES:]
        os.close(descriptor)


@asynccontextmanager
async def over_stdio(
    command: Command, errors: ErrorStream, on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """`on_end` is called when the child's output ends, also if no call is waiting for it."""
    if not os.path.isdir(command.folder):
        raise KvistError(f"there is no folder {command.folder}")
    if not os.path.dirname(command.program) and not shutil.which(
        command.program, path=command.env.get("PATH")
    ):
        hint = "; give each word as an argument of its own" if " " in command.program else ""
        raise KvistError(f"the command is not on the PATH{hint}")
    parameters = StdioServerParameters(
        command=command.program, args=command.arguments, env=command.env, cwd=command.folder
    )
    relay, relayed = anyio.create_memory_object_stream[Any]()

    async def pass_on(incoming: Any) -> None:
        with relay, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in incoming:
                await relay.send(message)
        on_end()

    with relay, relayed, errors.open() as errlog:
        async with (
            stdio_client(parameters, errlog) as (incoming, outgoing),
            anyio.create_task_group() as group,
        ):
            errlog.close()  # the child has its own copy, whose end is then the pipe's
            group.start_soon(pass_on, incoming)
            yield relayed, outgoing
            group.cancel_scope.cancel()


@asynccontextmanager
async def over_http(endpoint: Endpoint, connect_timeout: float) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(
            headers=endpoint.headers,
            timeout=httpx2.Timeout(None, connect=connect_timeout),
            # A request that meets a socket just as the server drops it would end in doubt.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
            event_hooks={"response": [_raise_for_status]},
        ) as http,
        streamable_http_client(
            endpoint.url,
            http_client=http,
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


async def _raise_for_status(response: httpx2.Response) -> None:
    if response.request.method != "POST":
        return
    # Older servers fail the SDK's probe for the protocol version in any way, and it then goes on.
    is_fault = response.is_server_error and (
        json.loads(response.request.content).get("method") != "server/discover"
    )
    if is_fault or response.status_code in _REFUSALS:
        raise StatusError(response)
